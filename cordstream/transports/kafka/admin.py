"""Topics and offsets, through kafka-python whichever client moves the records."""

import logging
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource, ConfigResourceType, MemberToRemove

from cordstream.config.sections import KafkaSettings
from cordstream.schema.errors import InputError, suggest
from cordstream.transports.kafka import rights
from cordstream.transports.kafka.hanging import abort_hanging
from cordstream.transports.kafka.interface import KafkaError, Partition, RefusedError, TopicState
from cordstream.transports.kafka.oauth import tokens_for
from cordstream.transports.kafka.options import passed_through

_TIMEOUT_MS = 4000
_CLIENTS = (KafkaAdminClient, KafkaConsumer, KafkaProducer)
_UNACCEPTABLE = (
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
)
_REFUSALS = (errors.AuthorizationError, errors.SaslAuthenticationFailedError)


def security_protocol(settings: KafkaSettings) -> str:
    return ("SASL_" if settings.sasl_mechanism else "") + ("SSL" if settings.tls else "PLAINTEXT")


def client_options(settings: KafkaSettings, client: Any, **own: Any) -> dict[str, Any]:
    """For one of kafka-python's three classes of client, which each know other settings."""
    given = passed_through("kafka_python", settings.kafka_python)
    known = [key for one in _CLIENTS for key in one.DEFAULT_CONFIG]
    for key in sorted(given.keys() - set(known)):
        raise InputError(f"kafka.kafka_python: unknown setting {key}{suggest(key, known)}")
    given = {key: value for key, value in given.items() if key in client.DEFAULT_CONFIG}
    return _connection_options(settings) | own | given


def _connection_options(settings: KafkaSettings) -> dict[str, Any]:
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
        "sasl_oauth_token_provider": tokens_for(settings),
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
        raise rights.refusal(settings, error) or RefusedError(
            f"Kafka at {settings.bootstrap} refused us: {error}. Check the sasl_ keys of [kafka], "
            "and that account's rights"
        ) from None
    except (errors.KafkaError, OSError) as error:
        raise rights.refusal(settings, error) or KafkaError(
            f"Kafka at {settings.bootstrap}: {error}"
        ) from None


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


def in_sync_replicas(copies: int) -> int:
    """A write is on two brokers before it counts, unless one broker's restart would then stop all.

    >>> [in_sync_replicas(copies) for copies in (1, 2, 3, 5)]
    [1, 1, 2, 2]
    """
    return 2 if copies > 2 else 1


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        with _with_cause(), translated(settings):
            self._client = KafkaAdminClient(
                **client_options(settings, KafkaAdminClient, request_timeout_ms=_TIMEOUT_MS)
            )
        # Its refreshes would make a deleted topic again, with the brokers' default settings.
        self._client._manager.cluster.config["allow_auto_create_topics"] = False

    def ids(self, topics: Iterable[str]) -> tuple[str, dict[str, str]]:
        with translated(self._settings):
            found = self._metadata(list(topics))
        return str(found["cluster_id"]), {t["name"]: str(t["topic_id"]) for t in found["topics"]}

    def _metadata(self, topics: list[str]) -> Any:
        """`describe_cluster` raises KeyError on Kafka 3.6, and no other public call gives these."""
        found = self._client._manager.run(self._client._get_cluster_metadata, topics)
        for topic in found["topics"]:
            error = errors.for_code(topic["error_code"])
            if error is errors.TopicAuthorizationFailedError:
                raise rights.lacking(f"Describe on the topic {topic['name']}")
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise error(topic["name"])
        return found | {"topics": [topic for topic in found["topics"] if not topic["error_code"]]}

    def describe(self, topic: str) -> TopicState | None:
        with translated(self._settings):
            if not (described := self._metadata([topic])["topics"]):
                return None
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            config = self._client.describe_configs([resource], config_filter="all")["topic"][topic]
        [found], values = described, {key: entry["value"] for key, entry in config.items()}
        # A broker that does not say what is allowed is left to refuse it later.
        allowed = found.get("authorized_operations") or ("READ", "WRITE", "DESCRIBE_CONFIGS")
        return TopicState(str(found["topic_id"]), len(found["partitions"]), values, allowed)

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        with translated(self._settings):
            copies = self._settings.replication or min(3, len(self._metadata([])["brokers"]))
            wanted = {
                "num_partitions": partitions,
                "replication_factor": copies,
                "configs": {"min.insync.replicas": str(in_sync_replicas(copies)), **config},
            }
            try:
                with suppress(errors.TopicAlreadyExistsError):  # another worker was first
                    self._client.create_topics({topic: wanted})
            except errors.AuthorizationError:
                raise rights.lacking(f"Create on the topic {topic}") from None
            except _UNACCEPTABLE as error:
                raise RefusedError(f"Kafka would not create the topic {topic}: {error}") from None
            self._client.wait_for_topics([topic])

    def configure(self, topic: str, config: Mapping[str, str]) -> bool:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, dict(config))
        with translated(self._settings):
            answers = self._client.alter_configs([resource], raise_on_unknown=False)
        return bool(answers["topic"][topic] == "OK")

    def group_topics(self) -> set[str]:
        group = self._settings.group
        with translated(self._settings):
            return {at.topic for at in self._client.list_group_offsets(group)[group]}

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
