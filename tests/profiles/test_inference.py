from collections import Counter

import pytest

from cordstream.profiles.inference import guess_columns


def guess(*cells):
    return guess_columns({"column": Counter(cells)})["column"]


@pytest.mark.parametrize(
    "scale",
    [
        "no|little|medium|high|absolute",
        "Never|Rarely|Sometimes|Often|Always",
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly agree",
        "Very dissatisfied|Somewhat dissatisfied|Neutral|Somewhat satisfied|Very satisfied",
        "Not at all interested|Slightly interested|Very interested|Extremely interested",
        "No, not rude at all|Yes, somewhat rude|Yes, very rude",
        "poor|fair|good|very good|excellent",
        "under 18|18-29|30-60|> 60",
        "$0 - $24,999|$25,000 - $99,999|$100,000+",
        "1 - hate it|2 - can bear it|3 - love it",
        "false|true",
    ],
)
def test_worded_scales_are_put_in_order(scale):
    levels = scale.split("|")
    for cells in (sorted(levels), levels[::-1]):
        topic = guess(*cells, "N/A", "").topic("t")
        assert (list(topic.levels), topic.ordered) == (levels, True)


@pytest.mark.parametrize(
    "cells", ["red|green|blue", "low|medium|mid", "unhappy|not happy|neutral", "low|high|purple"]
)
def test_an_order_is_never_made_up(cells):
    found = guess(*cells.split("|") * 3)
    assert not found.topic("t").ordered
    assert "order is not known" in found.remark


@pytest.mark.parametrize(
    ("cells", "remark"),
    [
        ([f"remark {n}" for n in range(40)], "free text"),
        ([str(n * 1.37) for n in range(40)], "a quantity"),
        ([str(n) for n in range(18, 80)], "a quantity"),
        (["x", "X", "x "], "only value"),
        (["", "?"], "empty"),
    ],
)
def test_other_columns_are_left_out_with_a_reason(cells, remark):
    found = guess(*cells)
    assert not found.levels
    assert remark in found.remark


@pytest.mark.parametrize(
    ("cells", "slip", "levels"),
    [("1 2 3", "n.d", [1, 2, 3]), ("1 2 3", "99", [1, 2, 3]), ("low mid high", "hgih", None)],
)
def test_a_slip_does_not_cost_the_scale(cells, slip, levels):
    found = guess(*cells.split() * 20, slip)
    assert found.levels == (levels or cells.split())
    assert slip in found.remark


def test_ratings_share_their_steps_and_yes_or_no_keeps_its_own():
    columns = {"a": "1 3.0", "b": "2 5", "c": "no yes", "d": "no high", "e": "no"}
    guesses = guess_columns({name: Counter(cells.split()) for name, cells in columns.items()})
    levels = [found.levels for found in guesses.values()]
    assert levels == [[1, 2, 3, 4, 5]] * 2 + [["no", "yes"]] + [["no", "high"]] * 2
