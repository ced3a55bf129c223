"""Naming the right that a Kafka account lacks."""

from collections.abc import Iterable

from cordstream.config.sections import KafkaSettings
from cordstream.transports.kafka.interface import RefusedError, TopicState


def lacking(right: str) -> RefusedError:
    return RefusedError(
        f"Kafka does not authorise this account: it lacks the right {right}. Grant that with "
        "`kafka-acls.sh`; docs/operations.md lists all the rights needed"
    )


def require(rights: Iterable[str], name: str, topic: TopicState) -> None:
    for right in rights:
        if right.upper() not in topic.rights:
            raise lacking(f"{right.replace('_', '')} on the topic {name}")


def refusal(settings: KafkaSettings, error: object) -> RefusedError | None:
    """For a client's error about authorisation, which says only what kind of thing was denied."""
    text = repr(error).lower().replace("_", "").replace(" ", "")
    needed = {
        "transactionalid": f"Write on transactional ids that start with {settings.group}-",
        "group": f"Read on the group {settings.group}",
        "topic": f"Read or Write on a topic ({error})",
    }
    found = [right for kind, right in needed.items() if f"{kind}authorizationfailed" in text]
    return lacking(found[0]) if found else None
