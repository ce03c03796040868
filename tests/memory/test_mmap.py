"""The profile `mmap`."""

import subprocess

import pytest
from hoard import LIBRARIES, MIB, Hoard, parts_of


def flat(sonde, hoard, kind):
    top = sonde.top("--profile", "mmap", "-sample_index", kind, f"pid:{hoard.pid}")
    return {row["name"]: row["flat"] for row in top["rows"] if row["flat"]}


def test_it_follows_unmaps_remaps_fixed_mappings_and_the_break(sonde):
    hoard = Hoard(sonde, "rearrange")
    mapped = {"map_region": 16, "map_over": 8, "grow_region": 12, "move_break": 5}
    mapped["map_by_syscall"] = 3
    resident = {**mapped, "map_over": 4, "grow_region": 4}
    for kind, expected in (("mapped_space", mapped), ("resident_space", resident)):
        measured = flat(sonde, hoard, kind)
        measured["move_break"] -= measured["move_break"] % MIB  # It first aligns the break.
        assert measured == {name: size * MIB for name, size in expected.items()}
    assert parts_of(hoard.table())["heap"] < MIB
    hoard.run.wait()
    assert sonde.top("--profile", "mmap", hoard.folder)["by_name"]["map_over"]["flat"] == 4 * MIB


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_what_an_allocator_maps_is_not_in_it(sonde, allocator):
    orders = ["keep 8000 1000", f"keep 2 {4 * MIB}", f"map {2 * MIB} {MIB}"]
    hoard = Hoard(sonde, *orders, allocator=allocator)
    assert flat(sonde, hoard, "mapped_space") == {"map_region": 2 * MIB}
    assert parts_of(hoard.table())["mmap"] == MIB


def test_pythons_objects_count_in_the_heap_and_not_in_its_arenas(sonde):
    """A short script's objects are not sampled, so it first works for a while."""
    script = (
        "import time\nwhile time.process_time() < 0.2: bytes(9999)\n"
        "rows = [bytes(200) for _ in range(300000)]; print('ready', flush=True); input()"
    )
    python, _ = sonde.start_recording("/usr/bin/python3", "-c", script, stdin=subprocess.PIPE)
    python.wait_for_output("ready")
    source = f"pid:{python.pid}"
    assert sonde.top("--profile", "heap", source)["total"] > 20 * MIB
    assert sonde.top("--profile", "mmap", source)["total"] < MIB
    parts = parts_of(sonde.json("memory", source))
    assert 300000 * 233 < parts["heap"] + parts["allocator"] < 300000 * 240 + 10 * MIB
    assert parts["allocator"] < 8 * MIB and parts["mmap"] < MIB
