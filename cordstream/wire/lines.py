"""Profile messages as JSON lines, in bulk."""

import msgspec
import numpy as np

from cordstream.profiles.users import UserIndex, numbered
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.wire.profiles import encode_profiles


class _Message(msgspec.Struct):
    levels: msgspec.Raw


def profile_lines(
    schema: Schema, batch: ProfileBatch, consented: bool = False
) -> bytes | memoryview:
    """The messages of `encode_profiles`, one a line.

    Audiences repeat few profiles, so each different one is encoded once, and the lines are then
    gathered from pieces.
    """
    names = batch.ids.packed()
    escaped = (names < ord(" ")) | (names == ord('"')) | (names == ord("\\"))
    if escaped.any() or batch.kinds.any() or not len(batch) or batch.ts.min() < 0 or consented:
        return b"\n".join([*encode_profiles(schema, batch, "json", consented), b""])
    index, size = UserIndex(), len(batch)
    which = index.rows(Texts.from_packed(batch.levels.ravel(), np.full(size, len(schema))))
    examples = np.empty(len(index), np.int64)
    examples[which] = np.arange(size)
    messages = encode_profiles(schema, batch[examples], "json")
    levels = map(msgspec.json.Decoder(_Message).decode, messages)
    middles = Texts.of([b'","levels":%b,"ts":' % one.levels for one in levels])
    opening = Texts.of([b'{"user":"'])[np.zeros(size, int)]
    totals, of_row = np.unique(batch.scaled_from, return_inverse=True)
    closing = Texts.of(b',"scaled_from":%d}\n' % n if n else b"}\n" for n in totals.tolist())[
        of_row
    ]
    ids = Texts.from_packed(names, batch.ids.sizes)
    pieces = Texts.concatenate([opening, ids, middles[which], numbered(batch.ts), closing])
    return pieces[np.arange(5 * size).reshape(5, size).T.ravel()].packed().data
