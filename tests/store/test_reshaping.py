import pytest

from cordstream.commands.definitions import (
    Refine,
)
from cordstream.schema.errors import InputError
from cordstream.store.checking import problems
from tests.support.data import LEVELS as SCALE
from tests.support.data import planted

LEVELS, _ = planted(3000, 10, 4)
USERS = [f"u{n}" for n in range(len(LEVELS))]
TOPICS = [f"t{t}" for t in range(10)]


@pytest.fixture
def fitted(local):
    local.put(USERS, LEVELS)
    local.run(Refine())
    local.send(("u0", {"suppress": True}), ("late", {"levels": {"t9": 3}}))
    return local


def firsts(local):
    return {user: record["published"]["first"] for user, record in local.everyone().items()}


def test_changing_topics_keeps_users_ids_and_suppressions(fitted):
    before = firsts(fitted)
    topics = [{"name": "nine", "was": "t9"}, *TOPICS[8:0:-1], "fresh"]
    fitted.restart(schema={"topics": topics})
    fitted.send(("u0", {"levels": {}}))
    assert fitted.wait().users == 3000
    assert fitted.levels("u0", "u1", "late") == [None, [*LEVELS[1, :0:-1], 0], [3] + [0] * 9]
    fitted.run(Refine())
    assert fitted.store.model.ids == [1, 2, 3, 4]
    assert sum(first == before[user] for user, first in firsts(fitted).items()) > 2980
    assert problems(fitted.store) == []
    fitted.restart()  # `was` may stay in the config
    assert fitted.levels("late") == [[3] + [0] * 9]


def test_reordering_topics_changes_no_membership(fitted):
    before = fitted.store.model.score(LEVELS).rows
    fitted.restart(schema={"topics": TOPICS[::-1]})
    after = fitted.store.model.score(LEVELS[:, ::-1].copy()).rows
    assert (before[["first", "second", "core"]] == after[["first", "second", "core"]]).all()


@pytest.mark.parametrize(
    ("schema", "remedy"),
    [
        ({"levels": SCALE[::-1]}, "Put the old levels back"),
        ({"levels": SCALE[:4]}, "Put the old levels back"),
        ({"topics": [*TOPICS[:9], "nine"]}, 'was = "t9"'),
        ({"topics": ["other"]}, "nothing in common"),
    ],
)
def test_a_change_of_meaning_is_refused_and_nothing_is_lost(fitted, schema, remedy):
    with pytest.raises(InputError, match=remedy):
        fitted.restart(schema=schema)
    fitted.restart(schema={"levels": SCALE, "topics": TOPICS})
    assert fitted.levels("u1") == [LEVELS[1].tolist()]


def test_another_pseudonym_key_is_refused(fitted):
    fitted.restart(events={"key": "a" * 16})
    with pytest.raises(InputError, match="Put the old key back"):
        fitted.restart(events={"key": "b" * 16})
