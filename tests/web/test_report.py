"""`cordstream fit --report`, opened from disk in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from cordstream.schema.errors import InputError
from cordstream.store import Reader
from cordstream.web.report import write_report
from tests.support.browser import press, region
from tests.support.daemons import cordstream, profiles, toml
from tests.support.data import LEVELS, planted

TOPICS = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "\\1 \\g<0> 日本語",
    {"name": "stars", "levels": [1, 2, 3, 4, 5]},
    {"name": "device", "levels": ["tv", "phone", "tablet", "laptop", "watch"], "ordered": False},
]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "cordstream.toml").write_text(toml({"schema": {"levels": LEVELS, "topics": TOPICS}}))
    levels = planted(2000, len(TOPICS), 3)[0]
    levels[:, 3] += 1
    lines = map(json.dumps, profiles(levels, prefix="private-id-"))
    (folder / "users.jsonl").write_text("\n".join(lines))
    options = "--segments", 3, "--state", "state", "--report", "out.html", "--json"
    return folder, json.loads(cordstream("fit", "users.jsonl", *options, cwd=folder).stdout)


def test_the_report_shows_the_fit_and_offers_no_changes(open_page, fitted):
    folder, result = fitted
    page = open_page((folder / "out.html").as_uri())
    expect(page.locator("h1")).to_have_text("2,000 users in 3 segments")
    expect(page.locator(".segment bdi")).to_have_text([s["name"] for s in result["segments"]])
    press(page, "Topic")
    expect(page.locator("option")).to_have_text([*TOPICS[:3], "stars", "device"])
    page.get_by_label("Topic to show").select_option("device")
    expect(region(page, "Similarity map").locator(".legend")).to_contain_text("tablet")
    page.locator(".cell").first.click()
    expect(region(page, "Cell")).to_be_visible()
    assert page.locator("button:not(.segment, .switch button)").count() == 0
    page.get_by_role("link", name="Models").click()
    expect(region(page, "Lineage").locator("li")).to_have_count(3)
    assert page.locator("button").count() == 0
    assert page.evaluate("() => performance.getEntriesByType('resource').length") == 0


def test_the_report_names_no_user(fitted):
    assert "private-id-" not in (fitted[0] / "out.html").read_text()


def test_the_policy_runs_no_script_but_the_reports_own(browser, fitted, tmp_path):
    altered = tmp_path / "altered.html"
    script = "<script>document.title = 'ran'</script></body>"
    altered.write_text((fitted[0] / "out.html").read_text().replace("</body>", script))
    page = browser.new_page()
    page.goto(altered.as_uri())
    expect(page.locator("h1")).to_be_visible()
    assert page.title() == "cordstream"


def test_an_unwritable_path_is_the_users_mistake(fitted, tmp_path):
    with Reader(fitted[0] / "state") as state, pytest.raises(InputError, match="cannot write"):
        write_report(state, tmp_path / "absent" / "out.html")
