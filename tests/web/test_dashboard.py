"""The dashboard's flows, in Chromium against real daemons."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, region
from tests.support.daemons import Daemon, profiles, schema_section
from tests.support.data import LEVELS, planted

pytestmark = pytest.mark.xdist_group("dashboard")
USERS, GROUPS = 6000, 4
MARKUP = '<img src=x onerror="alert(1)">'


def get(daemon, path):
    return daemon.request("GET", f"/v1/{path}").json()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """It has 100 topics. Tests may change its model, but leave it unpinned."""
    with Daemon(tmp_path_factory.mktemp("dashboard"), schema=schema_section(100)) as daemon:
        daemon.start().request(
            "POST", "/v1/profiles", json=profiles(planted(USERS, 100, GROUPS)[0])
        )
        daemon.request("POST", "/v1/refine")
        daemon.settled()
        yield daemon


@pytest.fixture
def page(open_page, daemon):
    page = open_page(daemon.url)
    expect(page.locator("h1")).to_contain_text("6,000 users in")
    return page


def fullest_cells(daemon):
    """One for each segment."""
    cells = sorted(get(daemon, "map")["cells"], key=lambda cell: cell["users"])
    return list({cell["segment"]: cell for cell in cells}.values())


def test_segments_are_listed_and_shown_in_detail(page, daemon):
    segments = get(daemon, "segments")["segments"]
    expect(page.locator(".segment .users")).to_have_text([f"{s['users']:,}" for s in segments])
    page.locator(".segment").last.click()
    detail = region(page, "Chosen segment")
    expect(detail.locator("h2")).to_contain_text(segments[-1]["name"])
    expect(detail.locator("dd").last).to_have_text(f"≈ {segments[-1]['core_share']:.0%}")
    press(page, "Show all 100 topics")
    expect(detail.locator(".distributions li")).to_have_count(100)
    top = segments[-1]["levels"]["t7"][-1]
    bar = detail.locator("li", has=page.get_by_text("t7", exact=True)).locator(".stack").first
    expect(bar).to_have_attribute("title", re.compile(f"absolute {top:.0%}$"))


def test_a_cell_shows_its_levels_or_those_of_its_pool(page, daemon):
    cells = get(daemon, "map")["cells"]
    full = max(cells, key=lambda cell: cell["users"])
    page.locator(".cell").nth(full["cell"]).click()
    shown = set(region(page, "Cell").locator("li:not(.rest)").all_inner_texts())
    assert shown == {f"{topic} {level}" for topic, level in full["levels"].items() if level != "no"}
    page.locator(".cell").nth(min(cells, key=lambda cell: cell["users"])["cell"]).click()
    expect(region(page, "Cell")).to_contain_text("in this and similar cells")
    assert min(cell["pool_users"] for cell in cells) >= 50


def test_each_overlay_is_brightest_where_it_should_be(page, daemon):
    def lightness():
        fills = page.locator(".cell").evaluate_all("all => all.map(e => getComputedStyle(e).fill)")
        return [float(m[1]) if (m := re.match(r"oklab\(([\d.]+)", fill)) else 0 for fill in fills]

    cells = get(daemon, "map")["cells"]
    assert lightness()[min(cells, key=lambda c: c["distance"])["cell"]] == max(lightness())
    press(page, "Users")
    assert lightness()[max(cells, key=lambda c: c["users"])["cell"]] == max(lightness())
    press(page, "Topic")
    page.get_by_label("Topic to show").select_option("t42")
    keenest = max(cells, key=lambda c: c["mean_ranks"][42])
    assert lightness()[keenest["cell"]] == max(lightness())
    press(page, "Segments")
    fills = page.locator(".cell").evaluate_all("all => all.map(e => e.style.fill)")
    pairs = {(fill, cell["segment"]) for fill, cell in zip(fills, cells, strict=True)}
    assert len(pairs) == len(set(fills)) == len({cell["segment"] for cell in cells})


def test_the_map_works_by_keyboard(page):
    page.get_by_role("button", name="Pick centroids").press("Enter")
    page.get_by_role("button", name="Lift", exact=True).focus()
    for key in ("Tab", "ArrowLeft", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(region(page, "Cell")).to_contain_text("Row 2, column 3")
    expect(region(page, "1 centroid picked")).to_be_visible()
    page.keyboard.press("Space")
    expect(region(page, "0 centroids picked")).to_be_visible()


def test_picks_are_previewed_discarded_applied_and_rolled_back(page, daemon):
    first, cells = get(daemon, "segments"), [cell["cell"] for cell in fullest_cells(daemon)[:2]]
    moved = daemon.request("POST", "/v1/map/preview", json={"cells": cells}).json()["moved_users"]
    for ending in ("Discard", "Apply"):
        press(page, "Pick centroids")
        for cell in cells:
            page.locator(".cell").nth(cell).click()
        press(page, "Preview")
        expect(page.locator(".comparison dd").first).to_contain_text(f"{moved:,}")
        assert get(daemon, "status")["model"] == first["model"]
        press(page, ending)
    expect(page.locator("h1")).to_have_text("6,000 users in 3 segments")  # with everyone else
    assert get(daemon, "status")["control"] == "picked"

    page.get_by_role("link", name="Models").click()
    expect(region(page, "Lineage")).to_contain_text(re.compile("merged into|retired"))
    press(page, f"Compare model {first['model']}")
    expect(page.locator(".comparison")).to_contain_text(f"3 → {GROUPS}")
    press(page, "Roll back")
    expect(page.locator(".banner")).to_contain_text("pinned")
    ids = [segment["id"] for segment in get(daemon, "segments")["segments"]]
    assert ids == [segment["id"] for segment in first["segments"]]
    press(page, "Unpin")
    expect(page.locator(".banner")).to_have_count(0)
    assert get(daemon, "status")["control"] == "automatic"


def test_a_name_being_typed_survives_a_refresh_and_can_be_undone(page, daemon):
    segment = get(daemon, "segments")["segments"][0]
    page.locator(".segment").first.click()
    press(page, "Rename")
    page.keyboard.type("Sports ")
    with page.expect_response("**/v1/segments"):
        pass
    page.keyboard.insert_text(odd := "fans\u00a0of\u3000a\u200cb 👨\u200d👩\u200d👧")
    page.keyboard.press("Enter")
    expect(page.locator(".segment").first).to_contain_text("Sports fans")
    assert get(daemon, "segments")["segments"][0]["name"] == f"Sports {odd}"
    expect(page.get_by_role("button", name="Rename")).to_be_focused()
    press(page, "Rename")
    page.get_by_label("Segment name").fill("")
    press(page, "Save")
    expect(page.locator(".segment").first).to_contain_text(segment["name"])


def test_a_user_is_looked_up_and_their_profile_is_tried_with_a_change(page, daemon):
    page.get_by_role("link", name="User").click()
    page.get_by_label("User id").fill("nobody")
    press(page, "Look up")
    expect(page.get_by_role("alert")).to_contain_text("no such user")
    page.get_by_label("User id").fill("u7")
    press(page, "Look up")
    user = get(daemon, "users/u7?explain=true")
    memberships, reasons = (region(page, "u7").locator("table").nth(n) for n in (0, 1))
    expect(memberships.locator(".badge")).to_have_text([str(s["id"]) for s in user["segments"]])
    expect(reasons.locator("bdi")).to_have_text([t["topic"] for t in user["explain"]["topics"]])
    page.get_by_label("t0", exact=True).select_option("(unknown)")
    _, *others = user["explain"]["profile"].values()
    expect(page.locator(".profile option:checked")).to_have_text(["(unknown)", *others])
    expect(region(page, "The tried profile")).to_contain_text("t0 unknown")


def test_health_shows_the_pages_that_have_no_topic(open_page, daemon):
    daemon.client.send_events([{"user": "a", "url": "/moved/<b>"}] * 3)
    page = open_page(daemon.url)
    page.get_by_role("link", name="Health").click()
    expect(region(page, "Pages with no topic").locator("tbody tr")).to_have_text(["/moved/<b>3"])
    expect(region(page, "What became of the input").locator("td.number:nth-child(2)")).to_have_text(
        ["6,000", "3"]
    )


def test_a_daemon_with_tokens_from_empty_to_stopped_with_names_as_text(open_page, daemons):
    schema = {"levels": [*LEVELS[:4], "<b>top"], "topics": [MARKUP, "__proto__", "</script>"]}
    daemon = daemons(schema=schema, http={"read_token": "r" * 20, "admin_token": "a" * 20}).start()
    page, admin = open_page(daemon.url), {"authorization": "Bearer " + "a" * 20}
    for prompt, token in (("needs a token", "wrong"), ("cannot read", "r" * 20)):
        expect(page.locator("h2")).to_contain_text(prompt)
        page.get_by_label("Token").fill(token)
        press(page, "Use token")
    expect(page.locator(".placeholder")).to_contain_text("the first model needs 50")

    odd = [{"user": f"{MARKUP}/?#%", "levels": [4, 4, 4]}, {"user": "x", "levels": {"<i>": 1}}]
    daemon.request(
        "POST", "/v1/profiles", json=profiles(planted(900, 3, 3)[0]) + odd, headers=admin
    )
    daemon.request("POST", "/v1/refine", headers=admin)
    expect(page.locator(".distributions")).to_contain_text(MARKUP)
    press(page, "Rename")
    page.get_by_label("Segment name").fill(MARKUP)
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("needs the admin token")
    page.get_by_label("Token").fill("a slip")
    press(page, "Use token")
    expect(page.get_by_role("status")).to_contain_text("not the admin token")
    assert page.evaluate("() => Object.values(sessionStorage)") == ["r" * 20]
    page.get_by_label("Token").fill("a" * 20)
    press(page, "Use token")
    expect(page.get_by_label("Token")).to_have_count(0)
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text(f"is now “{MARKUP}”")
    assert page.locator("img, i:not(.logo i)").count() == 0

    page.get_by_role("link", name="User").click()
    page.get_by_label("User id").fill(odd[0]["user"])
    press(page, "Look up")
    expect(region(page, odd[0]["user"])).to_contain_text("__proto__ <b>top")
    page.get_by_role("link", name="Health").click()
    expect(region(page, "Users").locator(".reading")).to_have_text("901")
    expect(region(page, "Recent rejects").locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="User").click()
    page.get_by_label("__proto__", exact=True).select_option("medium")
    daemon.stop()
    expect(page.get_by_role("alert").first).to_contain_text("out of date")
    locked = open_page(daemon.start().url)
    locked.get_by_label("Token").fill("r" * 20)
    daemon.stop()
    press(locked, "Use token")
    daemon.configure(schema={"topics": ["added", *schema["topics"]]})
    daemon.start()
    expect(locked.locator(".connection")).to_have_text("Live")
    page.get_by_label("added", exact=True).select_option("high")
    expect(region(page, "The tried profile").locator(".chips")).to_contain_text("added high")
    expect(region(page, "The tried profile").locator(".chips")).to_contain_text("__proto__ medium")
    press(page, "Forget token")
    expect(page.locator("main")).to_contain_text("needs a token")
    assert "users" not in page.inner_text("body")
