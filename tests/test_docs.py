"""The manual against the code."""

import re

import click
import pytest

from cordstream.cli.main import cli
from cordstream.config import parse_config
from tests.support.data import ROOT
from tools.reference import FOLDER, PAGES

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("name", PAGES)
def test_a_reference_page_is_current(name):
    assert (FOLDER / name).read_text("utf-8") == PAGES[name](), "run python -m tools.reference"


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere_and_configs_parse(page, monkeypatch, tmp_path):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        parse_config(re.sub(r'_file = "(.*?)"', r' = "\1"', block))


def test_every_command_that_a_page_or_a_message_names_exists():
    sources = [*MANUAL, *ROOT.glob("cordstream/**/*.py"), *ROOT.glob("deploy/prometheus/*.yml")]
    named = {
        found
        for path in sources
        for found in re.findall(r"`cordstream ([^`|>\n\"]+)", path.read_text("utf-8"))
    }
    assert len(named) > 20
    for line in named:
        command, words = cli, line.split()
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word for word in words if word.startswith("--")} <= flags, line
