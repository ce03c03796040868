"""One browser for all the tests of the pages, and a fresh page for each."""

import contextlib

import pytest
from web_support import Driver, Page


@pytest.fixture(scope="session")
def _driver():
    with contextlib.closing(Driver("chromium")) as driver:
        yield driver


def checked_page(driver, options):
    driver.run(["begin", [options]])
    opened = Page(driver)
    yield opened
    problems = opened.take_problems()
    driver.run(["end", []])
    assert problems == []


@pytest.fixture
def page(_driver, sonde):
    """The test fails if it leaves any console error behind. It takes `sonde` so as to close before
    the servers do, since a live page goes on asking."""
    yield from checked_page(_driver, {"reducedMotion": "reduce"})


@pytest.fixture
def firefox_page(sonde):
    with contextlib.closing(Driver("firefox-esr")) as driver:
        yield from checked_page(driver, {})
