import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cordstream.schema.batch import SUPPRESS, ProfileBatch
from cordstream.schema.texts import Texts
from cordstream.wire.lines import profile_lines
from cordstream.wire.profiles import encode_profiles
from tests.support.data import schema_of

IDS = st.text("a7é\x7f", min_size=1) | st.text(st.characters(codec="utf-8"), min_size=1)
RANKS = st.lists(st.sampled_from([0, 4, 255]), min_size=2, max_size=2)


@given(st.lists(st.tuples(IDS, RANKS, st.integers(0, 2**50)), min_size=1), st.booleans())
def test_the_lines_are_the_encoders_messages(rows, suppresses):
    ids, levels, ts = zip(*rows, strict=True)
    batch = ProfileBatch.of(Texts.of(ids), np.array(levels), 0, np.array(ts))
    batch.kinds[0] = SUPPRESS * suppresses
    lines = bytes(profile_lines(schema_of(2), batch)).split(b"\n")
    assert lines == [*encode_profiles(schema_of(2), batch, "json"), b""]
