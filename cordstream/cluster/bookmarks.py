"""How far the input has been read. Each transaction records that twice.

The consumer group's offsets are quick to fetch, but they expire and can be deleted. Each
transaction therefore ends every changelog partition that it writes to with a copy, which lasts as
long as the users that were made from that input. A home's next owner moves the copy that it finds
there to the control topic, before it writes its own.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from cordstream.cluster.connection import Connection
from cordstream.store.reshaping import is_blank
from cordstream.store.writer import Writer
from cordstream.transports.kafka.interface import (
    Offsets,
    Outgoing,
    Partition,
    Records,
    RefusedError,
)
from cordstream.transports.kafka.reading import read_to_end
from cordstream.transports.kafka.topics import REATTACH

KEY = b"bookmarks"
_TAIL = 8  # offsets to look back at first


class Note(msgspec.Struct, frozen=True, array_like=True):
    """What is stored beside an offset."""

    changelog: str  # the name and id of the changelog that holds what was made of the input
    topic_id: str = ""  # format 1 kept none
    read_ms: int = 0  # all input from before this time had been read; 0 if unknown


class Bookmark(msgspec.Struct, frozen=True, array_like=True):
    offset: int
    note: Note


Bookmarks = list[tuple[Partition, Bookmark]]


def notes(connection: Connection, changelog: str, read_ms: int) -> dict[str, Note]:
    consumed = [*connection.names.inputs, connection.names.homes]
    return {name: Note(changelog, connection.topics[name].id, read_ms) for name in consumed}


class Starts:
    """Where a worker starts to read the partitions that it has been given."""

    def __init__(self, connection: Connection, store: Writer, reattach: bool, now_ms: int) -> None:
        self._connection, self._store, self._reattach = connection, store, reattach
        self._changelog, self._now_ms = store.progress.kafka["changelog"], now_ms
        self.read_ms = now_ms

    def inherited(self, homes: Iterable[int]) -> list[Outgoing]:
        """The messages that keep what these homes' last owners had noted."""
        control, kept = self._connection.control, []
        for home, marks in self._tails(homes).items():
            earlier = control.get(f"bookmarks/{home}", Bookmarks) or []
            kept.append(
                control.put(f"bookmarks/{home}", [*self._furthest(earlier + marks).items()])
            )
        return kept

    def find(
        self, partitions: list[Partition], committed: Mapping[Partition, tuple[int, str]]
    ) -> Offsets:
        admin = self._connection.admin
        earliest, latest = admin.earliest(partitions), admin.latest(partitions, stable=False)
        marks = self._bookmarks([at for at in partitions if latest[at]], committed)
        starts = dict(earliest)
        for at in starts.keys() & marks.keys():
            mark, span = marks[at], (earliest[at], latest[at])
            if (problem := self._problem(at, mark, *span)) and not self._reattach:
                raise RefusedError(f"{at[0]}, partition {at[1]} {problem}. {REATTACH}")
            if self._is_of_this_topic(at, mark) and span[0] <= mark.offset <= span[1]:
                starts[at] = mark.offset
            if mark.note.read_ms and starts[at] < latest[at] and not self._reattach:
                self.read_ms = min(self.read_ms, mark.note.read_ms)
        return starts

    def _bookmarks(
        self, filled: list[Partition], committed: Mapping[Partition, tuple[int, str]]
    ) -> dict[Partition, Bookmark]:
        """From the weakest source to the strongest."""
        group = {
            at: Bookmark(offset, _decode_note(text))
            for at, (offset, text) in committed.items()
            if text and (text.startswith("[") or at[0] not in self._connection.recreated)
        }
        stored = {at: Bookmark(n, Note("")) for at, n in self._store.offsets().items()}
        # After the loss of a changelog, the states that remain hold what was read under it.
        recovered = self._connection.control.names(f"recovered/{self._changelog}/")
        marks = (
            group | stored
            if recovered or (self._reattach and not is_blank(self._store))
            else stored
        )
        current = {at: mark for at, mark in group.items() if mark.note.changelog == self._changelog}
        if any(at not in current for at in filled):
            marks |= self._logged()
        return marks | current

    def _logged(self) -> dict[Partition, Bookmark]:
        control, tails = self._connection.control, self._tails(range(self._store.layout.homes))
        control.catch_up()
        kept = [control.get(name, Bookmarks) or [] for name in control.names("bookmarks/")]
        return self._furthest([pair for marks in (*kept, *tails.values()) for pair in marks])

    def _furthest(self, marks: Bookmarks) -> dict[Partition, Bookmark]:
        def rank(pair: tuple[Partition, Bookmark]) -> tuple[bool, int, int]:
            return self._is_of_this_topic(*pair), pair[1].offset, pair[1].note.read_ms

        ours = (pair for pair in marks if pair[1].note.changelog == self._changelog)
        return dict(sorted(ours, key=rank))

    def _tails(self, homes: Iterable[int]) -> dict[int, Bookmarks]:
        """What each home's changelog ends with. Aborted records may lie behind that."""
        admin, topic = self._connection.admin, self._connection.names.changelog
        firsts = admin.earliest((topic, home) for home in homes)
        ends, found, back = admin.latest(firsts, stable=False), dict[int, bytes](), _TAIL
        while starts := {at: max(ends[at] - back, firsts[at]) for at in firsts}:
            firsts = {at: first for at, first in firsts.items() if starts[at] > first}
            for records in self._read(starts):
                for i, (key, value) in enumerate(zip(records.keys, records.values, strict=True)):
                    if key and value:
                        firsts.pop((topic, home := records.origin(i).partition), None)
                        found |= {home: value} if key == KEY else {}
            back *= _TAIL
        return {
            home: msgspec.msgpack.decode(value, type=Bookmarks) for home, value in found.items()
        }

    def _read(self, starts: Offsets) -> Iterator[Records]:
        return filter(None, read_to_end(self._connection.clients, self._connection.admin, starts))

    def _is_of_this_topic(self, at: Partition, mark: Bookmark) -> bool:
        topic = self._connection.topics.get(at[0])
        return topic is not None and mark.note.topic_id in ("", topic.id)

    def _problem(self, at: Partition, mark: Bookmark, earliest: int, latest: int) -> str | None:
        if not self._is_of_this_topic(at, mark):
            return "was deleted and recreated since it was last read"
        if not earliest <= mark.offset <= latest:
            return (
                f"was read up to offset {mark.offset}, but Kafka now holds {earliest} to {latest}: "
                "records aged out unread, or were lost"
            )
        kept_ms = self._connection.topics[at[0]].tombstones_kept_ms
        if kept_ms is None or not 0 < mark.note.read_ms < self._now_ms - kept_ms:
            return None
        if not self._has_gaps(at, mark.offset, latest):
            return None
        return (
            "is compacted, and went unread for longer than its delete.retention.ms, so tombstones "
            "may be gone. Send the erasures of that time again"
        )

    def _has_gaps(self, at: Partition, offset: int, end: int) -> bool:
        for records in self._read({at: offset}):
            offset += len(records.keys)
            if records.origin(len(records.keys) - 1).offset >= offset:
                return True
        return offset < end


def _decode_note(text: str) -> Note:
    return msgspec.json.decode(text, type=Note) if text.startswith("[") else Note(text)
