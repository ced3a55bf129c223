"""Keyed hashes that stand in for user ids, such as the addresses in an access log."""

import hashlib
import re
from dataclasses import replace

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles import marks
from cordstream.profiles.settings import EventSettings
from cordstream.schema.events import Events
from cordstream.schema.texts import Texts
from cordstream.schema.units import Secret

PSEUDONYM_CHARS = 24
_PSEUDONYM = re.compile(b"[0-9a-f]{%d}" % PSEUDONYM_CHARS)


def pseudonyms(ids: Texts, key: Secret) -> Texts:
    """96 bits of keyed BLAKE2b, in hex. Without the key, trying every address finds nothing."""
    secret = hashlib.blake2b(key.reveal().encode()).digest()
    keyed = hashlib.blake2b(key=secret, digest_size=PSEUDONYM_CHARS // 2)
    digests = []
    for text in ids.tolist():
        (one := keyed.copy()).update(text)
        digests.append(one.hexdigest())
    return Texts.from_packed("".join(digests).encode(), np.full(len(ids), PSEUDONYM_CHARS))


def pseudonymised(events: Events, key: Secret) -> Events:
    others = events.others
    if others.sizes.any():
        others = pseudonyms(others, key).part(0, (others.sizes > 0) * PSEUDONYM_CHARS)
    # A mark may be a hash of the real id, with which anyone could test a guess.
    secret = np.frombuffer(hashlib.blake2b(b"marks" + key.reveal().encode()).digest(), np.uint64)
    users, origins = pseudonyms(events.users, key), marks.origins(events.marks)
    hidden = marks.marked(marks.mixed(events.marks, secret[:1]), origins)
    kept = origins != marks.UNNUMBERED
    return replace(events, users=users, others=others, marks=np.where(kept, events.marks, hidden))


def with_pseudonyms(ids: Texts, chosen: Array, key: Secret) -> tuple[Texts, Array]:
    """The ids, each chosen one followed by its pseudonym; and the row that each came from.

    Whoever erases a user may know their real id or their stored one, so both are erased.
    """
    rows = np.concatenate([np.arange(len(ids)), np.flatnonzero(chosen)])
    order = np.argsort(rows, kind="stable")
    return Texts.concatenate([ids, pseudonyms(ids[chosen], key)])[order], rows[order]


def pseudonymous(settings: EventSettings) -> bool:
    return settings.preset == "log" if settings.pseudonymise is None else settings.pseudonymise


def as_stored(ids: Texts, settings: EventSettings | None) -> Texts:
    """Where clicks are stored under pseudonyms, each id that is not one already becomes one."""
    if not (settings and settings.key and pseudonymous(settings)):
        return ids
    real = np.array([not _PSEUDONYM.fullmatch(one) for one in ids.tolist()], bool)
    rows = np.where(real, len(ids) + np.cumsum(real) - 1, np.arange(len(ids)))
    return Texts.concatenate([ids, pseudonyms(ids[real], settings.key)])[rows]
