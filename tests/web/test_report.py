"""`cordstream fit --report`, opened from disk in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, region
from tests.support.daemons import cordstream, profiles, toml
from tests.support.data import LEVELS, planted

pytestmark = pytest.mark.xdist_group("report")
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


def test_a_bad_path_is_refused_before_anything_is_stored(fitted):
    folder, before = fitted[0], (fitted[0] / "users.jsonl").read_bytes()
    for path, why in (("users.jsonl", "left as it is"), ("absent/out.html", "not a folder")):
        options = "--state", "other", "--report", path
        assert why in cordstream("fit", "users.jsonl", *options, cwd=folder, check=2).stderr
    assert ((folder / "users.jsonl").read_bytes(), (folder / "other").exists()) == (before, False)


def test_a_report_of_any_state_describes_nobody_in_a_group_of_under_ten(tmp_path):
    rows = [f"u{n},{n % 2},{1 - n % 2},0" for n in range(40)] + ["odd,0,0,4"]
    (tmp_path / "few.csv").write_text("\n".join(["user,a,b,rare", *rows]))
    cordstream("fit", "few.csv", "--segments", 3, "--state", "state", cwd=tmp_path)
    cordstream("report", "out.html", "--state", "state", cwd=tmp_path)
    text = (tmp_path / "out.html").read_text().partition('id="report">')[2].partition("</")[0]
    found = json.loads(text)
    assert sorted(one["users"] for one in found["segments"]["segments"]) == [1, 20, 20]
    shares = [
        found["segments"]["audience"],
        *(one["levels"] for one in found["segments"]["segments"]),
    ]
    assert {one["rare"][-1] for one in shares if one} == {0}
    assert "rare 4" not in text
    assert min(cell["pool_users"] for cell in found["map"]["cells"]) >= 10
    assert {cell["levels"]["rare"] for cell in found["map"]["cells"]} == {0}
