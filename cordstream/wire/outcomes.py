"""Outcome messages to batches, and batches to the form in which workers pass them on."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from cordstream.profiles.pseudonyms import as_stored
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.users import fingerprints
from cordstream.schema.batch import Rejection
from cordstream.schema.limits import MAX_CAMPAIGNS, MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.outcomes import KINDS, Outcomes
from cordstream.schema.texts import Texts
from cordstream.wire.batches import LogBatch, rows_per_batch
from cordstream.wire.envelopes import UNDECODABLE, is_packed
from cordstream.wire.surrogates import decode_json

_CAMPAIGN_CHARS = 100


class Outcome(msgspec.Struct, gc=False):
    """`ts` is taken, and not used: the user's memberships are those at its arrival."""

    user: Annotated[str, msgspec.Meta(max_length=MAX_ID_BYTES)] | int | None
    campaign: Annotated[str, msgspec.Meta(min_length=1, max_length=_CAMPAIGN_CHARS)] | int
    kind: Literal["impression", "click", "conversion"]
    id: str | int | None = None
    ts: int | float | str | None = None


_JSON, _MSGPACK = msgspec.json.Decoder(Outcome), msgspec.msgpack.Decoder(Outcome)


def decode_outcomes(
    messages: Sequence[Any], known: Collection[str], events: EventSettings | None
) -> tuple[Outcomes, list[Rejection]]:
    """`known` are the campaigns so far, whose number has a limit."""
    found, rejections, campaigns = [], [], set(known)
    for place, message in enumerate(messages):
        try:
            if not message or len(message) > MAX_MESSAGE_BYTES:
                raise msgspec.DecodeError(f"it needs 1 to {MAX_MESSAGE_BYTES:,} bytes")
            outcome = (
                _MSGPACK.decode(message) if is_packed(message) else decode_json(_JSON, message)
            )
        except UNDECODABLE as error:
            rejections.append(Rejection(place, f"not an outcome: {error}"))
            continue
        if (campaign := str(outcome.campaign)) not in campaigns and len(campaigns) >= MAX_CAMPAIGNS:
            rejections.append(
                Rejection(place, f"there are {MAX_CAMPAIGNS:,} campaigns; delete one")
            )
            continue
        campaigns.add(campaign)
        found.append(outcome)
    users = Texts.of("" if one.user is None else str(one.user) for one in found)
    # An impression and its click often share an id.
    ids = Texts.of(
        "" if one.id in (None, "") else f"{one.kind} {one.campaign} {one.id}" for one in found
    )
    return Outcomes(
        as_stored(users, events),
        np.array([str(one.campaign) for one in found], object),
        np.array([KINDS.index(one.kind) for one in found], np.uint8),
        fingerprints(ids) * (ids.sizes > 0),
    ), rejections


def encode_outcomes(outcomes: Outcomes, most_bytes: int) -> Iterator[bytes]:
    for run in rows_per_batch(4 * _CAMPAIGN_CHARS + 20 + outcomes.users.sizes, most_bytes):
        part = outcomes[run]
        columns = part.users.tolist(), part.campaigns.tolist(), part.kinds.data, part.marks.data
        yield msgspec.msgpack.encode(LogBatch("outcomes", records=msgspec.msgpack.encode(columns)))


def forwarded_outcomes(batch: LogBatch) -> Outcomes:
    users, campaigns, kinds, marks = msgspec.msgpack.decode(batch.records)
    columns = np.frombuffer(kinds, np.uint8), np.frombuffer(marks, np.uint64)
    return Outcomes(Texts.of(users), np.array(campaigns, object), *columns)
