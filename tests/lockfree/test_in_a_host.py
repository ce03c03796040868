"""Writers that stop half way, and frees that pass no wrapper, in a recorded program."""

import pytest

from support import program
from support.puppet import EXACT, fact, visible_comments

ROUNDS = 600_000
MANY = 3_500_000


@pytest.mark.parametrize("place", ["header", "body"])
@pytest.mark.parametrize("way", ["pause", "jump", "die"])
def test_a_writer_that_stops_half_way_costs_the_others_nothing(sonde, way, place):
    settings = ["-q", *EXACT, "--cpu-hz", "0"]
    heap = sonde.record(program("stopped_writer"), way, place, settings=settings).profile("heap")
    assert heap.flat("churn", "alloc_objects") == ROUNDS
    assert heap.flat("churn", "inuse_objects") == 0
    assert "overwrote" not in visible_comments(heap)
    # A thread that never came back never freed its block.
    unfinished = int(way != "pause")
    assert heap.flat("allocate_victim", "inuse_objects") == unfinished
    assert fact(heap, "lost_other") == unfinished


def record_unseen(sonde, way):
    recording = sonde.record(program("unseen_frees"), way, settings=["-q", *EXACT])
    return int(recording.stdout), recording.profile("heap")


def test_an_address_that_is_freed_out_of_sight_counts_once(sonde):
    growth_mb, heap = record_unseen(sonde, "same")
    assert growth_mb <= 1
    assert heap.cum("leak", "alloc_objects") == 1000
    assert heap.cum("leak", "inuse_objects") <= 1


@pytest.mark.slow
@pytest.mark.parametrize("way", ["custom", "resources"])
def test_ever_new_blocks_that_take_no_memory_stop_growing_the_host(sonde, way):
    growth_mb, heap = record_unseen(sonde, way)
    assert growth_mb < 50
    assert 0 < fact(heap, "lost_allocs") < MANY - 2_000_000
    assert "table of live blocks" in visible_comments(heap)


@pytest.mark.slow
def test_millions_of_blocks_that_are_really_live_are_all_counted(sonde):
    _, heap = record_unseen(sonde, "live")
    assert heap.cum("leak", "alloc_objects") == MANY
