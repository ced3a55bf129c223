"""Making the Kafka topics, and checking that they are the ones that a state has always used."""

from collections.abc import Mapping

from cordstream.logs import log
from cordstream.schema.limits import MAX_PARTITIONS
from cordstream.transports.kafka import rights
from cordstream.transports.kafka.interface import Admin, KafkaError, RefusedError, TopicState
from cordstream.transports.kafka.names import TopicNames

_HOUR_MS = 3600 * 1000
# Both kinds bound how long an erased user's data can stay on the brokers.
COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": str(6 * _HOUR_MS),
    "max.compaction.lag.ms": str(24 * _HOUR_MS),
    "delete.retention.ms": str(24 * _HOUR_MS),
}
RETAINED = {
    "cleanup.policy": "delete",
    "segment.ms": str(24 * _HOUR_MS),
    "retention.ms": str(7 * 24 * _HOUR_MS),
}
_BOUNDS = ("segment.ms", "max.compaction.lag.ms")
_INFLATION_CAP = {"max.decompressed.message.bytes": str(16 * 2**20)}
REATTACH = (
    "If this is intended, start each worker with `cordstream run --reattach`: it keeps the stored "
    "users, reads on from the oldest unread input that remains, and publishes everyone again"
)


def ensure_topic(admin: Admin, name: str, partitions: int, config: Mapping[str, str]) -> TopicState:
    if (state := admin.describe(name)) is None:
        admin.create(name, partitions, config)
        state = admin.describe(name)
    if state is None:
        raise KafkaError(f"the topic {name} is not there yet")
    if config is COMPACTED:
        _require_compaction(admin, name, state)
    return state


def _require_compaction(admin: Admin, name: str, state: TopicState) -> None:
    rights.require(["Describe_Configs"], name, state)
    if state.config.get("cleanup.policy") != "compact":
        raise RefusedError(
            f"the Kafka topic {name} has cleanup.policy={state.config.get('cleanup.policy')}, so "
            "Kafka would in time delete current records. Run `kafka-configs.sh --bootstrap-server "
            f"HOST:PORT --alter --topic {name} --add-config cleanup.policy=compact`, or set "
            "kafka.memberships to a new name and `cordstream run` creates the topics"
        )
    # Kafka's own default is never to force a compaction, which could keep erased users for ever.
    bound = {key: COMPACTED[key] for key in _BOUNDS if int(state.config[key]) > int(COMPACTED[key])}
    if bound and not admin.configure(name, bound):
        settings = ",".join(f"{key}={value}" for key, value in bound.items())
        log.error(
            "erased users may stay on this Kafka topic, whose settings this account cannot change",
            topic=name,
            remedy=f"kafka-configs.sh --alter --topic {name} --add-config {settings}",
        )


def roll_ms(state: TopicState) -> int:
    """How old a compacted topic's newest segment must be before a write ends it."""
    return min(int(config[key]) for key in _BOUNDS for config in (state.config, COMPACTED))


def ensure_input(admin: Admin, name: str, partitions: int) -> TopicState:
    """A client inflates a record before we see it, so only the broker can refuse a bomb."""
    try:
        return ensure_topic(admin, name, partitions, RETAINED | _INFLATION_CAP)
    except RefusedError:  # a broker too old for that setting
        return ensure_topic(admin, name, partitions, RETAINED)


def ensure_topics(admin: Admin, names: TopicNames, partitions: int) -> dict[str, TopicState]:
    """The input's partition count, when first seen, fixes the number of homes for good."""
    found = {name: ensure_input(admin, name, partitions) for name in names.inputs}
    homes = min(found[names.profiles].partitions, MAX_PARTITIONS)
    found[names.memberships] = ensure_topic(admin, names.memberships, homes, COMPACTED)
    found[names.changelog] = ensure_topic(admin, names.changelog, homes, COMPACTED)
    homes = found[names.changelog].partitions
    for name, count, config in [
        (names.homes, homes, RETAINED),
        (names.control, 1, COMPACTED),
        (names.segments, 1, COMPACTED),
        (names.dead_letters, 1, RETAINED),
    ]:
        found[name] = ensure_topic(admin, name, count, config)
    for name, state in found.items():
        read = ["Read"] * (name not in (names.segments, names.dead_letters))
        rights.require(read + ["Write"] * (name not in names.inputs), name, state)
    return found


def roles(names: TopicNames, consumes: bool) -> dict[str, str]:
    """The topics whose loss would lose something. A config may name another events topic."""
    followed = {
        "input": names.profiles,
        "memberships": names.memberships,
        "changelog": names.changelog,
        "control": names.control,
    }
    consumed = {"homes": names.homes, f"events/{names.events}": names.events}
    consumed[f"outcomes/{names.outcomes}"] = names.outcomes
    return followed | {role: name for role, name in consumed.items() if name and consumes}


def fingerprint(admin: Admin, roles: Mapping[str, str]) -> dict[str, str]:
    """The id of the cluster, and each role's topic with its id, or else ""."""
    cluster, ids = admin.ids(roles.values())
    found = {role: f"{name} ({ids[name]})" if name in ids else "" for role, name in roles.items()}
    return {"cluster": cluster, **found}


def refuse_if_changed(stored: Mapping[str, str], now: Mapping[str, str]) -> None:
    if stored and stored["cluster"] != now["cluster"]:
        raise RefusedError(
            f"this state belongs to the Kafka cluster {stored['cluster']}, but kafka.bootstrap "
            f"leads to another cluster, {now['cluster']}. {REATTACH}"
        )
    for role, found in now.items():
        if (was := stored.get(role) or found) != found:
            raise RefusedError(
                f"the {role.partition('/')[0]} topic was deleted, recreated or renamed: the state "
                f"knows {was}, and Kafka has {found or 'none'}. {REATTACH}"
            )
