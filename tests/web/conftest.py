"""The real `lowtide web`, and one Chromium for all the tests that need it."""

import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from lowtide.web.phrasebook import PagePhrasebook

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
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


@contextmanager
def _new_page(browser, **options):
    """A script error, or anything that the content security policy had to block, fails the test."""
    faults = []
    with browser.new_context(reduced_motion="reduce", **options) as context:
        context.on("weberror", lambda error: faults.append(error.error.message))
        context.on("console", lambda said: "Security" in said.text and faults.append(said.text))
        yield context.new_page()
    assert not faults


@pytest.fixture
def page(browser):
    with _new_page(browser) as made:
        yield made


class Tab:
    """A page in either language. Its controls are found by the keys of their phrases."""

    def __init__(self, page, language="en"):
        self.page, self.say = page, PagePhrasebook(language)
        self.box, self.transcript = page.locator("#composer textarea"), page.locator("#transcript")

    def __call__(self, selector, **options):
        return self.page.locator(selector, **options)

    def either(self, english, chinese):
        return english if self.say.language == "en" else chinese

    def button(self, key, within=None, **values):
        name = self.say(key, **values)
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def type(self, text, key="Enter"):
        self.page.wait_for_load_state()
        self.box.fill(text)
        self.box.press(key)

    def begin(self, url, prompt):
        self.page.goto(url)
        self.type(prompt)
        self.page.wait_for_url("**/chat/*")

    def send(self, text, key="Enter"):
        self.type(text, key)
        expect(self.box).to_have_value("")

    def idle(self, text):
        expect(self.transcript).to_contain_text(text)
        expect(self("#stop")).to_be_hidden()


@pytest.fixture(params=os.environ.get("LOWTIDE_TEST_LANGUAGES", "zh").split())
def tab(browser, request):
    """In Chinese, where most can go wrong. LOWTIDE_TEST_LANGUAGES="en zh" runs both."""
    with _new_page(browser, locale=request.param) as made:
        yield Tab(made, request.param)


@pytest.fixture
def thorough():
    """For a browser test that the default run has no time for."""
    if "LOWTIDE_TEST_LANGUAGES" not in os.environ:
        pytest.skip('set LOWTIDE_TEST_LANGUAGES="en zh"')
