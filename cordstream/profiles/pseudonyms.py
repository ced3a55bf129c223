"""Keyed hashes that stand in for user ids, such as the addresses in an access log."""

import hashlib

import numpy as np

from cordstream.compiled import Array
from cordstream.schema.texts import Texts
from cordstream.schema.units import Secret

PSEUDONYM_CHARS = 24


def pseudonyms(ids: Texts, key: Secret) -> Texts:
    """96 bits of keyed BLAKE2b, in hex. Without the key, trying every address finds nothing."""
    secret = hashlib.blake2b(key.reveal().encode()).digest()
    keyed = hashlib.blake2b(key=secret, digest_size=PSEUDONYM_CHARS // 2)
    digests = []
    for text in ids.tolist():
        (one := keyed.copy()).update(text)
        digests.append(one.hexdigest())
    return Texts.from_packed("".join(digests).encode(), np.full(len(ids), PSEUDONYM_CHARS))


def with_pseudonyms(ids: Texts, chosen: Array, key: Secret) -> tuple[Texts, Array]:
    """The ids, each chosen one followed by its pseudonym; and the row that each came from.

    Whoever erases a user may know their real id or their stored one, so both are erased.
    """
    rows = np.concatenate([np.arange(len(ids)), np.flatnonzero(chosen)])
    order = np.argsort(rows, kind="stable")
    return Texts.concatenate([ids, pseudonyms(ids[chosen], key)])[order], rows[order]
