"""What the agent sets up for each thread."""

import pytest

from support import program

CANNOT_PLAY = 77


def play(sonde, scene, through=()):
    done = sonde.record(*through, program("agent_insides"), scene, status=None)
    if done.returncode == CANNOT_PLAY:
        pytest.skip("this kernel does not list a process's timers")
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_a_handler_may_interrupt_a_threads_first_wrapper_anywhere(sonde):
    play(sonde, "interrupted_adoption")


def test_the_lent_signal_stack_has_a_guard(sonde):
    play(sonde, "guarded_signal_stack")


def test_it_has_one_where_the_kernel_knows_no_guard_regions(sonde):
    play(sonde, "guarded_signal_stack", through=[program("forbid"), "madvise"])
