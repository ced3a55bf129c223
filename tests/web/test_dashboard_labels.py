"""Real names fit, on every view."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import SCHEMES, press, region
from tests.support.daemons import Daemon, cordstream, profiles
from tests.support.dashboards import VIEWS, clipped_labels, photograph, sell, visit
from tests.support.data import LEVELS, msnbc, planted, public_file

PATHS = [f"/news/world/europe/united-kingdom/politics/topic-{n}" for n in range(200)]
MSNBC = "frontpage news tech local opinion on-air misc weather msn-news health living business"
MSNBC += " msn-sports sports summary bbs travel"
SCREENS = {"phone": (360, 700), "desktop": (1280, 900)}


def survey(daemon):
    daemon.config.write_text(cordstream("init", path := public_file("flying-etiquette.csv")).stdout)
    cordstream("fit", path, "--state", daemon.state, "--segments", 8, cwd=daemon.folder)
    client = daemon.start("--listen", f"127.0.0.1:{daemon.port}").client
    segments = client.segments()["segments"]
    return [one["user"] for segment in segments for one in client.members(segment["id"])]


def filled(daemon, topics, levels, **model):
    daemon.configure(schema={"levels": LEVELS, "topics": topics}, model=model)
    daemon.start().client.send(profiles(levels))
    daemon.client.refine()
    return [f"u{n}" for n in range(len(levels))]


SOURCES = {
    "survey": survey,
    "paths": lambda daemon: filled(
        daemon, PATHS, planted(4000, 200, 60)[0], segments=60, min_segment_users=10
    ),
    "msnbc": lambda daemon: filled(daemon, MSNBC.split(), msnbc()[:30_000]),
}


@pytest.mark.parametrize(
    "source", ["survey", "paths", pytest.param("msnbc", marks=pytest.mark.long)]
)
def test_no_label_is_clipped(open_page, tmp_path, source):
    with Daemon(tmp_path) as daemon:
        sell(daemon.client, (users := SOURCES[source](daemon)))
        daemon.settled()
        daemon.request("POST", "/v1/profiles", json=[{"user": "x", "levels": {PATHS[0] * 2: 1}}])
        page = open_page(daemon.url)
        visit(page, "Audiences")
        press(page, "Edit")
        expect(region(page, "Reach").locator("table").first).to_be_visible()
        visit(page, "User")
        page.get_by_label("User id").fill(users[0])
        press(page, "Look up")
        expect(page.get_by_role("heading", name="Why")).to_be_visible()
        for view in VIEWS:
            visit(page, view)
            for screen, (width, height) in SCREENS.items():
                page.set_viewport_size({"width": width, "height": height})
                for scheme in SCHEMES:
                    page.emulate_media(color_scheme=scheme)
                    assert clipped_labels(page) == [], (view, screen)
                    red = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
                    assert (int(re.search(r"\d+", red)[0]) < 128) == (scheme == "dark")
                    photograph(page, f"{source}-{view}-{screen}-{scheme}")

        visit(page, "Segments")
        ids = [str(segment["id"]) for segment in daemon.client.segments()["segments"]]
        expect(page.locator(".marker")).to_have_text(ids)
        places = page.locator(".marker").evaluate_all(
            "all => all.map(e => e.getAttribute('transform'))"
        )
        assert len(set(places)) == len(ids)
        page.locator(".segment").last.click()
        expect(page.locator(".marker.chosen")).to_have_text(ids[-1])
        cut = "overflow: hidden; white-space: nowrap; width: 1em"
        page.locator(".segment bdi").first.evaluate(f"e => e.style.cssText = '{cut}'")
        assert len(clipped_labels(page)) == 1  # so the check can fail
