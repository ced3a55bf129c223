"""What is kept of each user: one fixed-size record, their id, and a tail of any size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.records.keys import KeyIndex, identities, identities_of
from cordstream.records.packing import Packed
from cordstream.records.record import (
    FIELDS,
    FIELDS_OF_VERSION_1,
    KEPT_OF_AN_ERASURE,
    VERSION,
    is_absent,
    is_kind,
    is_profile,
    is_removal,
)
from cordstream.schema.batch import SUPPRESS, ProfileBatch
from cordstream.schema.errors import CordstreamError
from cordstream.schema.memberships import MEMBERSHIP
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema

type Blob = bytes | memoryview


@dataclass(frozen=True, slots=True)
class Users:
    records: Array
    texts: Texts  # each user's id, and then their tail

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: Array | slice) -> Users:
        if isinstance(chosen, slice):
            return Users(self.records[chosen], self.texts[chosen])
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Users(self.records.take(rows), self.texts[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Users]) -> Self:
        # NumPy would copy structured records one field at a time.
        raw = np.concatenate([part.records.view(np.uint8) for part in parts])
        return cls(raw.view(parts[0].records.dtype), Texts.concatenate([p.texts for p in parts]))

    @property
    def ids(self) -> Texts:
        return self.texts.part(0, self.records["id_size"])

    @property
    def levels(self) -> Array:
        return np.ascontiguousarray(self.records["levels"])

    @property
    def scaled_from(self) -> Array:
        return np.ascontiguousarray(self.records["scaled_from"])

    @property
    def identities(self) -> Array:
        return identities_of(self.records)

    def packed(self) -> Packed:
        return Packed.of(self.records, self.texts)

    def set_published(self, rows: Array) -> None:
        raw = f"V{MEMBERSHIP.itemsize}"  # one copy a row, rather than one a field
        self.records["published"].view(raw)[:] = rows.view(raw)

    def where(self, wanted: Array) -> Users:
        """`self[wanted]`, with no copy if all are."""
        return self if wanted.all() else self[wanted]

    def profiles(self) -> Users:
        """Without the records of erasures."""
        return self.where(is_profile(self.records))

    def present(self) -> Users:
        """Without the records that say that a user is absent."""
        return self.where(~is_absent(self.records))

    def latest(self) -> Users:
        """Each user's last record."""
        keys = self.identities
        return self.where(KeyIndex.of_rows(keys).get(keys) == np.arange(len(keys)))

    def anonymous(self) -> Users:
        """As they may be stored: of an erased user only the identity and the times remain."""
        gone = is_removal(self.records)
        if not gone.any():
            return self
        records, blank = self.records.copy(), np.zeros(np.count_nonzero(gone), self.records.dtype)
        for field in KEPT_OF_AN_ERASURE:
            blank[field] = records[field][gone]
        blank["id_size"], blank["tail_size"] = records["id_size"][gone], records["tail_size"][gone]
        blank["tail_size"] *= is_kind(blank, SUPPRESS)  # it lists the person's other identities
        records[gone] = blank
        return Users(records, self.texts).without_ids(gone)

    def without_ids(self, chosen: Array) -> Users:
        records, skipped = self.records, self.records["id_size"] * chosen
        records["id_size"] -= skipped
        return Users(records, self.texts.part(skipped, text_sizes(records)))


def text_sizes(records: Array, rows: Array | slice = slice(None)) -> Array:
    sizes = records["id_size"][rows].astype(np.int64)
    has_tails = "tail_size" in (records.dtype.names or ())
    return sizes + records["tail_size"][rows] if has_tails else sizes


class Layout(msgspec.Struct, frozen=True, dict=True, kw_only=True):
    """What is fixed for the life of a record. Changing any of it rewrites them all."""

    schema: Schema
    secret: bytes
    homes: int = 1
    version: int = 1
    fields: tuple[str, ...] = FIELDS_OF_VERSION_1
    counters: tuple[tuple[str, str, tuple[int, ...]], ...] = ()  # the dtype of click counters
    edition: int = 0  # the schema's place in the history of topics

    def __post_init__(self) -> None:
        if self.version > VERSION or not FIELDS.keys() >= set(self.fields):
            raise CordstreamError(
                "these records were written by a newer cordstream; upgrade this one"
            )

    def __repr__(self) -> str:
        return f"Layout({len(self.schema)} topics, {self.homes} homes)"

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype(
            [
                *((name, FIELDS[name]) for name in self.fields),
                ("levels", "u1", (len(self.schema),)),
                ("counters", list(self.counters)),
            ]
        )

    def upgraded(self) -> Layout:
        """With the fields that this version of cordstream writes."""
        layout = msgspec.structs.replace(self, version=VERSION, fields=tuple(FIELDS))
        return layout.counting() if self.counters else layout

    def counting(self) -> Layout:
        """With room for click counters, which a state gets at its first event and never loses."""
        counters = (
            ("latest", "<i8", ()),  # the time of the newest view
            ("archived_ms", "<i8", ()),  # that of the newest one in an archive
            ("archives", "<u4", ()),  # how many have been written
            ("views", "<u2", ()),  # how many are in the tail
            ("view_bytes", "<u2", ()),  # the room that they take there
            ("counts", "<f4", (len(self.schema),)),
        )
        return msgspec.structs.replace(self, counters=counters)

    def with_topics(self, schema: Schema, edition: int) -> Layout:
        layout = msgspec.structs.replace(self, schema=schema, edition=edition)
        return layout.counting() if self.counters else layout

    def identities(self, ids: Texts) -> Array:
        return identities(ids, self.secret)

    def home(self, records: Array) -> Array:
        """The partition that Java producers and kafka-python choose for the id."""
        return np.asarray(records["check"] % np.uint32(self.homes))

    def users(self, batch: ProfileBatch, now_ms: int) -> Users:
        keys, records = self.identities(batch.ids), np.zeros(len(batch), self.dtype)
        records["key"], records["check"] = keys["key"], keys["check"]
        records["ts"], records["received"] = batch.ts, -(-now_ms // 1000)
        records["id_size"], records["kind"] = batch.ids.sizes, batch.kinds
        records["levels"], records["scaled_from"] = batch.levels, batch.scaled_from
        return Users(records, batch.ids)

    def as_packed(self, records: Sequence[Blob]) -> Sequence[Blob]:
        """Format 1 stored records as they lie in memory."""
        if self.version > 1:
            return records
        plain = (np.frombuffer(bytearray(blob), self.dtype) for blob in records)
        sized = ((rows, Texts.from_packed(b"", text_sizes(rows))) for rows in plain)
        return [Packed.of(*pair).records.packed().tobytes() for pair in sized]

    def read(self, records: Sequence[Blob], texts: Sequence[Blob]) -> Packed:
        """From stored rows, column by column."""
        return Packed.read(b"".join(self.as_packed(records)), b"".join(texts))

    def unpack(self, packed: Packed) -> Users:
        records = packed.unpack(self.dtype)
        if (text_sizes(records) != packed.texts.sizes).any():
            raise ValueError("records and ids do not match")
        return Users(records, packed.texts)
