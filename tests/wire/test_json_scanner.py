"""The scanner must give what msgspec gives, for every record that it takes to be plain."""

import json
import random
from contextlib import suppress

import pyarrow as pa

from cordstream.profiles.columns import as_text
from cordstream.wire.objects import ObjectFields

NAMES = ["a", "b.c", "b", "b.b.a", "list", "é"]
KEYS = ["a", "b", "b", "c", "b.c", "list", "é", "other", "", "batch", 'q"']
VALUES = [
    *(None, True, False, 0, -7, 10**17, 10**19, 10**30, 1.5, 2.0, 1e30),
    *("", "x", "a longer text", "né 😀", "a\\b", "\n", "\ud83d", '{"c": "inner"}', "[x"),
]
NOISE = [*(bytes([byte]) for byte in b'{}[]",:\\ \t\x00\x1f-0.eu\xff\xc3'), b"", b"null"]


def value(rng, depth):
    if depth and rng.random() < 0.4:
        items = [value(rng, depth - 1) for _ in range(rng.randrange(3))]
        return items if rng.random() < 0.3 else {rng.choice(KEYS): item for item in items}
    return rng.choice(VALUES)


def record(rng):
    """One in three is damaged, or has a key twice."""
    event = {rng.choice(KEYS): value(rng, 3) for _ in range(rng.randrange(4))}
    style = rng.choice([{"separators": (",", ":")}, {}, {"indent": 1}])
    text = json.dumps(event, ensure_ascii=rng.random() < 0.2, **style).encode(errors="replace")
    if rng.random() < 0.3:
        at = rng.randrange(len(text) + 1)
        return text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
    return text.replace(b'"other"', b'"b"') if rng.random() < 0.2 else text


def cells(chunk, name):
    """JSON text is compared by what it says."""
    found = as_text(chunk.get(name)).to_pylist()
    for row, text in enumerate(found if name == "list" else ()):
        with suppress(ValueError):
            found[row] = json.loads(text)
    return found


def test_scanning_changes_no_cell_and_no_rejection():
    rng, fields = random.Random(0), ObjectFields(NAMES, structured=["list"])
    records = [record(rng) for _ in range(40_000)]
    ours, theirs = fields.decode(records), fields._decode(records)
    assert 10_000 < fields._scanner.scan(records)[1].sum() < len(theirs) - 5000
    assert (ours.places.tolist(), ours.rejections) == (theirs.places.tolist(), theirs.rejections)
    for name in NAMES:
        assert cells(ours, name) == cells(theirs, name)


def test_whole_numbers_stay_numbers_beside_a_record_that_is_not_plain():
    chunk = ObjectFields(["a", "b"]).decode([b'{"a": 1}', b'{"a": 2, "b": "\\n"}', b"{}"])
    assert chunk.columns == {"a": pa.array([1, 2, None]), "b": pa.array([None, "\n", None])}


def test_deep_nesting_is_left_to_msgspec():
    deep = [b'{"x": %b1%b, "a": "y"}' % (b'[{"k":' * n, b"}]" * n) for n in (20, 40)]
    assert cells(ObjectFields(["a"]).decode(deep), "a") == ["y", "y"]
