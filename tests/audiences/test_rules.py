import operator
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cordstream.audiences.rules import parse_rule
from cordstream.commands.definitions import PutAudience, Refine
from cordstream.schema.audiences import Brief, spell
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema, Topic
from cordstream.views.lookups import Found
from cordstream.views.members import list_audience
from tests.support.data import LEVELS, planted
from tests.support.nodes import LocalNode

SIGNS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
SIGNS |= {">": operator.gt, ">=": operator.ge}
USERS, DAY_MS = 700, 86_400_000


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A node, and a frame of its users in which an unknown level is `NA`."""
    model = {"segments": 3, "min_segment_users": 1, "publish_tiers": True}
    with closing(LocalNode(tmp_path_factory.mktemp("state"), model=model)) as node:
        levels, ids = (
            planted(USERS, 10, 3, noise=0.8, unknown=0.15)[0],
            [f"u{n}" for n in range(USERS)],
        )
        frame = pd.DataFrame(levels, ids).astype("Int64").replace(255, pd.NA)
        frame["age"], now_ms = np.arange(USERS) % 9 + 0.5, node.clock.now_ms()
        for user, ranks, age in zip(ids, levels.tolist(), frame["age"], strict=True):
            own = [None if rank == 255 else rank for rank in ranks]
            node.send((user, {"levels": own, "ts": int(now_ms - age * DAY_MS)}))
        node.run(Refine())
        found = Found(node.store, ids).memberships
        frame["first"], frame["core"] = [m.segments[0].id for m in found], [m.core for m in found]
        frame["second"] = [m.segments[1].id * (m.segments[1].weight >= 0.25) for m in found]
        frame["tier"] = [m.tiers[0].id for m in found]
        yield node, frame


# Each is a rule's text, and a function that gives the same filter in pandas.
signs, segments = st.sampled_from([*SIGNS]), st.integers(1, 3)
ATOMS = st.one_of(
    st.builds(
        lambda t, sign, rank: (f"t{t} {sign} {LEVELS[rank]}", lambda f: SIGNS[sign](f[t], rank)),
        st.integers(0, 9),
        signs,
        st.integers(0, 4),
    ),
    st.builds(
        lambda t: (f'"T{t}" in (no, 3)', lambda f: (f[t] == 0) | (f[t] == 3)), st.integers(0, 9)
    ),
    st.builds(
        lambda s: (f"segment({s})", lambda f: (f["first"] == s) | (f["second"] == s)), segments
    ),
    st.builds(lambda s: (f"top({s})", lambda f: f["first"] == s), segments),
    st.builds(
        lambda s, n: (f"tier {s} {n}", lambda f: SIGNS[s](f["tier"], n)), signs, st.integers(1, 6)
    ),
    st.builds(lambda n: (f"last_seen < {n}d", lambda f: f["age"] < n), st.integers(1, 9)),
    st.just(("core", lambda f: f["core"])),
)
RULES = st.recursive(
    ATOMS,
    lambda rules: st.one_of(
        st.builds(lambda a: (f"NOT ({a[0]})", lambda f: ~a[1](f)), rules),
        st.builds(
            lambda a, b: (f"({a[0]}) and ({b[0]})", lambda f: a[1](f) & b[1](f)), rules, rules
        ),
        st.builds(lambda a, b: (f"{a[0]} or {b[0]}", lambda f: a[1](f) | b[1](f)), rules, rules),
    ),
    max_leaves=8,
)


@given(RULES)
@settings(max_examples=150)
def test_members_are_those_of_a_pandas_filter(site, rule):
    (node, frame), (text, chosen) = site, rule
    expected = set(frame.index[chosen(frame).astype("boolean").fillna(False)])
    answer = node.run(PutAudience("a", Brief(rule=text)))
    with node.at_its_time():
        members = {
            member.user for member in list_audience(node.store, "a", False, 0, USERS).members
        }
        found = Found(node.store, frame.index).memberships
    assert members == expected == {one.user for one in found if one.audiences == ["a"]}
    assert answer["users"] == len(expected)
    assert spell(parse_rule(answer["rule"], node.store.schema, [1, 2, 3])) == answer["rule"]


SCHEMA = Schema(
    (
        *(Topic(name, tuple(LEVELS)) for name in ("sports", "on-air", "tier", "android")),
        Topic("device", ("pc", "tv"), ordered=False),
        Topic("stars", (1, 2, 3)),
    )
)


@pytest.mark.parametrize(
    ("text", "spelled"),
    [
        ('sports>=high and not "on-air" = absolute', 'sports >= high and not "on-air" = absolute'),
        (
            "android ≥ High OR 'tier' == no and tier>2",
            'android >= high or "tier" = no and tier > 2',
        ),
        ("stars > 1.0 and (device != tv or core)", "stars > 1 and (device != tv or core)"),
        ("recency >= 36h", "not last_seen <= 36h"),
    ],
)
def test_spellings(text, spelled):
    assert spell(parse_rule(text, SCHEMA, [3])) == spelled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("core and sprots > no", "character 10: no topic 'sprots'; did you mean 'sports'"),
        ("sports > hihg", "character 10: 'sports' has no level 'hihg'; did you mean 'high'"),
        ("sports > no and", "character 16, its end: expected a name"),
        ("(sports > no", "its end: expected `\\)`"),
        ("sports > no core", "character 13: expected .*`and` or `or`, not 'core'"),
        ('"on-air > no', "character 1: a quote is not closed"),
        ("core && core", "character 6: unexpected '&'"),
        ("sports", "compare it with a level, as in sports > no"),
        ("segment(4)", "character 9: no segment '4'; there are 3"),
        ("device > pc", "have no order"),
        ("last_seen < 7", "character 13: expected a positive number with a unit"),
        ("", "expected a name"),
        ("(" * 33 + "core" + ")" * 33, "nested 32 deep"),
        ("not " * 400 + "core", "nested 32 deep"),
        ("core or " * 300 + "core", "up to 2,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_placed_and_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_rule(text, SCHEMA, [3])
