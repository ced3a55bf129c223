"""The figures on the page are those of the API and of an export, and stay so."""

import json
import signal
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import press, region
from tests.support.daemons import Daemon, profiles, schema_section, until
from tests.support.dashboards import clipped_labels, photograph, sell, visit
from tests.support.data import planted
from tests.support.kafka import Topics
from tests.support.proxies import behind_nginx

pytestmark = pytest.mark.xdist_group("figures")
USERS = [f"u{n}" for n in range(3000)]


def start_replica(stack, folder, address):
    sections = {"schema": schema_section(10), "kafka": Topics(address).section}
    workers = [stack.enter_context(Daemon(folder / name, **sections)).start() for name in "ab"]
    until(lambda: all(worker.client.status()["homes"] for worker in workers))
    return [*workers, stack.enter_context(Daemon(folder / "replica", "serve", **sections)).start()]


@pytest.fixture(scope="module", params=["alone", pytest.param("replica", marks=pytest.mark.long)])
def site(request, tmp_path_factory):
    """One daemon, or a replica of two workers, behind nginx. Tests leave its model unpinned."""
    folder = tmp_path_factory.mktemp("figures")
    with ExitStack() as stack:
        if request.param == "alone":
            nodes = [stack.enter_context(Daemon(folder, schema=schema_section(10))).start()]
        else:
            nodes = start_replica(stack, folder, request.getfixturevalue("kafka_address"))
        site = nodes[-1]
        site.settle = lambda: [node.settled() for node in 2 * nodes]
        site.client.send(profiles(planted(len(USERS), 10, 5)[0]))
        site.settle()
        site.client.refine()
        site.settle()
        sell(site.client, USERS)
        site.settle()
        site.public_url = stack.enter_context(behind_nginx(folder, site.url))
        yield site


@pytest.fixture
def page(open_page, site):
    page = open_page(site.public_url, ignore_https_errors=True)
    expect(page.locator("h1")).to_contain_text("users in")
    return page


def first_segments(site):
    site.settle()
    return [one and one["segments"][0]["id"] for one in site.client.lookup_many(USERS)]


def moved(before, after):
    return sum(a != b for a, b in zip(before, after, strict=True))


def apply_cells(site, count):
    cells = site.request("GET", "/v1/map").json()["markers"].values()
    site.request("POST", "/v1/map/apply", json={"cells": [*cells][:count]})


def unpin(site):
    site.request("DELETE", "/v1/pin")
    site.client.refine()
    site.settle()


def test_sizes_are_those_of_an_export(page, site):
    rows = [*map(json.loads, site.run("export").stdout.splitlines())]
    sizes = sorted(Counter(row["segments"][0]["id"] for row in rows).items())
    expect(page.locator(".segment .users")).to_have_text([f"{users:,}" for _, users in sizes])
    visit(page, "Audiences")
    members = sum("first" in row["audiences"] for row in rows)
    expect(page.locator(".audiences .users")).to_have_text([f"{members:,}"])


def test_an_audience_is_built_from_a_rule_saved_copied_and_deleted(page, site):
    visit(page, "Audiences")
    page.get_by_label("Add a topic").select_option("t3")
    page.get_by_label("Add more").select_option("In the core of their segment")
    expect(page.get_by_label("Rule")).to_have_value(rule := "t3 >= medium and core")
    estimate, reach = site.client.estimate(rule), region(page, "Reach")
    expect(reach.locator("dd").first).to_have_text(f"{estimate['users']:,}")
    expect(reach.locator("table").first.locator("td:nth-child(3)")).to_have_text(
        [f"{one['users']:,}" for one in estimate["segments"]]
    )
    page.get_by_label("Rule").fill("t3 >= mediun")
    expect(reach.get_by_role("alert")).to_contain_text("medium")
    page.get_by_label("Rule").fill(rule)
    page.get_by_label("Id", exact=True).fill("first")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("is taken")
    page.get_by_label("Id", exact=True).fill("keen")
    press(page, "Save")
    saved = page.get_by_role("listitem", name="keen")
    expect(saved.locator(".users")).to_have_text(f"{estimate['users']:,}")
    page.evaluate("() => { navigator.clipboard.writeText = (text) => { window.copied = text; }; }")
    for name in ("Copy", "Delete", "Delete for good"):
        press(saved, name)
    expect(saved).to_have_count(0)
    assert page.evaluate("() => window.copied") == "cs_aud=keen"
    assert page.evaluate("() => document.activeElement.tagName") == "BUTTON"


def test_a_lookalike_s_reach_is_chosen_on_its_lift_curve(page, site, tmp_path):
    seeds = [one["user"] for one in site.client.audience_members("first")][:200]
    (tmp_path / "seeds.txt").write_text("\r\n".join(["user", *seeds, ""]), "utf-16")
    visit(page, "Audiences")
    press(page, "Lookalike")
    page.get_by_label("Seeds").set_input_files(tmp_path / "seeds.txt")
    expect(region(page, "Reach")).to_contain_text("200 of 201")
    page.get_by_role("button", name="Reach 20%").click()
    estimate = site.client.estimate(seeds=seeds, reach=0.2)
    expect(region(page, "Reach").locator("dd").first).to_contain_text(f"{estimate['users']:,}")
    assert page.locator(".lifts button").count() == len(estimate["lookalike"]["lifts"])
    photograph(page, "lookalike")
    page.set_viewport_size({"width": 360, "height": 700})
    assert clipped_labels(page) == []


