"""The table and the profile `mmap` of a program that `sonde attach` has entered."""

import signal

import pytest
from hoard import MIB, Hoard, parts_of, rows_of


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_the_older_heap_is_measured_and_new_mappings_have_stacks(sonde, allocator):
    older = ["keep 20000 1000", f"keep 4 {MIB}", f"map {3 * MIB} {3 * MIB}"]
    hoard = Hoard(sonde, *older, settings=None, allocator=allocator)
    attach = sonde.start("attach", "-o", "attached", hoard.pid)
    attach.wait_for_output("with the agent")
    hoard.do(f"pass 2 {4 * MIB}", f"map {8 * MIB} {5 * MIB}")
    live = hoard.table()
    attach.stop(signal.SIGINT, status=0)
    for table in (live, sonde.json("memory", "attached")):
        parts = parts_of(table)
        assert abs(parts["heap"] / (20e6 + 12 * MIB) - 1) < 0.05
        assert rows_of(table, "heap")["[blocks from before the agent came]"] > 20e6
        assert rows_of(table, "mmap") == {"map_region": 5 * MIB}
        assert parts["allocator"] < 2 * MIB
        assert 3 * MIB <= parts["unknown"] < 4 * MIB
    assert sonde.top("--profile", "mmap", "attached")["total"] == 5 * MIB
