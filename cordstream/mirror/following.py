"""One spell of following the memberships topic, from connecting to the first failure."""

import uuid
from contextlib import ExitStack, closing, suppress

import msgspec
import numpy as np

from cordstream.clock import Clock
from cordstream.cluster.control import Control, GroupConstants
from cordstream.logs import log
from cordstream.mirror.places import Place, Places
from cordstream.mirror.probes import Probes
from cordstream.mirror.store import Command, Node, Store
from cordstream.records.keys import SECRET_BYTES, identities
from cordstream.schema.errors import InputError
from cordstream.schema.texts import Texts
from cordstream.transports.kafka.interface import Clients, KafkaError, Offsets, Records
from cordstream.transports.kafka.names import TopicNames
from cordstream.transports.registry import Registry
from cordstream.wire.keys import NEEDS_REGISTRY
from cordstream.wire.memberships import Membership

_AT_ONCE, _CHECK_EVERY_S = 10_000, 1
_decode, _encode = msgspec.msgpack.Decoder(Membership).decode, msgspec.json.Encoder().encode


class Following:
    def __init__(
        self,
        clients: Clients,
        names: TopicNames,
        registry: Registry | None,
        store: Store,
        probes: Probes,
        prefix: str,
    ) -> None:
        self._topic, self._registry, self._store = names.memberships, registry, store
        self._prefix, self._places, self._clock = prefix.encode(), Places(store, prefix), Clock()
        self._partitions: list[int] | None = None  # None while the group rebalances
        self._resumes, self._check_at = False, 0.0
        self._ends: Offsets = {}  # as of `_ends_ms`, until they are reached
        self._ends_ms, self._resumed_ms, self._probes = 0, 0, probes
        with ExitStack() as stack:
            self._admin = stack.enter_context(closing(clients.admin()))
            topic, control = map(self._admin.describe, (names.memberships, names.control))
            if not (topic and control):
                raise KafkaError(f"no worker has made the topic {names.memberships} yet")
            with closing(Control(names.control, clients.consumer(), self._admin, 0)) as shared:
                shared.catch_up()
                constants = shared.first("identity/", GroupConstants)
            self._outputs = constants.outputs if constants else topic.partitions
            self._topic_id, self._kept_ms = topic.id, topic.tombstones_kept_ms or 0
            stack.callback(self._leave, member := uuid.uuid4().hex)
            self._consumer = stack.enter_context(closing(clients.consumer(member)))
            self._consumer.join([self._topic])
            self.close = stack.pop_all().close

    def _leave(self, member: str) -> None:
        with suppress(KafkaError):
            self._admin.leave(member)

    @property
    def current(self) -> bool:
        """Whether the store has been up to date within the last few seconds."""
        since_ms, held = self._clock.now_ms() - 10_000, self._places.held.values()
        following = self._partitions is not None and not self._resumes
        return following and all(
            place.current_ms >= max(since_ms, self._resumed_ms) for place in held
        )

    def step(self) -> None:
        """After a `StoreError`, connect the store again and go on."""
        polled = self._consumer.poll(_AT_ONCE, 0.1).get(self._topic)
        if rebalance := self._consumer.take_rebalance():
            self._partitions = [at for _, at in rebalance.partitions] if rebalance.settled else None
            self._resumes = True
        if self._partitions is None:
            return
        resumes, self._resumes = self._resumes, True  # unless all goes well
        if resumes:
            self._resume(self._partitions)
            self._resumes = False
        else:
            self._resumes = not self._write(polled)

    def _resume(self, partitions: list[int]) -> None:
        """From the earliest place that any node has. A node with no sound one starts empty."""
        wanted, now_ms = [(self._topic, at) for at in partitions], self._clock.now_ms()
        firsts, ends = self._admin.earliest(wanted), self._admin.latest(wanted, stable=False)
        starts = {at: (end, now_ms) for (_, at), end in ends.items()}
        for node in self._store.nodes:
            stored, unsound = self._places.stored(node), list[int]()
            for at in partitions:
                first, place = firsts[self._topic, at], stored.get(at)
                if place and self._is_sound(place) and place.offset <= ends[self._topic, at]:
                    start = max(place.offset, first), place.current_ms
                else:
                    start, unsound = (first, now_ms), [*unsound, at]
                starts[at] = min(starts[at][0], start[0]), min(starts[at][1], start[1])
            if unsound:
                self._empty(node, unsound)
        claim = uuid.uuid4().hex[:12]
        self._places.claim(
            {at: Place(*start, self._topic_id, claim) for at, start in starts.items()}
        )
        self._consumer.read_from({(self._topic, at): start[0] for at, start in starts.items()})
        self._ends, self._resumed_ms, self._check_at = {}, now_ms + 1, 0

    def _is_sound(self, place: Place) -> bool:
        """Kafka drops old tombstones without a trace."""
        recent = self._clock.now_ms() - place.current_ms < 0.9 * self._kept_ms
        return recent and place.topic_id == self._topic_id

    def _empty(self, node: Node, partitions: list[int]) -> None:
        log.info("filling a node from the start", partitions=partitions)
        self._probes.refills.inc()
        self._places.forget(node, partitions)
        for keys in filter(None, node.keys(self._prefix)):
            users = Texts.of(key[len(self._prefix) :] for key in keys)
            homes = identities(users, bytes(SECRET_BYTES))["check"] % self._outputs
            node.send([("UNLINK", keys[at]) for at in np.flatnonzero(np.isin(homes, partitions))])
            node.replies()

    def _write(self, polled: Records | None) -> bool:
        """False if the places have to be read again."""
        checks, positions = self._clock.steady() >= self._check_at, self._consumer.positions()
        if checks:
            self._check(positions)
        after = {
            at: place._replace(offset=positions[self._topic, at])
            for at, place in self._places.held.items()
        }
        if self._ends and all(positions[at] >= end for at, end in self._ends.items()):
            after = {at: place._replace(current_ms=self._ends_ms) for at, place in after.items()}
            self._ends = {}
        if not all(map(self._is_sound, self._places.held.values())):
            return False
        commands = self._commands(polled) if polled else []
        self._probes.written.inc(len(commands))
        unchanged = after == self._places.held and not checks
        return unchanged or self._places.write(self._store.by_node(commands), after)

    def _check(self, positions: Offsets) -> None:
        self._check_at, now_ms = self._clock.steady() + _CHECK_EVERY_S, self._clock.now_ms()
        if self._admin.ids([self._topic])[1].get(self._topic) != self._topic_id:
            raise KafkaError(f"the topic {self._topic} was made anew")
        ends = self._admin.latest(positions)
        self._probes.lag.set(sum(max(end - positions[at], 0) for at, end in ends.items()))
        if not self._ends:
            self._ends, self._ends_ms = ends, now_ms

    def _commands(self, records: Records) -> list[Command]:
        if self._registry:
            records, unreadable = self._registry.opened(records, reads_keys=False)
            for _, reason in unreadable:
                raise KafkaError(f"a membership cannot be read: {reason}")
        prefix, last = self._prefix, dict(zip(records.keys, records.values, strict=True))
        return [
            (b"SET", prefix + key, _as_json(value)) if value else (b"DEL", prefix + key)
            for key, value in last.items()
            if key
        ]


def _as_json(value: bytes) -> bytes:
    if value[0] == ord("{"):
        return value
    if value[0] == 0:
        raise InputError(f"a membership {NEEDS_REGISTRY}")
    membership = _decode(value)
    membership.tiers = membership.tiers or None  # Avro has an empty list
    return _encode(membership)
