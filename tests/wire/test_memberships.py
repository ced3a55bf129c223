import json

import msgpack
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cordstream.schema.memberships import MEMBERSHIP, WHOLE, Memberships
from cordstream.schema.texts import Texts
from cordstream.wire.memberships import encode_memberships

ids = st.integers(1, 200) | st.integers(1, 2**32 - 1)
weights = st.integers(WHOLE // 2, WHOLE)
pairs = st.tuples(ids, ids | st.just(0), weights) | st.just((0, 0, 0))
tiers = st.tuples(st.integers(1, 64), st.integers(0, 64), weights) | st.just((0, 0, 0))
users = st.text(min_size=1, max_size=120) | st.just("x" * 512)


def test_a_message_is_spelled_as_documented():
    rows = np.array([(3, 9, 8100, 1, 0, 0, 0)], MEMBERSHIP)
    [message] = encode_memberships(Texts.of(["u1"]), Memberships(7, rows), "msgpack")
    assert msgpack.unpackb(message) == {
        "user": "u1",
        "model": 7,
        "segments": [{"id": 3, "weight": 0.81}, {"id": 9, "weight": 0.19}],
        "core": True,
    }


@given(st.lists(st.tuples(users, pairs, st.booleans(), tiers), max_size=8), ids)
def test_both_formats_say_the_same(rows, model):
    names = Texts.of([row[0] for row in rows])
    scored = Memberships(model, np.array([(*p, core, *t) for _, p, core, t in rows], MEMBERSHIP))
    packed = list(map(msgpack.unpackb, encode_memberships(names, scored, "msgpack")))
    assert packed == list(map(json.loads, encode_memberships(names, scored, "json")))
    for message in packed:
        assert sum(share["weight"] for share in message["segments"]) in (0, 1)
