"""A worker's writes to Kafka, each step one transaction.

A transaction first commits offsets as a member of the group's present generation. A worker that
was paused and replaced fails there, before it has sent anything; if it was paused later, the
broker aborts its transaction, and its successor waits for that before it starts.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
import numpy as np

from cordstream.audiences.matching import Matcher, Scored
from cordstream.cluster import bookmarks
from cordstream.cluster.bookmarks import Bookmark, Note
from cordstream.cluster.changelog import split
from cordstream.cluster.group import GroupMember
from cordstream.model.catalogue import KEPT_MODELS, Decision
from cordstream.node.jobs import Job
from cordstream.node.pipeline import Pipeline, Step
from cordstream.records import stream_clock
from cordstream.records.record import is_profile
from cordstream.records.tails import published_ids
from cordstream.records.users import Users
from cordstream.schema.events import Events
from cordstream.transports.kafka.interface import Offsets, Outgoing
from cordstream.views.audiences import audience_views
from cordstream.views.segments import describe_catalogue
from cordstream.wire.batches import LogBatch

_WITHDRAWALS_AT_ONCE = _COPIED_AT_ONCE = 10_000
_LISTED_AT_ONCE = 500_000  # users times audiences


class Publisher:
    """Good for one assignment. `offsets` are the committed ones."""

    def __init__(
        self, pipeline: Pipeline, member: GroupMember, token: object, offsets: Offsets, read_ms: int
    ) -> None:
        self._pipeline, self._store, self._connection = pipeline, pipeline.store, member.connection
        self._producer, self._token, self.offsets = member.producer, token, offsets
        self._names, self.read_ms = member.connection.names, read_ms
        self._log_ends: Offsets = {}
        self._bookmarked: object = None
        self._fade_times: list[int] = []  # of the newest views, as the others last heard them

    def note_log_ends(self, homes: Iterable[int]) -> None:
        """Let a restart skip what this worker wrote itself.

        The ends count only once the next transaction has shown that it still owned the homes.
        """
        logs = [(self._names.changelog, home) for home in homes]
        self._log_ends = self._connection.admin.latest(logs)

    def publish(self, step: Step) -> None:
        logged: list[tuple[int, LogBatch]] = []
        layout, messages = self._store.layout, list(step.messages)
        if step.decision:
            messages += self._decision(step.decision)
        if step.users:
            for home, users in split(step.users.anonymous(), layout.homes):
                logged += [(home, batch) for batch in self._connection.batches("change", users)]
        for home, change in step.totals.items():
            logged += [(home, batch) for batch in self._connection.ledger_batches(change)]
        control = self._connection.control
        messages += [control.put(f"sizes/{home}", sizes) for home, sizes in step.sizes.items()]
        if step.forwarded:
            messages += self._connection.send_events(
                Events.concatenate(step.forwarded), layout.schema
            )
        named = published_ids(layout, step.users) if step.users and self._store.model else None
        everything = chain(messages, self._memberships(named) if named else ())
        self.transact(everything, logged, step.offsets, step.newest)
        self._pipeline.metrics.published.inc(len(named or ()))

    def transact(
        self,
        messages: Iterable[Outgoing],
        logged: list[tuple[int, LogBatch]],
        offsets: Offsets | None = None,
        newest_views: stream_clock.Newest | None = None,
    ) -> None:
        logs, offsets = self._store.progress.logs, offsets or self.offsets
        seqs = {home: logs[home].seq for home, _ in logged}
        notes = bookmarks.notes(
            self._connection, self._store.progress.kafka["changelog"], self.read_ms
        )
        texts = {topic: msgspec.json.encode(note).decode() for topic, note in notes.items()}
        written = [*seqs]
        if not written and (offsets, notes) != self._bookmarked:
            written = [*logs][:1]  # any one of this worker's logs will do for the bookmarks
        clock, fade_times = self._clock(newest_views or [])
        with self._pipeline.pace.timing():
            self._producer.begin(offsets, texts, self._token)
            for home, batch in logged:
                seqs[home] += 1
                key, value = b"%d" % seqs[home], msgspec.msgpack.encode(batch)
                self._producer.send(Outgoing(self._names.changelog, [key], [value], home))
            for outgoing in chain(messages, clock, self._bookmarks(offsets, notes, written)):
                self._producer.send(outgoing)
            self._producer.finish()
        self._bookmarked, self._fade_times = (offsets, notes), fade_times
        self.offsets, now_ms = offsets, self._pipeline.clock.now_ms()
        for (_, home), end in self._log_ends.items():
            logs[home].read_from(end)
        for home, batch in logged:
            log = logs[home]
            log.append(log.seq + 1, batch.kind, batch.count, batch.removes, now_ms)

    def _clock(self, unsaved: stream_clock.Newest) -> tuple[list[Outgoing], list[int]]:
        """The newest views go with the step that counts them, if they may move the fading on.

        So all the workers, and one with an empty disk, fade interests to the same time.
        """
        progress = self._store.progress
        newest = stream_clock.merged(progress.newest_views, unsaved)
        fade_times = [self._pipeline.leveller.fade_time(ts) for ts, _ in newest]
        if fade_times == self._fade_times or not progress.logs:
            return [], self._fade_times
        return [self._connection.control.put(f"clock/{min(progress.logs)}", newest)], fade_times

    def _bookmarks(
        self, offsets: Offsets, notes: dict[str, Note], homes: Iterable[int]
    ) -> Iterator[Outgoing]:
        marks = [(at, Bookmark(offset, notes[at[0]])) for at, offset in offsets.items()]
        if not self._store.progress.logs:  # there are more workers than homes
            yield self._connection.control.put(f"bookmarks/{self._store.progress.worker}", marks)
        value = msgspec.msgpack.encode(marks)
        for home in homes:
            yield Outgoing(self._names.changelog, [bookmarks.KEY], [value], home)

    def withdraw(self, users: Users) -> None:
        """Write tombstones for users who have no profile."""
        self.transact(self._memberships(users), [])

    def _memberships(self, users: Users) -> Iterator[Outgoing]:
        store, encode = self._store, self._connection.membership_encoder()
        now_ms, most = (
            self._pipeline.clock.now_ms(),
            _LISTED_AT_ONCE // (len(store.catalogue.audiences) + 1),
        )
        for partition, whole in split(users, self._connection.constants.outputs):
            for part in (whole[start : start + most] for start in range(0, len(whole), most)):
                scored = store.memberships(Scored(part.records, part.records["published"], now_ms))
                values: list[bytes | None] = list(encode(part.ids, scored))
                for row in np.flatnonzero(~is_profile(part.records)).tolist():
                    values[row] = None
                yield Outgoing(self._names.memberships, part.ids.tolist(), values, partition)

    def _decision(self, decision: Decision) -> Iterator[Outgoing]:
        control, (catalogue, new) = self._connection.control, decision
        if new:
            yield control.put(f"model/{new.version}", new)
            versions = {int(name.removeprefix("model/")) for name in control.names("model/")}
            for version in sorted(versions | {new.version})[:-KEPT_MODELS]:
                yield control.delete(f"model/{version}")
        yield control.put("catalogue", catalogue)
        store, documents = self._store, dict[str, object]()
        model, min_weight = new or store.model, store.serving.min_weight
        if model and (new or catalogue.names != store.catalogue.names):
            documents |= describe_catalogue(model, catalogue, min_weight)
        if new or catalogue.audiences != store.catalogue.audiences:
            documents |= dict.fromkeys(f"audience/{id}" for id in store.catalogue.audiences)
            problems = Matcher(catalogue.audiences, store.schema, model, min_weight).problems
            views = audience_views(catalogue, store.audience_sizes(), problems)
            documents |= {f"audience/{view.id}": view for view in views}
        if documents:
            codec = (
                msgspec.json
                if self._connection.settings.plain_format == "json"
                else msgspec.msgpack
            )
            values = [document and codec.encode(document) for document in documents.values()]
            yield Outgoing(self._names.segments, [key.encode() for key in documents], values, 0)  # type: ignore[arg-type]

    def copy(self, home: int) -> Job:
        """Log all of a home's records, between other steps, and withdraw what came before."""
        store, log, pace = self._store, self._store.progress.logs[home], self._pipeline.pace
        self._log(home, [LogBatch("copy start")])
        changes = store.ledger.whole(home)  # all in one turn, so that no step comes between
        self._log(
            home, [one for change in changes for one in self._connection.ledger_batches(change)]
        )
        cursor, end = store.addresses.span_of(home)
        while cursor < end:
            yield
            users, cursor = store.read_on(cursor, end, min(_COPIED_AT_ONCE, pace.rows))
            self._log(home, self._connection.batches("copy", users))
        self._log(home, [LogBatch("copy end")])
        while log.first < log.copy_start:
            yield
            last = min(log.first + min(_WITHDRAWALS_AT_ONCE, pace.rows), log.copy_start)
            keys = [b"%d" % seq for seq in range(log.first, last)]
            self.transact([Outgoing(self._names.changelog, keys, [None] * len(keys), home)], [])
            with store.transaction():
                log.withdraw_before(last)

    def _log(self, home: int, batches: list[LogBatch]) -> None:
        if batches:
            with self._store.transaction():
                self.transact([], [(home, batch) for batch in batches])
