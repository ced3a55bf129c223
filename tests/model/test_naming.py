import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.model.naming import name_segments
from cordstream.schema.topics import Schema, Topic
from tests.support.data import schema_of


def names(schema, *segments):
    labels = np.repeat(range(len(segments)), list(map(len, segments)))
    geometry, levels = Geometry(schema), np.vstack(segments).astype(np.uint8)
    return name_segments(geometry, geometry.histograms(levels, labels, len(segments)))


def test_a_name_says_what_members_read_and_never_what_they_do_not():
    segments = [[3, 0, 1, 2]] * 100, [[0, 4, 1, 0]] * 90, [[0, 0, 1, 0]] * 300
    assert names(schema_of(4), *segments) == ["t0 high, t3 medium", "t1 absolute", "light readers"]


def test_a_topic_that_under_half_of_the_members_read_is_not_their_name():
    scattered = 4 * np.eye(6)[1 + np.arange(100) % 5]
    assert names(schema_of(6), [[2, 0, 0, 0, 0, 0]] * 100, scattered) == [
        "t0 medium",
        "mixed readers",
    ]


def test_the_lowest_answer_to_a_question_is_an_answer():
    opinion = Topic("tax", ("against", "neutral", "for"))
    schema = Schema((opinion, Topic("device", ("phone", "tv"), ordered=False)))
    found = names(schema, [[0, 1]] * 40, [[2, 1]] * 70, [[2, 0]] * 50)
    assert found == ["tax against", "mixed readers", "device phone"]
