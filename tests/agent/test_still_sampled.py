"""Corners in which a program must run as it does bare, and also keep its CPU samples."""

import re

import pytest

from support import assert_near, program, run

CANNOT_PLAY = 77
SCENES = {
    "queued_signals": [
        "latch",
        "latch_in_a_child",
        "left_pending",
        "raw_queue",
        "every_signal",
        "waiting_thread",
        "window_changes",
        "jump_to_an_earlier_mask",
        "pending_across_exec",
    ],
    "thread_states": [
        "fiber_under_key",
        "thread_under_key",
        "other_thread_pointer",
        "alignment_checks",
        "dispatch_outside_libc",
        "dispatch_everywhere",
        "counter_banned_for_a_while",
        "timers_never_made",
        "stack_freed_by_another_thread",
        "stack_unmapped_by_another_thread",
    ],
}


def record(sonde, name, scene):
    bare = run(program(name), scene, status=None)
    if bare.returncode == CANNOT_PLAY:
        pytest.skip("this machine's kernel or processor rules it out")
    assert (bare.returncode, bare.stdout) == (0, "ok\n"), bare.stderr
    recorded = sonde.record(program(name), scene, settings=["--cpu-hz", 250], status=None)
    assert (recorded.returncode, recorded.stdout) == (0, "ok\n"), recorded.stderr
    return recorded


@pytest.mark.parametrize(("name", "scene"), [(n, s) for n, each in SCENES.items() for s in each])
def test_sampled_time_is_what_the_thread_clocks_say(sonde, name, scene):
    recorded = record(sonde, name, scene)
    spans = [int(ns) for ns in re.findall(r"worked for (\d+) ns", recorded.stderr)]
    cpu = recorded.profile()
    sampled = sum(sample.values["cpu"] for sample in cpu.samples if "work" in sample.stack)
    # Each span may gain or lose a sample at either end, and one that a busy machine delayed.
    assert_near(sampled, sum(spans), 4 * len(spans) * cpu.period / sum(spans))


def test_the_heap_is_recorded_while_the_counter_is_banned(sonde):
    heap = record(sonde, "thread_states", "counter_banned_for_a_while").profile("heap")
    live = {sample.stack[0]: sample.values["inuse_space"] for sample in heap.samples}
    assert (live["real_leak"], live.get("freed_in_time", 0)) == (300 << 20, 0)


@pytest.mark.parametrize(
    ("scene", "cause"),
    [("dispatch_everywhere", "Syscall User Dispatch"), ("thread_under_key", "protection key")],
)
def test_the_report_says_why_a_thread_has_no_samples(sonde, scene, cause):
    assert cause in " ".join(record(sonde, "thread_states", scene).stderr.split())
