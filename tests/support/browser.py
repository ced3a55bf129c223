"""Headless Chromium for the pages; or Firefox, if CORDSTREAM_TEST_FIREFOX is its program."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program

WAIT_MS = 60_000
FIREFOX = os.environ.get("CORDSTREAM_TEST_FIREFOX")
SCHEMES = ("light",) if FIREFOX else ("light", "dark")  # Playwright cannot switch Firefox's


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        if FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
        else:
            path = program("chromium", "chromium-browser", "google-chrome")
            yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Opens pages. A script's error, a dialog or a breach of the page's policy fails the test."""
    pages, faults = [], []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def open_one(url, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(WAIT_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", on_console)
        page.goto(url)
        return page

    yield open_one
    for page in pages:
        page.close()
    assert not faults, faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
