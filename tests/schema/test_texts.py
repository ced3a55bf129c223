import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cordstream.schema.texts import Texts


@given(st.lists(st.none() | st.text(max_size=40) | st.binary(max_size=40), max_size=20))
@example([text * size for text in ("x", b"x") for size in (0, 31, 32, 255, 256, 65_535, 65_536)])
@example(["x"] * 65_536)
def test_texts_hold_what_they_were_given(items):
    texts = Texts.of(items)
    assert (texts.sizes < 0).tolist() == [item is None for item in items]
    expected = [i.encode() if isinstance(i, str) else i for i in items if i is not None]
    assert texts[texts.sizes >= 0].tolist() == expected


def test_anything_else_is_refused():
    with pytest.raises(TypeError):
        Texts.of(["a", 300])
