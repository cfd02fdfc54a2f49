"""A real Chromium for the tests of the demo page."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from sandbox import tools

PATIENCE_MILLISECONDS = 60_000  # generous, since other tests' servers share the machine


@pytest.fixture(scope="module")
def browser():
    chromium = tools.find("chromium")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A fresh tab. An uncaught error in its scripts fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.new_page()
    assert errors == []
