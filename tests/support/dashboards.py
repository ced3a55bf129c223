"""Filling a daemon for the dashboard, and checks that hold on every view."""

import os
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

VIEWS = {
    "Segments": ".distributions",
    "Audiences": ".audiences",
    "Campaigns": ".interval",
    "Models": ".lineage",
    "User": ".profile",
    "Health": ".trends",
}
# Text that is cut off by an element around it, runs out of its card, or needs sideways scrolling.
_CLIPPED = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode, range = document.createRange();
    range.selectNode(text);
    const box = range.getBoundingClientRect();
    if (!box.width || text.parentElement.closest("svg, select")) continue;
    for (let around = text.parentElement; around; around = around.parentElement) {
      const bounds = getComputedStyle(around).overflowX !== "visible"
        || around.matches(".card, td, th, button, html");
      const room = around.getBoundingClientRect();
      if (bounds && (box.right > room.right + 1 || box.left < room.left - 1)) found.push(text.data);
    }
  }
  return [...new Set(found)];
}"""


def clipped_labels(page):
    return page.evaluate(_CLIPPED)


def visit(page, view):
    page.get_by_role("link", name=view, exact=True).click()
    expect(page.locator(VIEWS[view]).first).to_be_visible()


def photograph(page, name):
    """Keep a picture to look at, if CORDSTREAM_SCREENSHOTS names a folder."""
    if folder := os.environ.get("CORDSTREAM_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def sell(client, users):
    """Define the audience `first`, and run a campaign that the first segment responds to."""
    segment = client.segments()["segments"][0]["id"]
    client.put_audience("first", f"top({segment})", name="The first segment's own readers")
    users = users * (10_000 // len(users) + 1)
    keen = [one["segments"][0]["id"] == segment for one in client.lookup_many(users)]
    clicked = np.random.default_rng(0).random(len(users)) < np.where(keen, 0.3, 0.05)
    shown = [{"user": user, "campaign": "boots", "kind": "impression"} for user in users]
    client.send_outcomes(shown + [shown[n] | {"kind": "click"} for n in np.flatnonzero(clicked)])
