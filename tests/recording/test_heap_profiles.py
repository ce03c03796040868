"""The four heap profiles against amounts that the programs are known to allocate."""

import math
import re
import subprocess

import pytest

from support import Profile, assert_near, count_tolerance, program, wait_until
from support.puppet import EXACT, Puppet, fact, wait_for_the_end

MEGABYTE = 1_000_000
TYPES = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
LIBRARIES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc.so.4",
    "mimalloc": "libmimalloc.so.2",
}
ALLOCATORS = ["glibc", *(f"{name}-{way}" for name in LIBRARIES for way in ("linked", "preloaded"))]
SIZES = {
    "by_malloc": 1001,
    "by_calloc": 1002,
    "by_realloc": 1003,
    "by_reallocarray": 1004,
    "by_memalign": 1005,
    "posix_aligned": 1006,
    "by_aligned_alloc": 1024,
    "by_valloc": 1008,
    "by_new": 8,
    "by_new_array": 1010,
    "by_new_nothrow": 1011,
    "by_new_aligned": 256,
}


def record_ledger(sonde, allocator, mode, settings):
    name, _, way = allocator.partition("-")
    ledger = program(f"ledger_{name}" if way == "linked" else "ledger")
    preload = [f"LD_PRELOAD={sonde.agent}:{LIBRARIES[name]}"] if way == "preloaded" else []
    return sonde.record("env", *preload, ledger, mode, settings=["-q", *settings])


def flat_values(profile, function):
    return tuple(profile.flat(function, kind) for kind in TYPES)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_exact_mode_is_right_to_the_byte_and_charges_the_caller(sonde, allocator):
    heap = record_ledger(sonde, allocator, "entry-points", EXACT).profile("heap")
    expected = {name: (2, 2 * size, 1, size) for name, size in SIZES.items()}
    expected["grows_a_block"] = (2, 100100, 1, 100000)
    expected["fails_to_grow_a_block"] = (1, 777, 1, 777)
    expected["allocates_for_another_thread"] = (30000, 30000 * 50, 1, 50)
    assert {name: flat_values(heap, name) for name in expected} == expected
    assert heap.flat("by_malloc", bytes=1001) == 1001


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_sampled_totals_are_within_their_statistical_error(sonde, allocator):
    rate = 32768
    recording = record_ledger(sonde, allocator, "sizes", ["--heap-rate", rate])
    heap = recording.profile("heap")
    for function, size in [("many_tiny", 32), ("some_medium", 4000), ("few_large", 80000)]:
        for kind, total in [("alloc_space", 64 * MEGABYTE), ("inuse_space", 16 * MEGABYTE)]:
            samples = total / size * -math.expm1(-size / rate)
            assert_near(heap.flat(function, kind), total, count_tolerance(samples))
    assert recording.profile("growth").total() == recording.profile("peak").total()
    assert recording.profile("allocs").default_type == "alloc_space"
    assert heap.default_type == "inuse_space"


def test_peak_is_the_heap_at_its_largest_and_growth_is_what_raised_it(sonde):
    recording = record_ledger(sonde, "glibc", "phases", EXACT)
    sources = ("base", "early_spike", "high_spike", "late_spike")

    def megabytes(name):
        return [round(recording.profile(name).flat(source) / MEGABYTE, 1) for source in sources]

    assert megabytes("peak") == [10, 0, 50, 0]
    assert megabytes("growth") == [10, 20, 30, 0]
    assert megabytes("heap") == [10, 0, 0, 5]
    assert recording.profile("growth").total() == recording.profile("peak").total()


def test_drop_frames_charges_a_wrapper_to_its_caller(sonde):
    recording = record_ledger(sonde, "glibc", "entry-points", [*EXACT, "--drop-frames", "shop_.*"])
    for name in ("heap", "allocs"):
        assert recording.profile(name).flat("uses_a_wrapper") == 4321
        assert "shop_alloc" not in recording.profile(name).functions


def test_inherited_blocks_are_counted_once(sonde):
    heap = sonde.record(program("family"), "workers", settings=EXACT).profile("heap")
    assert flat_values(heap, "kept_by_all") == (1, MEGABYTE, 1, MEGABYTE)
    assert flat_values(heap, "freed_by_child") == (1, MEGABYTE, 1, MEGABYTE)
    assert flat_values(heap, "freed_by_parent") == (1, MEGABYTE, 0, 0)


def test_a_daemon_inherits_the_blocks_that_it_still_has(sonde):
    started, folder = sonde.start_recording(
        program("family"), "daemon", settings=EXACT, stdin=subprocess.PIPE
    )
    daemon = int(wait_until(lambda: re.search(r"daemon (\d+)", started.stdout))[1])
    assert started.process.wait(60) == 0

    def live():
        rows = sonde.top("--profile", "heap", f"pid:{daemon}")["by_name"]
        sources = ("kept_by_all", "freed_by_child", "after_the_fork")
        return {name: rows[name]["flat"] for name in sources if name in rows}

    wait_until(lambda: live() == {"kept_by_all": MEGABYTE}, "only the daemon's block to be live")
    started.wait()
    wait_for_the_end(folder)
    heap = Profile(folder / "heap.pb.gz")
    assert heap.flat("kept_by_all", pid=daemon) == heap.flat("in_the_child") == MEGABYTE
    assert heap.flat("freed_by_child") == 0


@pytest.mark.parametrize("story", ["one-at-a-time", "in-turns"])
def test_the_peak_adds_only_what_was_live_together(sonde, story):
    recording = sonde.record(program("family"), story, settings=EXACT)
    assert recording.profile("allocs").total() >= 20 * MEGABYTE
    assert MEGABYTE <= recording.profile("peak").total() < 1.1 * MEGABYTE


def test_an_exec_frees_the_old_heap(sonde):
    heap = sonde.record(program("family"), "exec", settings=EXACT).profile("heap")
    assert flat_values(heap, "kept_by_all") == (1, MEGABYTE, 0, 0)
    assert heap.flat("in_the_child") == MEGABYTE


def test_what_an_ended_process_left_is_not_live_now(sonde):
    puppet = Puppet(sonde, "forks 3", "leak 50", settings=EXACT)
    assert sonde.top("--profile", "heap", f"pid:{puppet.pid}")["by_name"]["leak"]["flat"] == 50


@pytest.mark.slow
def test_the_end_of_a_recording_leaves_out_processes_long_gone(sonde):
    script = '"$0" "leak 1000"; sleep 6; "$0" "leak 50"; true'
    recording = sonde.record("sh", "-c", script, program("puppet"), settings=EXACT)
    assert flat_values(recording.profile("heap"), "leak") == (2, 1050, 1, 50)


def test_a_burst_is_not_dropped(sonde):
    heap = sonde.record(program("puppet"), "small 1000000", settings=EXACT).profile("heap")
    assert flat_values(heap, "churn_small") == (1000000, 100000000, 0, 0)


def test_hundreds_of_processes_at_once_land_in_one_profile(sonde):
    allocs = sonde.record(program("puppet"), "crowd 300", settings=EXACT).profile("allocs")
    assert allocs.flat("leak") == 300 * 1000
    assert len(allocs.by_label("pid")) == fact(allocs, "processes") == 301
    assert 0 < fact(allocs, "resident_peak_bytes") < 300 * MEGABYTE, "libc is resident only once"
