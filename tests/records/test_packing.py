import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cordstream.records.keys import IDENTITY
from cordstream.records.packing import Packed, pick
from cordstream.records.view_codec import VIEW, decode_views, encode_views
from cordstream.schema.texts import Texts


def random_records(size, filled, count=20, seed=0):
    rng = np.random.default_rng(seed)
    dtype = np.dtype([*IDENTITY.descr, ("rest", "u1", (size,))])
    records = np.zeros(count, dtype)
    records["key"], records["check"] = rng.integers(0, 2**32, (2, count))
    records["rest"] = rng.integers(1, 256, (count, size)) * (rng.random((count, size)) < filled)
    return records, Texts.of([b"x" * n for n in range(count)])


@pytest.mark.parametrize("filled", [0, 0.0005, 0.1, 1])
@pytest.mark.parametrize("size", [1, 7, 8, 9, 72, 2048, 2057, 5100])
def test_records_come_back_as_they_were(size, filled):
    records, texts = random_records(size, filled)
    packed = Packed.read(*map(bytes, Packed.of(records, texts).row()))
    assert packed.unpack(records.dtype).tobytes() == records.tobytes()
    assert packed.texts.tolist() == texts.tolist()


def test_a_record_is_found_among_others_with_the_start_of_its_text():
    records, texts = random_records(72, 0.3)
    packed, found = Packed.of(records, texts), np.zeros(3, records.dtype)
    blobs = Texts.of([row[0] for row in packed.rows(np.array([0, 10, 20]))])
    keys = packed.identities[[13, 3, 3]]
    starts = pick(blobs, np.array([1, 1, -1]), keys, np.array([2, 0, 1]), found)
    assert starts.tolist() == [10 + 11 + 12, -1, -1]
    assert found.tobytes() == bytes(2 * records.itemsize) + records[13].tobytes()


@given(st.integers(0, 400), st.integers(0, 255))
def test_damage_never_writes_outside_a_record(place, byte):
    records, texts = random_records(30, 0.5)
    damaged = bytearray(Packed.of(records, texts).row()[0])
    damaged[place] = byte
    found, keys = np.zeros(3, records.dtype), Packed.of(records, texts).identities
    with contextlib.suppress(ValueError):
        pick(Texts.of([bytes(damaged)]), np.zeros(20, int), keys, np.ones(20, int), found)
    assert not found[[0, 2]].view(np.uint8).any()


VIEWS = st.tuples(
    st.integers(0, 2**64 - 1),
    st.integers(0, 2**53),
    st.sampled_from([0, 1, 1.5, 31.25]),
    st.integers(0, 2**16 - 1),
)


@given(st.lists(st.lists(VIEWS, max_size=5), max_size=5))
def test_views_come_back_as_they_were(readers):
    views = np.array([view for own in readers for view in own], VIEW)
    counts = np.array([len(own) for own in readers], np.int64)
    assert decode_views(encode_views(views, counts), counts).tolist() == views.tolist()


def test_views_that_are_cut_short_are_refused():
    views, counts = np.array([(7, 1_800_000_000_000, 2, 300)] * 2, VIEW), np.array([2])
    whole = encode_views(views, counts)
    for size in range(whole.sizes[0]):
        with pytest.raises(ValueError, match="damaged"):
            decode_views(whole.part(0, np.array([size])), counts)
