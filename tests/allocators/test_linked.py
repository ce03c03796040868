"""Allocators that are linked in, against known amounts and against their own figures."""

import math
import re
from pathlib import Path

import pytest

from support import assert_near, count_tolerance, program, run
from support.puppet import EXACT

pytestmark = pytest.mark.unsanitized("a sanitizer replaces the allocator")

TYPES = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
SIZES = {
    "by_malloc": 1001,
    "by_calloc": 1002,
    "by_realloc": 1003,
    "by_memalign": 1005,
    "posix_aligned": 1006,
    "by_new": 1007,
    "by_new_array": 1008,
    "by_new_nothrow": 1009,
    "by_new_aligned": 1280,
    "by_own_call": 2001,
    "by_own_aligned_call": 2002,
}
EXPECTED = {
    **{name: (2, 2 * size, 1, size) for name, size in SIZES.items()},
    "grows_a_block": (3, 110100, 1, 100000),
    "fails_to_grow_a_block": (1, 777, 1, 777),
}


def values(profile, function):
    return tuple(profile.flat(function, kind) for kind in TYPES)


def words(text):
    return " ".join(text.split())


def assert_exact(recording):
    heap = recording.profile("heap")
    assert {name: values(heap, name) for name in EXPECTED} == EXPECTED
    assert "heap profiles miss" not in words(recording.stderr)


def test_every_call_is_exact_and_charged_to_its_caller(sonde, own_calls):
    assert_exact(sonde.record(own_calls, "entries", settings=EXACT))


def test_the_live_heap_is_the_allocators_own_figure(sonde, own_calls):
    """All the samples fit in the ring, however slow the collector is."""
    rate, total = 4096, 64 << 20
    recording = sonde.record(own_calls, "many", settings=["--heap-rate", rate])
    heap = recording.profile("heap")
    sizes = {"many_by_malloc": 256, "many_by_new": 512, "many_by_realloc": 1024}
    for function, size in {**sizes, "many_aligned": 2016}.items():
        samples = total / size * -math.expm1(-size / rate)
        assert_near(heap.flat(function, "alloc_space"), total, count_tolerance(samples))
    assert_near(heap.total("inuse_space"), int(recording.stdout), 0.05)
    assert recording.profile("growth").total() == recording.profile("peak").total() >= heap.total()


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc"])
def test_bad_alloc_passes_the_hook_and_later_blocks_count(sonde, allocator):
    recording = sonde.record(program(f"own_calls_{allocator}"), "throws", settings=EXACT)
    assert values(recording.profile("heap"), "catches_bad_alloc") == (2, 666, 2, 666)


@pytest.mark.slow
def test_bad_alloc_passes_a_hook_that_hides_inner_calls(sonde, with_mimalloc):
    recording = sonde.record(with_mimalloc(), "throws", settings=EXACT)
    assert values(recording.profile("heap"), "catches_bad_alloc") == (2, 666, 2, 666)


def test_forks_and_execs_are_hooked_too(sonde):
    script = '"$0" forks && "$0" forks'
    recording = sonde.record("sh", "-c", script, program("own_calls_jemalloc"), settings=EXACT)
    assert values(recording.profile("heap"), "by_own_call")[:2] == (4, 4 * 2001)


def test_cpu_samples_in_a_trampoline_keep_their_stacks(sonde):
    cpu = sonde.record(program("own_calls_tcmalloc"), "spins").profile("cpu")
    in_loop = cpu.total(where=lambda sample: "spins_in_the_allocator" in sample.stack)
    assert in_loop > 0
    assert not {"[unknown]", "[truncated]"} & cpu.functions


@pytest.mark.parametrize("own_calls", ["shared_mimalloc"], indirect=True)
def test_a_destroyed_heap_leaves_no_live_block(sonde, own_calls):
    heap = sonde.record(own_calls, "bulk", settings=EXACT).profile("heap")
    assert values(heap, "fills_and_drops_a_heap") == (1000, 5_000_000, 0, 0)
    assert heap.flat("by_malloc") == 1001


@pytest.mark.parametrize("mode", ["bulk", "bulk-by-mib"])
def test_a_destroyed_arena_ends_the_live_heap_and_says_so(sonde, mode):
    recording = sonde.record(program("own_calls_jemalloc"), mode, settings=EXACT)
    heap = recording.profile("heap")
    assert heap.total("inuse_space") == 0
    assert values(heap, "by_calloc") == (2, 2004, 0, 0)
    assert recording.profile("peak").flat("fills_and_drops_a_heap") == 5_000_000
    assert "freed a whole arena or heap at once" in words(recording.stderr)


@pytest.mark.slow
def test_inlined_frees_give_allocations_and_no_live_heap(sonde, with_mimalloc):
    inlined = with_mimalloc("-flto", "-O3", "-finline-limit=400", "-fno-semantic-interposition")
    recording = sonde.record(inlined, "entries", settings=EXACT)
    heap = recording.profile("heap")
    assert heap.total("inuse_space") == 0 < heap.total("alloc_space")
    assert re.search(r"frees memory in \S+, where it cannot be hooked", words(recording.stderr))


def test_a_stripped_program_needs_the_debug_file_that_it_names(sonde, tmp_path):
    whole = program("own_calls_jemalloc")
    run("strip", "-o", "stripped", whole)
    recording = sonde.record("./stripped", "entries", settings=EXACT)
    heap = recording.profile("heap")
    assert heap.total("inuse_space") == 0 < heap.total("alloc_space")
    said = words(recording.stderr)
    assert "`mmap` profile" in said
    named = re.search(r"SONDE_SYMBOL_PATH as (\.build-id/\S+\.debug)", said)
    debug_file = tmp_path / "debug" / named[1]
    debug_file.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", whole, debug_file)
    env = {"SONDE_SYMBOL_PATH": tmp_path / "debug"}
    assert_exact(sonde.record("./stripped", "entries", settings=EXACT, env=env))


@pytest.mark.parametrize("action", ["kill", "refuse", "raw"])
@pytest.mark.parametrize("starts_sonde", [False, True])
def test_a_program_that_may_not_make_code_is_unharmed(sonde, action, starts_sonde):
    filtered = [program("forbids_code"), action]
    command = [program("own_calls_jemalloc"), "entries"]
    record = [sonde.path, "run", "-o", "out", *EXACT, "--"]
    done = sonde.runner.run(*(filtered + record if starts_sonde else record + filtered), *command)
    assert "may not make executable memory" in words(done.stderr)


def test_a_program_without_an_allocator_asks_for_nothing(sonde, tmp_path):
    traced = ["strace", "-o", "calls", "-e", "trace=mprotect,futex"]
    for name, is_patched in [("own_calls_jemalloc", True), ("ledger", False)]:
        sonde.record(*traced, program(name), "entries" if is_patched else "entry-points")
        calls = (tmp_path / "calls").read_text()
        assert ("PROT_EXEC" in calls) == is_patched
        assert is_patched or "FUTEX_WAIT," not in calls


def test_a_programs_own_names_are_not_taken_for_an_allocators(sonde):
    Path("names.c").write_text(
        """#include <stdlib.h>
        void *volatile kept;
        int safe_mallctl(long number) { return number; }
        void arena_reset(void) { kept = malloc(4321); }
        int main(void) { arena_reset(); return safe_mallctl(256); }"""
    )
    run("cc", "-o", "names", "names.c", "-l:libjemalloc_pic.a", "-lm")
    recording = sonde.record("./names", settings=EXACT)
    assert recording.profile("heap").flat("arena_reset") == 4321