def test_lift_is_listed_and_drawn_on_the_map(page, site):
    visit(page, "Campaigns")
    segments = site.client.campaign("boots")["segments"]
    lifts = region(page, "Lift by segment").locator(".lift")
    expect(lifts).to_have_text([f"{one['lift']:.1f}\u00d7" for one in segments])
    expect(lifts.first).to_contain_class("good")
    page.get_by_role("link", name="Show on the map").click()
    cell = site.request("GET", "/v1/map").json()["markers"][str(segments[0]["id"])]
    expect(page.locator(".cell").nth(cell)).to_contain_text(f"lift {segments[0]['lift']:.1f}")
    photograph(page, "lift")


def test_a_comparison_and_a_user_follow_the_model_and_a_lost_answer_is_no_failure(page, site):
    version, before = site.client.status()["model"], first_segments(site)
    apply_cells(site, 4)
    visit(page, "Models")
    page.set_viewport_size({"width": 360, "height": 300})
    press(page, f"Compare model {version}")
    expect(page.get_by_role("button", name="Roll back")).to_be_focused()
    expect(page.get_by_role("button", name="Roll back")).to_be_in_viewport()
    apply_cells(site, 1)
    figures = page.locator(".comparison dd")
    expect(figures.first).to_contain_text(f"{moved(before, first_segments(site)):,} (")
    in_use, other = figures.last.inner_text().split(" → ")
    assert float(other) < float(in_use) == pytest.approx(site.client.segments()["cost"], abs=0.002)

    page.route("**/pin", lambda route: (route.fetch(), route.abort()))
    press(page, "Roll back")
    expect(page.get_by_role("status")).to_contain_text(f"Model {version} is back in use")
    press(page, "Refine now")
    expect(page.get_by_role("status")).to_contain_text("The pin held the refinement back")
    expect(region(page, "Kept models")).to_contain_text("next refinement is due in 59 min")
    visit(page, "User")
    page.get_by_label("User id").fill("u0")
    press(page, "Look up")
    expect(region(page, "u0")).to_contain_text(f"model {version + 3}")
    unpin(site)
    expect(region(page, "u0")).to_contain_text(f"model {site.client.status()['model']}")
    site.client.erase("u0")
    expect(page.locator(".answer")).to_contain_text("no such user")
    assert page.locator(".profile .set").count() == 0


def test_apply_publishes_what_was_previewed_though_the_map_is_redrawn(page, site):
    drawn = site.request("GET", "/v1/map").json()
    press(page, "Pick centroids")
    for cell in [*drawn["markers"].values()][:2]:
        page.locator(".cell").nth(cell).click()
    fills = page.locator(".cell").evaluate_all("all => all.map(e => e.style.fill)")

    def redraw(start):
        edition = site.request("GET", "/v1/map").json()["edition"]
        site.client.send(profiles(planted(len(USERS), 10, 5)[0][:300], start=start))
        site.settle()
        site.client.refine()
        until(lambda: site.request("GET", "/v1/map").json()["edition"] != edition)
        expect(page.locator("h1")).to_contain_text(f"{site.settled()['users']:,} users")

    redraw(10_000)
    press(page, "Preview")
    shown = page.locator(".comparison tr:not(:has(.bad)) .named")
    expect(shown).to_have_count(3)
    previewed = shown.all_text_contents()
    redraw(20_000)
    assert page.locator(".cell").evaluate_all("all => all.map(e => e.style.fill)") == fills
    press(page, "Apply")
    expect(page.locator(".segment .named")).to_have_text(previewed)
    stale = site.request("POST", "/v1/map/preview", json={"cells": [0, 143]}).json()["preview"]
    unpin(site)
    refusal = site.request("POST", "/v1/map/apply", json={"cells": [0, 143], "preview": stale})
    assert (refusal.status, "preview again" in refusal.json()["detail"]) == (409, True)


def test_health_counts_refused_requests_and_groups_rejects(page, site):
    bodies = {
        "application/json": b'[{"user": ',
        "text/csv": b"a,b",
        "application/x-ndjson": b"{}\n" * 50_001,
    }
    for kind, body in bodies.items():
        answer = site.request("POST", "/v1/profiles", body=body, headers={"content-type": kind})
        assert answer.status in (400, 413, 415)
    visit(page, "Health")
    site.request("POST", "/v1/profiles", json=[{"user": "x", "levels": {"nope": 1}}] * 5000)
    rejects = region(page, "Recent rejects")
    expect(rejects.locator("td:last-child")).to_have_text(["5,000", "1", "1", "1"])
    expect(rejects.locator(".reading")).to_have_text("5,003 in all")
    assert site.metric('records_total{outcome="rejected"}') == 5003
    assert "a whole request to /v1/profiles" in site.log

    def samples():
        return site.request("GET", "/v1/health").json()["samples"]

    busiest = until(lambda: [one for one in samples() if one["rejected_per_second"] > 1000])[0]
    assert busiest["records_per_second"] < 1000


def test_a_frozen_daemon_is_offline_even_during_an_action(page, site):
    site.request("POST", f"/v1/models/{site.client.status()['model']}/pin")
    expect(page.locator(".banner")).to_contain_text("pinned")
    frozen = [main := psutil.Process(site.process.pid), *main.children(recursive=True)]
    try:
        [process.send_signal(signal.SIGSTOP) for process in frozen]
        press(page, "Unpin")
        expect(page.locator(".connection")).to_have_text("Offline")
    finally:
        [process.send_signal(signal.SIGCONT) for process in frozen]
    expect(page.get_by_role("status")).to_contain_text("Refinement decides the segments again")
