"""Runs the examples of each page, in order, in one namespace and in an empty folder.

A `python` block must not raise, and one with `>>>` prompts must print what it shows. A page that
needs more, such as a live daemon, names pytest fixtures in a comment: `<!-- fixtures: a, b -->`.
"""

import doctest
import re
import textwrap

import pytest

from tests.support.data import ROOT

BLOCK = re.compile(r"^( *)```(python|pycon)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
FIXTURES = re.compile(r"<!-- fixtures: (.*?) -->")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def run_examples(text, name, namespace):
    for block in BLOCK.finditer(text):
        line, source = text.count("\n", 0, block.start(3)), textwrap.dedent(block[3])
        if block[2] == "python" and not source.startswith(">>>"):
            exec(compile("\n" * line + source, name, "exec"), namespace)
            continue
        session = doctest.DocTestParser().get_doctest(source, namespace, name, name, line)
        runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
        result = runner.run(session, out=report.append, clear_globs=False)
        assert result.attempted, f"{name}:{line}: a pycon block with no prompt"
        assert not result.failed, "".join(report)
        namespace.update(session.globs)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_of_a_page(page, request, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    wanted = [name for names in FIXTURES.findall(text) for name in re.findall(r"\w+", names)]
    fixtures = {name: request.getfixturevalue(name) for name in wanted}
    run_examples(text, str(page), {"__name__": "example", **fixtures})


def test_a_wrong_example_fails():
    with pytest.raises(AssertionError, match=r"Got:\s+2"):
        run_examples("```python\nx = 1\n```\n```pycon\n>>> x + 1\n3\n```", "page", {})
    with pytest.raises(ZeroDivisionError):
        run_examples("- item\n  ```python\n  1 / 0\n  ```", "page", {})
