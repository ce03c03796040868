"""Blocks that are lost or kept in known numbers."""

import re

import pytest
from leak_checks import (
    EXACT,
    PLANTED,
    by_site,
    fetch,
    library,
    owner,
    planted,
    start_bare,
    start_recorded,
)

from support import program, run, tool

MAPPED_SIZE = 40 << 20


def small(rows):
    """A number can point into a large block by chance."""
    return [row for row in rows if row["bytes"] < MAPPED_SIZE]


def lost_by_site(report):
    """With what chance words have left undecided, which must be little."""
    doubted = [path for reason in report["undecided"]["reasons"] for path in reason["paths"]]
    assert sum(path["objects"] for path in doubted) < 0.5 * report["lost"]["objects"]
    return by_site(small(report["lost"]["sites"] + doubted))


def assert_exact(report, scale):
    assert lost_by_site(report) == planted(scale)
    assert (owner(report, "cache")["objects"], owner(report, "cache")["bytes"]) == (
        40 * scale + 1,
        20 * scale * (8 + 40 + 1000),
    )


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_every_block_is_found_in_a_live_process(sonde, allocator):
    waiting = start_recorded(sonde, PLANTED, 10, settings=EXACT, env={"LD_PRELOAD": allocator})
    report = sonde.json("leaks", waiting.source)
    assert_exact(report, 10)
    assert report["paused_ns"] > 0 and report["notes"] == []
    frame = owner(report, "hold_in_frame")
    assert (frame["kind"], frame["thread"], frame["bytes"]) == ("frame", "planted", 5 << 20)
    assert by_site(owner(report, "[thread-local]")["paths"])["main"] == (1, 7000)
    waiting.finish()


@pytest.mark.slow
def test_at_exit_it_agrees_with_valgrind_and_leaksanitizer(sonde):
    report = sonde.json("leaks", sonde.record(PLANTED, 10, settings=(*EXACT, "--leaks")).folder)
    ours = sum(size for _, size in lost_by_site(report).values())
    said = run(tool("valgrind"), "--leak-check=full", PLANTED, 10).stderr.replace(",", "")
    lost = re.findall(r"(?:definitely|indirectly|possibly) lost: (\d+) bytes", said)
    assert sum(map(int, lost)) % MAPPED_SIZE == ours
    said = run(PLANTED, 10, env={"LD_PRELOAD": library("liblsan.so")}, status=None).stderr
    assert int(re.search(r"SUMMARY: \w+: (\d+) byte", said)[1]) % MAPPED_SIZE == ours


def test_the_setting_checks_at_exit_and_the_summary_says_so(sonde):
    recording = sonde.record(PLANTED, 10, settings=(*EXACT, "--leaks"))
    report = sonde.json("leaks", recording.folder)
    assert_exact(report, 10)
    assert report["at_end"] and "hold_in_frame" not in str(report["kept"])
    assert re.search(r"^Lost .* could not be reached", recording.stderr, re.M)
    assert re.search(r"^Kept .*\n(.*\n)? .* cache$", recording.stderr, re.M)
    lost = recording.profile("lost")
    assert lost.cum("lose_list", "objects", verdict="direct") <= 1
    indirect = lost.cum("lose_list", "objects", verdict="indirect")
    assert 0 <= 499 - indirect <= report["undecided"]["objects"]


def test_sampling_leaves_the_counts_exact_and_traces_the_cache(sonde):
    waiting = start_recorded(sonde, PLANTED, 2000)
    lost, kept = fetch(sonde, "lost", waiting.source), fetch(sonde, "kept", waiting.source)
    doubted = kept.total("objects", verdict="undecided")
    assert 0 <= 200_000 - lost.cum("lose_singly", "objects") <= doubted
    assert lost.cum("lose_singly") == 100 * lost.cum("lose_singly", "objects")
    assert kept.total("objects", lambda sample: sample.stack[-1] == "cache") == 80_001
    largest = max(
        (s for s in kept.samples if s.stack[-1] == "cache"), key=lambda s: s.values["space"]
    )
    assert (largest.values["space"], len(largest.stack)) == (40_000_000, 4)
    assert largest.labels["allocated_by"].startswith("make_text (planted.c:")
    assert "paused for" in sonde("top", "--profile", "lost", waiting.source).stdout
    waiting.finish()


