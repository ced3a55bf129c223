import pytest

from cordstream.profiles.scales import ladder
from tests.support.samples import FOLDER, derive, init

TICKED = {"News": "yes", "Sport": "no", "Weather": "yes"}


def surveyed(path):
    profiles, source = derive(path, init(path))
    assert profiles == derive(path, "")[0]
    assert not source.rejections
    return profiles, {topic.name: topic.ordered and topic.levels for topic in source.schema.topics}


@pytest.fixture(params=["clean", "title", "semicolons", "capitals"])
def sample(request, tmp_path):
    def sample(name):
        text = (FOLDER / name).read_text()
        first, rest = text.split("\n", 1)
        text = {
            "title": f"Our readers\n\n{text}",
            "semicolons": text.replace(",", ";"),
            "capitals": first.replace("ResponseId", "RESPONSEID").replace("Timest", "TIMEST")
            + f"\n{rest}",
        }.get(request.param, text)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return sample


def test_qualtrics(sample):
    profiles, scales = surveyed(sample("qualtrics-text.csv"))
    assert [*profiles] == [f"R_{n:04}" for n in range(40)]
    steps = (
        "Strongly disagree",
        "Disagree",
        "Neither agree nor disagree",
        "Agree",
        "Strongly agree",
    )
    assert scales == dict.fromkeys(["Q1", "Q2", "Q3"], steps)


def test_surveymonkey(sample):
    profiles, scales = surveyed(sample("surveymonkey-single.csv"))
    assert (len(profiles), scales["Do you read news?"]) == (12, ("No", "Yes"))
    profiles, scales = surveyed(sample("surveymonkey-ticks.csv"))
    assert (profiles["1000"], scales["Sport"]) == (TICKED | {"Age": "18-29"}, ("no", "yes"))


def test_google_forms(sample):
    profiles, scales = surveyed(sample("forms-multi.csv"))
    assert [*scales] == [*TICKED, "How often do you visit?"]
    assert [*profiles["3"].values()] == ["no", "yes", "yes", "Often"]


def test_a_schema_alone_is_enough_for_tick_boxes():
    config = "[schema]\nlevels = ['no', 'yes']\ntopics = ['News', 'Sport', 'Weather']"
    assert derive(FOLDER / "surveymonkey-ticks.csv", config)[0]["1000"] == TICKED
    assert derive(FOLDER / "forms-multi.csv", config)[0]["4"] == TICKED | {"News": "no"}


def test_commas_part_choices_but_not_answers(tmp_path):
    rows = ['"News, Sport","Portland, OR",1', 'Sport,"Salem, OR",', 'News,"Salem, OR",1']
    (path := tmp_path / "survey").write_text(
        "id,Reads,Town,Q4_1\n" + "".join(f"r{n},{row}\n" for n, row in enumerate(rows * 3))
    )
    assert surveyed(path)[0]["r1"] == {
        "News": "no",
        "Sport": "yes",
        "Town": "Salem, OR",
        "Q4_1": "no",
    }


@pytest.mark.parametrize(
    "bands",
    [
        ["$0 to $9,999", "$10,000 to $24,999", "$175,000 to $199,999", "$200,000 and up"],
        ["17 or younger", "18-24 years old", "25 to 64", "65 years or older"],
        ["Under £10k", "£10k - £20k", "£20k & above"],
    ],
)
def test_bands(bands):
    heights = ladder(bands[::-1])[1]
    assert sorted(heights, key=heights.get) == bands


def test_bands_in_different_units_are_not_compared():
    assert ladder(["6 months", "2 years"]) is None


@pytest.mark.parametrize(
    "cells", [["low", "high", "hihg", "low", "medium"], ["1", "3", "4x", "1", "2"]]
)
def test_a_slip_in_a_short_table_costs_only_its_row(read, cells):
    result = read("user,news\n" + "".join(f"u{n},{cell}\n" for n, cell in enumerate(cells)))
    assert result.profiles == {"u0": [0], "u1": [2], "u3": [0], "u4": [1]}
    assert result.rejections[0].place == 4
    assert repr(cells[2]) in result.rejections[0].reason


def test_a_word_for_no_id_is_no_user(read):
    result = read("user,news\nNULL,low\na,high\n000,low\nb,low\n\\N,high\n")
    assert ([*result.profiles], len(result.rejections)) == (["a", "000", "b"], 2)
    result = read('{"user": "null", "levels": {}}\n{"user": "a", "levels": {"news": "high"}}')
    assert "a word for no id" in result.rejections[0].reason


def test_a_time_in_seconds_is_rejected(read):
    result = read(FOLDER / "ts-seconds.jsonl")
    assert "in seconds" in result.rejections[0].reason
