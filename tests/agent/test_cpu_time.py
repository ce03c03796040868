"""The CPU profile against a program's own clocks."""

import pytest

from support import assert_near, assert_share, count_tolerance, program
from support.clocks import own_clocks

FUNCTIONS = ("hot", "warm", "in_system_calls")


def record(sonde, mode, rounds, hz, through=()):
    command = [*through, program("cpu_shares"), mode, rounds]
    recording = sonde.record(*command, settings=["--cpu-hz", hz])
    return recording.profile(), own_clocks(recording.stdout)


def check(cpu, clocks, total_error):
    assert_near(cpu.total(), clocks["total"], total_error)
    for function in FUNCTIONS:
        assert_share(cpu.share(function), clocks[function] / clocks["total"], cpu.total("samples"))
    assert cpu.share("[truncated]") < 0.01


@pytest.mark.parametrize(("mode", "hz"), [("long", 100), ("masked", 250)])
def test_user_and_system_time_of_every_thread(sonde, mode, hz):
    cpu, clocks = record(sonde, mode, 75, hz)
    check(cpu, clocks, 0.05)
    assert_near(cpu.total(thread="second"), clocks["total"] / 2, 0.15)


def test_a_rate_above_the_tick_does_not_change_the_total(sonde):
    cpu, clocks = record(sonde, "long", 40, 5000)
    check(cpu, clocks, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("hz", [100, 250])
def test_threads_that_live_a_millisecond(sonde, hz):
    # A thread that queues for a CPU gets it just after a tick, and is gone before the next, which
    # docs/limits.md states. So these go ahead of other tests' load, where that is permitted.
    cpu, clocks = record(sonde, "brief", 200, hz, through=["nice", "-n", -20])
    # The kernel's work of ending a thread comes after its last chance of a signal.
    check(cpu, clocks, 0.05 + count_tolerance(clocks["total"] / cpu.period))


def test_no_samples_when_switched_off(sonde):
    cpu, clocks = record(sonde, "long", 5, 0)
    assert clocks["total"] > 0
    assert not cpu.samples
