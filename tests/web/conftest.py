"""The real `lowtide web`, and one Chromium for each module that needs it."""

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(chromium):
    """Not for the whole run: Playwright keeps an event loop going, which async tests refuse."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def serve(lowtide):
    """Starts the server, and returns the URL that it printed."""

    def start(*arguments, **options):
        start.process = lowtide.start("web", "--no-open", *arguments, **options)
        url = start.process.stdout.readline().strip()
        assert url, start.process.stderr.read()
        return url

    return start


@pytest.fixture
def page(browser):
    """A script error, or anything that the content security policy had to block, fails the test."""
    faults = []
    with browser.new_context() as context:
        context.on("weberror", lambda error: faults.append(error.error.message))
        context.on("console", lambda said: "Security" in said.text and faults.append(said.text))
        yield context.new_page()
    assert not faults
