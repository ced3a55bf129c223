"""Membership messages."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.compiled.ops import copy_bytes
from cordstream.schema.memberships import WHOLE, Memberships
from cordstream.schema.texts import Texts
from cordstream.wire.profiles import Format


class Share(msgspec.Struct, gc=False):
    id: int
    weight: float


class Membership(msgspec.Struct, omit_defaults=True, gc=False):
    user: str | None
    model: int
    segments: list[Share]
    core: bool
    tiers: list[Share] | None = None
    audiences: list[str] | None = None


def shares(first: int, second: int, weight: int) -> list[Share]:
    if second:
        return [Share(first, weight / WHOLE), Share(second, (WHOLE - weight) / WHOLE)]
    return [Share(first, 1.0)] if first else []


def to_messages(users: list[str] | list[None], scored: Memberships) -> list[Membership]:
    lists = scored.audiences.tolist() if scored.audiences else [None] * len(users)
    return [
        Membership(
            user,
            scored.model,
            shares(first, second, weight),
            core == 1,
            shares(tier, next_tier, tier_weight) if tier else None,
            audiences,
        )
        for user, (first, second, weight, core, tier, next_tier, tier_weight), audiences in zip(
            users, scored.rows.tolist(), lists, strict=True
        )
    ]


def encode_memberships(ids: Texts, scored: Memberships, format: Format) -> list[bytes]:
    """The bytes of `to_messages`; for msgpack, without making an object per message first."""
    if format == "json":
        return list(map(msgspec.json.Encoder().encode, to_messages(ids.strings(), scored)))
    names, which, ends = scored.audiences or ([], np.empty(0, np.int16), np.empty(0, np.int64))
    room = ids.sizes.sum() + _MOST_BYTES * len(ids) + _ID_BYTES * len(which)
    out, sizes = np.empty(room, np.uint8), ids.sizes.copy()
    rows, lists = np.ascontiguousarray(scored.rows), (_packed_ids(tuple(names)), which, ends)
    _pack(_KEYS, ids.data, ids.starts, ids.sizes, scored.model, rows, lists, out, sizes)
    return Texts.from_packed(out, sizes).tolist()


@lru_cache(1)
def _packed_ids(ids: tuple[str, ...]) -> Array:
    """Each audience's id in msgpack, padded, and then its size."""
    packed = map(msgspec.msgpack.encode, ids)
    table = b"".join(one.ljust(_ID_BYTES - 1) + bytes([len(one)]) for one in packed)
    return np.frombuffer(table, np.uint8)


_MOST_BYTES, _ID_BYTES = 180, 48  # of a message, beside its ids; of an audience's id
_NAMES = ("user", "model", "segments", "core", "tiers", "audiences", "id", "weight")
_USER, _MODEL, _SEGMENTS, _CORE, _TIERS, _AUDIENCES, _ID, _WEIGHT = range(len(_NAMES))
_KEYS = np.frombuffer(b"".join(msgspec.msgpack.encode(n).ljust(16) for n in _NAMES), np.uint8)


@inline
def _key(keys: Array, which: int, out: Array, at: int) -> int:
    copy_bytes(out, at, keys, 16 * which, 10)
    return at + 1 + int(keys[16 * which] & 31)


@inline
def _tagged(tag: int, value: Any, width: int, out: Array, at: int) -> int:
    out[at] = tag
    for i in range(width):
        out[at + width - i] = np.uint64(value) >> np.uint64(8 * i) & np.uint64(255)
    return at + 1 + width


@inline
def _integer(value: int, out: Array, at: int) -> int:
    return _tagged(value, 0, 0, out, at) if value < 128 else _tagged(0xCE, value, 4, out, at)


@subroutine
def _shares(keys: Array, first: int, second: int, weight: int, out: Array, at: int) -> int:
    count = (first > 0) + (second > 0)
    at = _tagged(0x90 + count, 0, 0, out, at)
    for item in range(count):
        share = (WHOLE - weight if item else weight) / WHOLE if second else 1.0
        at = _key(keys, _ID, out, _tagged(0x82, 0, 0, out, at))
        at = _key(keys, _WEIGHT, out, _integer(second if item else first, out, at))
        at = _tagged(0xCB, np.float64(share).view(np.uint64), 8, out, at)
    return at


@kernel
def _pack(
    keys: Array,
    ids: Array,
    starts: Array,
    id_sizes: Array,
    model: int,
    rows: Array,
    audiences: tuple[Array, Array, Array],
    out: Array,
    sizes: Array,
) -> None:
    at, (names, which, ends) = 0, audiences
    for i in range(len(rows)):
        row, start, size = rows[i], at, id_sizes[i]
        at = _tagged(0x84 + (row["tier"] > 0) + (len(ends) > 0), 0, 0, out, at)
        at = _key(keys, _USER, out, at)
        at = _tagged(0xA0 + size, 0, 0, out, at) if size < 32 else _tagged(0xDA, size, 2, out, at)
        copy_bytes(out, at, ids, starts[i], size)
        at = _integer(model, out, _key(keys, _MODEL, out, at + size))
        at = _key(keys, _SEGMENTS, out, at)
        at = _shares(keys, row["first"], row["second"], row["weight"], out, at)
        at = _tagged(0xC2 + row["core"], 0, 0, out, _key(keys, _CORE, out, at))
        if row["tier"]:
            at = _key(keys, _TIERS, out, at)
            at = _shares(keys, row["tier"], row["next_tier"], row["tier_weight"], out, at)
        if len(ends):
            at = _tagged(0xDC, ends[i + 1] - ends[i], 2, out, _key(keys, _AUDIENCES, out, at))
            for item in range(ends[i], ends[i + 1]):
                name = _ID_BYTES * which[item]
                copy_bytes(out, at, names, name, names[name + _ID_BYTES - 1])
                at += names[name + _ID_BYTES - 1]
        sizes[i] = at - start
