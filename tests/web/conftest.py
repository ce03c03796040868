"""One browser for all the tests of the pages, and a fresh page for each."""

import contextlib

import pytest
from web_support import Driver, Page

from support import tool


@pytest.fixture(scope="session")
def _driver():
    tool("chromium")
    with contextlib.closing(Driver()) as driver:
        yield driver


@pytest.fixture
def page(_driver, sonde):
    """The test fails if it leaves any console error behind. It takes `sonde` so as to close before
    the servers do, since a live page goes on asking."""
    _driver.run(["begin", [{"reducedMotion": "reduce"}]])
    opened = Page(_driver)
    yield opened
    problems = opened.take_problems()
    _driver.run(["end", []])
    assert problems == []
