"""The CPU profile against a program's own clocks."""

import os

import pytest

from support import assert_near, assert_share, count_tolerance, program
from support.clocks import assert_sampled, assert_shortfall_is_admitted, own_clocks
from support.puppet import fact

FUNCTIONS = ("hot", "warm", "in_system_calls")


def record(sonde, mode, rounds, hz):
    recording = sonde.record(program("cpu_shares"), mode, rounds, settings=["--cpu-hz", hz])
    return recording.profile(), own_clocks(recording.stdout)


def check(cpu, clocks):
    # The loader runs before the agent can sample, and for several ticks under emulation.
    assert_sampled(cpu.total(), clocks["total"] - clocks["before_main"], cpu.period, spans=2)
    assert_sampled(cpu.total(thread="second"), clocks["second"], cpu.period)
    for function in FUNCTIONS:
        assert_share(cpu.share(function), clocks[function] / clocks["total"], cpu.total("samples"))
    assert cpu.share("[truncated]") < 0.01


@pytest.mark.parametrize(("mode", "hz"), [("long", 100), ("masked", 250)])
def test_user_and_system_time_of_every_thread(sonde, mode, hz):
    cpu, clocks = record(sonde, mode, 8, hz)
    check(cpu, clocks)


def test_a_rate_above_the_tick_does_not_change_the_total(sonde):
    cpu, clocks = record(sonde, "long", 4, 5000)
    check(cpu, clocks)


@pytest.mark.slow
@pytest.mark.parametrize(("hz", "rivals"), [(100, 0), (100, 2), (250, 2)])
def test_threads_that_live_a_millisecond(sonde, hz, rivals):
    """A thread that queues for a CPU gets it just after a tick and may be gone before the next."""
    core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for _ in range(rivals):
        sonde.runner.start(*core, "sh", "-c", "while :; do :; done")
    command = [*core, program("cpu_shares"), "brief", 60 if rivals else 200]
    recording = sonde.record(*command, settings=["--cpu-hz", hz])
    cpu, clocks = recording.profile(), own_clocks(recording.stdout)
    used = clocks["hot"] + clocks["warm"]
    assert_near(cpu.cum("run_briefly"), used, count_tolerance(used / cpu.period))
    found = clocks["brief_by_ticks"]
    if found < used / 2:
        assert "Brief threads ended between the kernel's ticks" in recording.stderr
    named = cpu.cum("hot") + cpu.cum("warm")
    if named and found:
        # Each real sample stands for several, and not for equally many.
        samples = min(found, used) / cpu.period / 2
        assert_share(cpu.cum("hot") / named, clocks["hot"] / used, samples)
    else:
        # The ticks met hardly any thread, so no sample can say where the time went.
        assert count_tolerance(max(found / cpu.period, 1)) >= 1
        assert_near(cpu.cum("[unsampled]") + named, used, count_tolerance(used / cpu.period))
    assert cpu.share("[truncated]") < 0.01
    assert_near(fact(cpu, "cpu_actual_ns"), clocks["total"], 0.01)
    assert_shortfall_is_admitted(recording, clocks["total"])


def test_no_samples_when_switched_off(sonde):
    cpu, clocks = record(sonde, "long", 1, 0)
    assert clocks["total"] > 0
    assert not cpu.samples
