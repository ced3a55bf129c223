"""Topics and offsets, through kafka-python whichever client moves the records."""

import logging
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, MemberToRemove

from cordstream.config.sections import KafkaSettings
from cordstream.schema.errors import InputError
from cordstream.transports.kafka.hanging import abort_hanging
from cordstream.transports.kafka.interface import KafkaError, Partition, RefusedError, TopicState

_TIMEOUT_MS = 4000
_UNACCEPTABLE = (
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
)
_REFUSALS = (errors.AuthorizationError, errors.SaslAuthenticationFailedError)


def security_protocol(settings: KafkaSettings) -> str:
    return ("SASL_" if settings.sasl_mechanism else "") + ("SSL" if settings.tls else "PLAINTEXT")


def connection_options(settings: KafkaSettings) -> dict[str, Any]:
    """What all three of kafka-python's clients take."""
    return {
        "bootstrap_servers": settings.bootstrap.replace(" ", "").split(","),
        "client_id": "cordstream",
        "bootstrap_timeout_ms": _TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": security_protocol(settings),
        "ssl_context": _tls_context(settings) if settings.tls else None,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": settings.sasl_password and settings.sasl_password.reveal(),
    }


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_certificate:
            context.load_cert_chain(settings.tls_certificate, settings.tls_key)
    except OSError as error:
        raise InputError(f"cannot load kafka.tls_ca, tls_certificate or tls_key: {error}") from None
    return context


@contextmanager
def translated(settings: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except _REFUSALS as error:
        raise RefusedError(
            f"Kafka at {settings.bootstrap} refused us: {error}. Check the sasl_ keys of [kafka], "
            "and that account's rights"
        ) from None
    except (errors.KafkaError, OSError) as error:
        raise KafkaError(f"Kafka at {settings.bootstrap}: {error}") from None


class _LastWarning(logging.Handler):
    """Keeps a refusal over anything later: the last try is often cut short by the timeout."""

    text = ""

    @property
    def refused(self) -> bool:
        return "SaslAuthenticationFailed" in self.text or "CERTIFICATE_VERIFY_FAILED" in self.text

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text.startswith("Bootstrap connection") and not self.refused:
            self.text = text.partition("failed: ")[2].partition(" (backoff")[0]


@contextmanager
def _with_cause() -> Iterator[None]:
    """kafka-python only logs why it cannot connect, and raises a bare timeout."""
    logger, last = logging.getLogger("kafka.net.manager"), _LastWarning()
    level, logger.propagate = logger.level, False
    logger.setLevel(logging.WARNING)
    logger.addHandler(last)
    try:
        yield
    except KafkaError as error:
        # A broker may also refuse by just hanging up, as it does when it stops.
        doubted = last.refused or "disconnected" in last.text
        remedy = ". Check the sasl_ and tls keys of [kafka]" * doubted
        raise (RefusedError if last.refused else KafkaError)(
            f"{error}: {last.text}{remedy}"
        ) from None
    finally:
        logger.setLevel(level)
        logger.propagate = True
        logger.removeHandler(last)


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        with _with_cause(), translated(settings):
            self._client = KafkaAdminClient(
                **connection_options(settings), request_timeout_ms=_TIMEOUT_MS
            )

    def cluster_id(self) -> str:
        with translated(self._settings):
            return str(self._metadata()["cluster_id"])

    def _metadata(self) -> Any:
        """`describe_cluster` raises KeyError on Kafka 3.6, and no other public call gives these."""
        return self._client._manager.run(self._client._get_cluster_metadata, [])

    def describe(self, topic: str) -> TopicState | None:
        with translated(self._settings):
            [found] = self._client.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(topic)
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            config = self._client.describe_configs([resource], config_filter="all")["topic"][topic]
        values = {key: entry["value"] for key, entry in config.items()}
        return TopicState(str(found["topic_id"]), len(found["partitions"]), values)

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        with translated(self._settings):
            copies = min(3, len(self._metadata()["brokers"]))
            wanted = {
                "num_partitions": partitions,
                "replication_factor": self._settings.replication or copies,
                "configs": dict(config),
            }
            try:
                with suppress(errors.TopicAlreadyExistsError):  # another worker was first
                    self._client.create_topics({topic: wanted})
            except _UNACCEPTABLE as error:
                raise RefusedError(f"Kafka would not create the topic {topic}: {error}") from None
            self._client.wait_for_topics([topic])

    def earliest(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST, IsolationLevel.READ_UNCOMMITTED)

    def latest(self, partitions: Iterable[Partition], stable: bool = True) -> dict[Partition, int]:
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(partitions, OffsetSpec.LATEST, isolation)

    def _offsets(
        self, partitions: Iterable[Partition], which: Any, isolation: Any
    ) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}
        with translated(self._settings):
            found = self._client.list_partition_offsets(wanted, isolation) if wanted else {}
        return {(tp.topic, tp.partition): place.offset for tp, place in found.items()}

    def abort_hanging(self, topics: Iterable[str]) -> int:
        # This takes rights on the cluster. Without them, the manual says what an operator does.
        with translated(self._settings), suppress(errors.AuthorizationError):
            return abort_hanging(self._client, self._settings.group, topics)
        return 0

    def leave(self, member: str) -> None:
        with translated(self._settings):
            leaving = [MemberToRemove(group_instance_id=member)]
            self._client.remove_group_members(self._settings.group, leaving)

    def close(self) -> None:
        with suppress(KafkaError), translated(self._settings):
            self._client.close()