@pytest.mark.parametrize("name", ["planted", "planted_static"])
def test_without_an_agent_there_are_sizes_and_owners(sonde, name):
    waiting = start_bare(sonde, program(name), 10)
    report = sonde.json("leaks", waiting.source)
    counts = {site["type"]: site["objects"] for site in report["lost"]["sites"]}
    assert 0 <= 1000 - counts["[104 B]"] <= report["undecided"]["objects"] < 600
    assert owner(report, "cache")["objects"] == 401
    assert owner(report, "hold_in_frame")["objects"] == 1
    assert "no allocating stacks" in report["notes"][0]
    waiting.finish()


def test_a_fork_has_the_stacks_of_what_it_inherited(sonde):
    waiting = start_recorded(sonde, PLANTED, 10, "fork", settings=EXACT)
    report = sonde.json("leaks", waiting.source)
    assert report["processes"] == 1
    assert_exact(report, 10)
    assert sonde.json("leaks", f"pid:{waiting.running.pid}")["processes"] == 2
    waiting.finish()


@pytest.mark.parametrize("allocator", ["libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_an_allocator_that_cannot_be_listed_is_judged_by_its_samples(sonde, allocator):
    waiting = start_recorded(sonde, PLANTED, 100, settings=EXACT, env={"LD_PRELOAD": allocator})
    report = sonde.json("leaks", waiting.source)
    lost = by_site(report["lost"]["sites"])
    assert lost["lose_singly"][0] > 5000 and all(name.startswith("lose_") for name in lost)
    assert owner(report, "cache")["objects"] == 4001
    assert "Only sampled blocks are judged" in " ".join(report["notes"])
    waiting.finish()


def test_a_corrupt_heap_is_named_and_nothing_in_it_is_lost(sonde):
    waiting = start_bare(sonde, PLANTED, 10, "corrupt")
    report = sonde.json("leaks", waiting.source)
    assert "could not be walked" in report["notes"][0]
    assert {site["type"] for site in report["lost"]["sites"]} <= {"[2.93 KiB]", "[40.0 MiB]"}


def test_classes_name_the_steps_of_a_path(sonde):
    waiting = start_bare(sonde, program("classes"))
    text = " ".join(sonde("leaks", waiting.source).stdout.split())
    assert re.match(r"The program was paused for [\d.]+ .?s\. Lost: ", text)
    assert "blocks of shop::Order" in text
    assert "global shop::sessions (6000 blocks)" in text
    assert "shop::sessions > [56 B] > shop::Session > [2-4 KiB]" in text
    waiting.finish()


def test_no_way_of_keeping_a_pointer_makes_its_block_lost(sonde):
    waiting = start_recorded(sonde, program("hidden_pointers"), settings=EXACT)
    report = sonde.json("leaks", waiting.source)
    assert by_site(report["lost"]["sites"]) == {"lose": (1, 2000)}
    kept = by_site(path for each in report["kept"]["owners"] for path in each["paths"])
    doubted = by_site(path for each in report["undecided"]["reasons"] for path in each["paths"])
    assert len([name for name in kept if name.startswith("in_")]) == 16
    assert len(doubted) == 8 and all(name.startswith("as_") for name in doubted)
    assert list(by_site(owner(report, "[epoll]")["paths"])) == ["in_epoll"]
    waiting.finish()


def test_the_end_of_the_agents_area_keeps_no_block(sonde):
    waiting = start_bare(sonde, program("beside_agent"))
    report = sonde.json("leaks", waiting.source)
    assert report["lost"]["bytes"] + report["undecided"]["bytes"] >= 4 << 20
    waiting.finish()
