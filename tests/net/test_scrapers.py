"""Stand-ins for Alloy's and Parca's default scrapes, with shorter intervals. Debian packages
neither."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Profile, assert_near, count_tolerance
from support.profile import check_for_stores
from support.shop import Shop

TARGETS = ["profile?seconds=1", "allocs", "mutex", "block", "goroutine"]


@pytest.fixture(scope="module")
def shop(module_sonde):
    return Shop(module_sonde, "--http", ":0", "--heap-rate", "4K", arguments=["fork"])


def scrape(shop):
    """Fetches all targets at once, and holds each to what both scrapers demand."""

    def fetch(target):
        reply = shop.ask(f"/debug/pprof/{target}", headers={"Accept-Encoding": "gzip"})
        assert (reply.status, reply.headers["Content-Type"]) == (200, "application/octet-stream")
        check_for_stores(reply.body)
        return target.split("?")[0], Profile(reply.body)

    with ThreadPoolExecutor(len(TARGETS)) as pool:
        return dict(pool.map(fetch, TARGETS))


def by_addresses(profile, kind):
    """Alloy's key for a sample, with the leaf's name beside it."""
    totals = Counter()
    for sample in profile.samples:
        addresses = tuple(frame.address for frame in sample.frames)
        totals[sample.stack[0], addresses, frozenset(sample.labels.items())] += sample.values[kind]
    return totals


def test_alloy_can_subtract_successive_scrapes(shop):
    shop.do("keep 8")
    shop.do("contend 20")
    first = scrape(shop)
    shop.do("keep 16")
    second = scrape(shop)
    for name, kind in [("allocs", "alloc_space"), ("mutex", "delay"), ("block", "delay")]:
        earlier, later = by_addresses(first[name], kind), by_addresses(second[name], kind)
        assert all(later[key] >= value for key, value in earlier.items()), name
        assert all(addresses[0] != 0 for _, addresses, _ in later), name
    grown = by_addresses(second["allocs"], "alloc_space")
    grown.subtract(by_addresses(first["allocs"], "alloc_space"))
    kept = sum(value for key, value in grown.items() if key[0] == "keep_orders")
    assert_near(kept, 16 << 20, count_tolerance(256))


def test_parca_sees_a_delta_only_in_cpu_and_locks_nobody_out(shop):
    with ThreadPoolExecutor() as pool:
        engineer = pool.submit(shop.profile, "profile?seconds=2")
        scraped = scrape(shop)
        assert engineer.result().total() > 0
    assert {name for name, profile in scraped.items() if profile.duration_ns} == {"profile"}
    assert scraped["profile"].period_type == ("cpu", "nanoseconds")
    assert scraped["allocs"].period_type == ("space", "bytes")
    assert scraped["mutex"].period_type == scraped["block"].period_type == ("contentions", "count")
    assert scraped["goroutine"].period_type == ("goroutine", "count")
