"""Stand-ins for Alloy's and Parca's default scrapes, with shorter intervals. Debian packages
neither."""

import gzip
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Profile, assert_near, count_tolerance, program
from support.alloy import USER_AGENT, Alloy
from support.profile import check_for_stores
from support.pyroscope import BURST_BYTES, check_profile, series_of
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


def sprawl(sonde, *settings):
    return Shop(sonde, "--http", ":0", *settings, path=program("sprawl"), arguments=["s3cret"])


def as_recorded(shop, name):
    """The collector's own rows, which Sonde's readers get."""
    return Profile(shop.ask(f"/debug/pprof/{name}", headers={"User-Agent": "sonde/1"}).body)


def follow(alloy, orders):
    for order in orders:
        earlier = alloy.rows
        alloy.shop.do(order)
        profile = alloy.scrape()
        assert all(alloy.rows[key] >= value for key, value in earlier.items()), order
    return profile


@pytest.mark.slow
@pytest.mark.parametrize("user_agent", [USER_AGENT, "a proxy"])
@pytest.mark.parametrize(
    ("limit", "orders", "blocks", "has_moved"),
    [
        ("1G", ["children 30"] * 3, 36000, lambda own: None in own.by_label("pid")),
        ("16M", ["stacks 6000"] * 3, 18000, lambda own: "[folded]" in own.functions),
    ],
    ids=["ended processes", "folded stacks"],
)
def test_nothing_counts_twice_when_the_collector_moves_its_rows(
    sonde, user_agent, limit, orders, blocks, has_moved
):
    shop = sprawl(sonde, "--heap-rate", 1, "--memory-limit", limit)
    shop.do("stacks 1")
    alloy = Alloy(shop, "allocs", "alloc_space", user_agent)
    follow(alloy, [*orders, "stacks 0"])
    assert alloy.stored == blocks * 1000
    assert has_moved(as_recorded(shop, "allocs"))


def test_fractions_of_sampled_blocks_are_not_lost_between_scrapes(sonde):
    """A sample stands for 1.58 blocks, which each scrape must not cut to 1."""
    shop = sprawl(sonde, "--heap-rate", 1000)
    alloy = Alloy(shop, "allocs", "alloc_objects", "a proxy")
    last = follow(alloy, ["same 1"] * 30)
    assert last.total("alloc_objects") == as_recorded(shop, "allocs").total("alloc_objects") > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "order", "count"),
    [
        ("allocs", "alloc_objects", "stacks", 22000),
        ("allocs", "alloc_objects", "deep", 22000),
        ("allocs", "alloc_objects", "tenants", 600),
        ("block", "contentions", "locks", 6000),
    ],
)
def test_what_alloy_gets_is_within_pyroscopes_limits(sonde, name, kind, order, count):
    shop = sprawl(sonde, "--heap-rate", 1, "--block-rate", "1ns")
    alloy = Alloy(shop, name, kind)
    profile = follow(alloy, [f"{order} {count // 2}"] * 2)
    check_profile(profile, {})
    assert len(series_of(profile)) < 300
    raw = gzip.decompress(alloy.raw)
    assert len(raw) < BURST_BYTES and b"s3cret" not in raw
    own, labels = as_recorded(shop, name), {"reason": "mutex"} if name == "block" else {}
    assert profile.total(kind, **labels) == own.total(kind, **labels) >= count


def test_other_profiles_for_pyroscope_lose_the_command_line_too(sonde):
    shop = sprawl(sonde)
    for target in ["profile?seconds=1&", "goroutine?"]:
        assert b"s3cret" not in gzip.decompress(shop.ask(f"/debug/pprof/{target}pyroscope=1").body)
    assert b"s3cret" in gzip.decompress(shop.ask("/debug/pprof/allocs").body)
