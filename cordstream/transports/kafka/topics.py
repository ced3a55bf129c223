"""Making the Kafka topics, and checking that they are the ones that a state has always used."""

from collections.abc import Mapping

from cordstream.schema.limits import MAX_PARTITIONS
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
_INFLATION_CAP = {"max.decompressed.message.bytes": str(16 * 2**20)}
REATTACH = (
    "If this is intended, start one worker with `cordstream run --reattach`: it keeps the stored "
    "users, reads on from the oldest input that remains, and publishes everyone again"
)


def ensure_topic(admin: Admin, name: str, partitions: int, config: Mapping[str, str]) -> TopicState:
    if (state := admin.describe(name)) is None:
        admin.create(name, partitions, config)
        state = admin.describe(name)
    if state is None:
        raise KafkaError(f"the topic {name} is not there yet")
    if config is COMPACTED and state.config.get("cleanup.policy") != "compact":
        raise RefusedError(
            f"the Kafka topic {name} has cleanup.policy={state.config.get('cleanup.policy')}, so "
            "Kafka would in time delete current records. Run `kafka-configs.sh --bootstrap-server "
            f"HOST:PORT --alter --topic {name} --add-config cleanup.policy=compact`, or set "
            "kafka.memberships to a new name and `cordstream run` creates the topics"
        )
    return state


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
    return found


def fingerprint(admin: Admin, names: TopicNames) -> dict[str, str]:
    """The ids of the cluster, and of each existing topic whose loss would lose something."""
    roles = {
        "input": names.profiles,
        "memberships": names.memberships,
        "changelog": names.changelog,
        "control": names.control,
    }
    states = {role: (name, admin.describe(name)) for role, name in roles.items()}
    ids = {role: f"{name} ({state.id})" for role, (name, state) in states.items() if state}
    return {"cluster": admin.cluster_id(), **ids}


def refuse_if_changed(stored: Mapping[str, str], now: Mapping[str, str]) -> None:
    if stored and stored["cluster"] != now["cluster"]:
        raise RefusedError(
            f"this state belongs to the Kafka cluster {stored['cluster']}, but kafka.bootstrap "
            f"leads to another cluster, {now['cluster']}. {REATTACH}"
        )
    for role, was in stored.items():
        if now.get(role) != was:
            raise RefusedError(
                f"the {role} topic was deleted, recreated or renamed: the state knows {was}, and "
                f"Kafka has {now.get(role, 'none')}. {REATTACH}"
            )
