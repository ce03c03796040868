"""The collector stays within `memory-limit`, and totals stay right."""

import contextlib
import re
import subprocess
import time
import urllib.request

import pytest

from support import Profile, check_trace, count_tolerance, free_port, program, wait_until
from support.puppet import (
    EXACT,
    Puppet,
    children_named,
    collector_of,
    resident_bytes,
    visible_comments,
)

MIB = 1 << 20
SMALLEST = ["--memory-limit", "16M"]
BLOCKS, BLOCK_BYTES = 400000, 40
measures_memory = pytest.mark.unsanitized("the sanitizer keeps freed memory")


def run_glutton(sonde, *orders, name="glutton", settings=EXACT):
    """Returns the heap at the end, and the most that the collector was seen to take to the end."""
    started, folder = sonde.start_recording(
        program(name), "await 1", *orders, settings=[*settings, *SMALLEST], stdin=subprocess.PIPE
    )
    wait_until(lambda: children_named(started.pid, name), "its start")
    collector, most = collector_of(started.pid), 0
    started.send("")
    with contextlib.suppress(OSError, TypeError):  # It has ended.
        while True:
            most = max(most, resident_bytes(collector))
            time.sleep(0.001)
    started.wait()
    return Profile(folder / "heap.pb.gz"), most


@measures_memory
@pytest.mark.parametrize(
    ("orders", "live"),
    [([], BLOCKS), ([f"free {BLOCKS}"], 0), (["fork 0", f"free {BLOCKS}"], None)],
)
def test_live_blocks_are_grouped_and_totals_stay_exact(sonde, orders, live):
    heap, most = run_glutton(sonde, f"blocks {BLOCKS}", *orders)
    assert most < 16 * MIB
    assert heap.flat("add_blocks", "alloc_space") == BLOCKS * BLOCK_BYTES
    assert live is None or heap.flat("add_blocks", "inuse_space") == live * BLOCK_BYTES
    assert "small ones were grouped" in visible_comments(heap)


def test_of_grouped_blocks_what_is_live_is_a_fair_estimate(sonde):
    """The blocks that stay are the oldest, which were grouped most often."""
    heap, _ = run_glutton(sonde, f"blocks {BLOCKS}", f"free {BLOCKS * 3 // 4}")
    groups = 2000  # At least, among those that stay.
    error = heap.flat("add_blocks", "inuse_objects") / (BLOCKS / 4) - 1
    assert abs(error) < count_tolerance(groups)


@measures_memory
def test_a_symbol_table_too_large_for_the_limit_still_names_functions(sonde):
    heap, most = run_glutton(sonde, "blocks 10", name="glutton_large")
    assert heap.flat("add_blocks") == 10 * BLOCK_BYTES
    assert most < 8 * MIB


@pytest.mark.slow
def test_the_flight_recorder_keeps_to_its_share(sonde):
    port = free_port()
    settings = ["--flight", "1000s", "--http", f":{port}", *SMALLEST]
    started, folder = sonde.start_recording(
        program("glutton"), "log 100000", "await 1", settings=settings, stdin=subprocess.PIPE
    )
    started.wait_for_output("done log")

    def flight_bytes():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/debug/pprof/flight") as reply:
            return len(reply.read())

    wait_until(lambda: flight_bytes() < 3 * MIB, "20 MB of events to be cut down")
    started.wait()
    check_trace(folder)
    listed = sonde("trace", "threads", folder)
    assert "reached the limit on memory" in " ".join((listed.stdout + listed.stderr).split())


def test_past_the_memory_limit_rare_stacks_fold_and_totals_stay_right(sonde):
    puppet = Puppet(sonde, "leak 9000000", settings=[*EXACT, "--memory-limit", "16M"])
    puppet.do("branch 60000")
    done = puppet.run.wait()
    allocs = puppet.profile("allocs")
    assert allocs.cum("[folded]") > 0 and len(allocs.samples) < 20000
    in_branches = allocs.total(where=lambda s: s.stack[0] in ("descend", "[folded]"))
    assert 60000 * 100 <= in_branches <= 60000 * 100 + 10000
    assert allocs.cum("main", bytes=9000000) == 9000000
    assert "folded" in visible_comments(allocs) and "folded" in done.stderr


@pytest.mark.slow
@pytest.mark.unsanitized("the sanitizer keeps freed memory")
def test_a_soak_shows_flat_memory_in_both_halves(sonde):
    settings = [*EXACT, "--memory-limit", "32M", "--mutex-fraction", 1]
    started, _ = sonde.start_recording(program("soak"), settings=settings, stdin=subprocess.PIPE)
    host = int(wait_until(lambda: re.search(r"pid (\d+)", started.stdout))[1])
    collector = collector_of(started.pid)
    sizes = []
    for number in range(1, 41):
        started.send("")
        started.wait_for_output(f"round {number}\n")
        sizes.append((resident_bytes(host), resident_bytes(collector)))
    started.wait()
    hosts, collectors = zip(*sizes, strict=True)
    assert max(hosts[30:]) < max(hosts[10:20]) + (1 << 20), hosts
    assert max(collectors) < 32 << 20, collectors
    assert min(collectors[30:]) < max(collectors[10:20]) + (4 << 20), collectors
