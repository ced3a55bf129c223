"""Keeping a worker or a replica connected, and what both then send through Kafka."""

import uuid
from collections.abc import Callable

import numpy as np

from cordstream.cluster.agreement import OutdatedError
from cordstream.cluster.connection import Connection
from cordstream.cluster.control import Request
from cordstream.commands.definitions import Command
from cordstream.commands.encoding import decode_reply, encode_command
from cordstream.logs import Throttled, log
from cordstream.node.jobs import Job, wait
from cordstream.node.pipeline import Pipeline
from cordstream.node.role import Input
from cordstream.profiles.pseudonyms import with_pseudonyms
from cordstream.schema.batch import ERASE
from cordstream.schema.errors import RequestError
from cordstream.schema.events import Act, Events
from cordstream.schema.outcomes import Outcomes
from cordstream.schema.status import KafkaState, Lag
from cordstream.store.database import FORMAT
from cordstream.store.reshaping import is_blank
from cordstream.transports.kafka.interface import Clients, KafkaError, Offsets
from cordstream.transports.producer import profile_messages
from cordstream.transports.registry import Registry

_RETRY_S, _CONNECT_S = 1, 5
_PING_EVERY_S, _VERIFY_EVERY_S = 2, 30
_REPLY_S = 120


class Connector:
    def __init__(self, pipeline: Pipeline, clients: Clients, founds: bool) -> None:
        self._pipeline, self._clients, self._founds = pipeline, clients, founds
        self._clock, store = pipeline.clock, pipeline.store
        self._connection: Connection | None = None
        registry = pipeline.config.schema_registry  # what it has told us outlasts a connection
        self._registry = Registry(registry) if registry else None
        self._retry_at = self._ping_at = self._verify_at = self._clock.steady()
        self._warn = Throttled("Kafka is unavailable; retrying", per_minute=4)
        # A power cut may then undo the last commits, but the changelog has them.
        store.connection.execute("PRAGMA synchronous = NORMAL")
        if is_blank(store) and not store.progress.logs:
            with store.transaction():
                store.serving.serve([])  # it cannot yet say of anyone that they are unknown

    @property
    def kafka(self) -> KafkaState:
        return "up" if self._connection else "down"

    def connect(self, reattach: bool = False) -> Connection | None:
        """A new connection, or None if it is too soon after a failure to try again."""
        if (now := self._clock.steady()) >= self._retry_at:
            self._connection = Connection(
                self._pipeline, self._clients, self._registry, self._founds, reattach
            )
            self._verify_at = now + _VERIFY_EVERY_S
            log.info("connected to Kafka", bootstrap=self._connection.settings.bootstrap)
        return self._connection

    def check(self, connection: Connection) -> list[str]:
        """Call this before each poll. Returns the control topic's new names."""
        now = self._clock.steady()
        if now >= self._ping_at:  # a quiet consumer cannot tell that the brokers have gone
            self._ping_at = now + _PING_EVERY_S
            connection.admin.latest([(connection.names.control, 0)])
        if now >= self._verify_at:
            self._verify_at = now + _VERIFY_EVERY_S
            connection.verify()
        return connection.shared.follow()

    def send_to_input(self, batch: Input) -> Job:
        store, consented = self._pipeline.store, self._pipeline.config.consent.required
        schema = store.schema  # the batch's, though the topics may change meanwhile
        yield from wait(self._clock, lambda: self._connection is not None, _CONNECT_S)
        connection = self._required()
        if isinstance(batch, Outcomes):
            connection.post(*connection.send_outcomes(batch))
            return
        if isinstance(batch, Events):
            connection.post(*connection.send_events(batch, schema))
            return
        connection.post(profile_messages(connection.settings, schema, batch, consented))
        if store.layout.counters and len(batch) == 1 and (erasures := batch[batch.kinds == ERASE]):
            # Clicks that came over HTTP may still wait on the homes topic, and must go too.
            ids, rows = erasures.ids, np.arange(len(erasures))
            if key := self._pipeline.config.pseudonym_key:
                ids, rows = with_pseudonyms(ids, rows >= 0, key)
            events = Events.acts(Act.ERASE, ids, erasures.ts[rows])
            connection.post(*connection.send_events(events, schema))

    def send_to_leader(self, command: Command) -> Job:
        yield from wait(self._clock, lambda: self._connection is not None, _CONNECT_S)
        connection, ticket = self._required(), uuid.uuid4().hex
        control, names = connection.control, (f"command/{ticket}", f"reply/{ticket}")
        if control.format < FORMAT and not self._founds:
            raise RequestError(503, "the workers have yet to be upgraded; ask one of them")
        request = Request(encode_command(command), self._clock.now_ms() + 1000 * _REPLY_S)
        connection.post(control.put(names[0], request))
        # The connection may be made again meanwhile, as when the topics change.
        yield from wait(self._clock, lambda: self._shared_value(names[1]) is not None, _REPLY_S)
        reply = self._shared_value(names[1])
        self._required().post(*map(control.delete, names))
        if reply is None:
            raise RequestError(504, "no leader answered; it may be changing")
        return decode_reply(reply, command)

    def _shared_value(self, name: str) -> bytes | None:
        return self._connection.control.get(name, bytes) if self._connection else None

    def lag_behind(self, positions: Offsets) -> Callable[[], Lag]:
        """A function, safe on any thread, that asks how far Kafka is ahead of these positions.

        Records behind an open transaction count, though they cannot be read yet.
        """
        connection = self._connection

        def ask() -> Lag:
            ends = connection.admin.latest(positions, stable=False) if connection else {}
            return [(*at, max(end - positions[at], 0)) for at, end in sorted(ends.items())]

        return ask

    def fail(self, error: KafkaError) -> None:
        self.close()
        if isinstance(error, OutdatedError):
            log.info("connecting again", cause=str(error))
            return
        self._warn(cause=str(error))
        self._pipeline.metrics.faults.labels("kafka").inc()
        self._retry_at = self._clock.steady() + _RETRY_S

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.closing.close()

    def _required(self) -> Connection:
        if self._connection is None:
            raise RequestError(503, "waiting for Kafka")
        return self._connection
