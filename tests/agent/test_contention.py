"""The mutex and block profiles against waiters that time themselves."""

import math
import re

import pytest

from support import assert_near, assert_share, program
from support.clocks import own_clocks
from support.statistics import SIGMAS

EVERYTHING = ["--mutex-fraction", 1, "--block-rate", "1us"]
REASONS = {
    **dict.fromkeys(["plain", "timed", "recursive", "checking", "adaptive"], "mutex"),
    **dict.fromkeys(["robust", "inheriting", "c11", "condition"], "mutex"),
    "rwlock": "rwlock",
    "shared_mutex": "rwlock",
    "spinlock": "spinlock",
    "abseil": "futex",
}


def record(sonde, kind, waiters, rounds, milliseconds, settings=EVERYTHING):
    recording = sonde.record(
        program("held_locks"), kind, waiters, rounds, milliseconds, settings=settings
    )
    return recording, own_clocks(recording.stdout)


@pytest.mark.parametrize("kind", REASONS)
def test_the_holder_is_charged_and_the_waiter_shown(sonde, kind):
    recording, clocks = record(sonde, kind, 1, 3, 200)
    mutex, block = recording.profile("mutex"), recording.profile("block")
    assert clocks["at_least"] <= mutex.cum("holder") <= clocks["at_most"]
    assert clocks["at_least"] <= block.cum("waiter", reason=REASONS[kind]) <= clocks["at_most"]
    assert mutex.cum("holder", "contentions") == 3


def test_a_global_lock_has_its_name_in_both_profiles(sonde):
    recording, _ = record(sonde, "plain", 1, 1, 150)
    assert recording.profile("mutex").cum("holder", lock="global_mutex") > 0
    assert recording.profile("block").cum("waiter", lock="global_mutex") > 0


def test_a_hundred_waiters_count_a_hundred_times(sonde):
    recording, clocks = record(sonde, "plain", 100, 1, 10)
    mutex = recording.profile("mutex")
    assert 1e9 <= clocks["at_least_while_held"] <= mutex.cum("holder")
    assert clocks["at_least"] <= mutex.total(lock="global_mutex") <= clocks["at_most"]


@pytest.mark.slow
def test_one_contention_in_five_is_scaled_back_up(sonde):
    rounds = 2500
    recording, clocks = record(sonde, "plain", 1, rounds, 2, settings=[])
    mutex = recording.profile("mutex")
    count = mutex.cum("holder", "contentions")
    assert count % 5 == 0
    assert_share(count / 5 / rounds, 1 / 5, rounds)

    # However many waits were drawn, their mean differs from that of all only as the waits differ.
    least, most = clocks["at_least"] / rounds, clocks["at_most"] / rounds
    deviation = math.sqrt(clocks["squared_us"] * 1e6 / rounds - (most - 1e3) ** 2)
    error = SIGMAS * deviation / math.sqrt(count / 5)
    assert least - error <= mutex.cum("holder") / count <= most + error


def test_a_waiter_that_jumps_away_stops_counting(sonde):
    recording = sonde.record(program("jumps_from_lock"), settings=EVERYTHING)
    waited = own_clocks(recording.stdout)["waited"]
    assert 35e6 <= recording.profile("mutex").total() <= 1.01 * waited


def test_a_chosen_zero_is_kept(sonde):
    recording, _ = record(sonde, "plain", 2, 2, 20, ["--mutex-fraction", 0, "--block-rate", 0])
    assert not recording.profile("mutex").samples
    assert not recording.profile("block").samples


WAITS = {
    "on_condition": "cond",
    "on_semaphore": "sem",
    "on_barrier": "barrier",
    "on_join": "join",
    "on_futex": "futex",
    "on_sleep": "sleep",
    **dict.fromkeys(["on_read", "on_recv", "on_poll", "on_select", "on_epoll"], "io"),
    **dict.fromkeys(["on_accept", "on_child", "on_socket_made_blocking", "on_reused_number"], "io"),
}


@pytest.fixture(scope="module")
def waits(module_sonde):
    recording = module_sonde.record(program("timed_waits"), settings=["--mutex-fraction", 1])
    return recording, own_clocks(recording.stdout)


@pytest.mark.parametrize("function", WAITS)
def test_each_wait_has_its_reason_and_length(waits, function):
    recording, clocks = waits
    block = recording.profile("block")
    assert clocks["shortest"] <= block.cum(function, reason=WAITS[function]) <= clocks[function]
    assert block.cum(function, "contentions") == 1


def test_short_waits_are_sampled_without_bias(waits):
    recording, clocks = waits
    block = recording.profile("block")
    error = 5 / math.sqrt(clocks["naps"] * 50e3 / 1e6)  # No nap is shorter than 50 us.
    assert_near(block.cum("nap_often"), clocks["nap_often"], error)
    assert_near(block.cum("nap_often", "contentions"), clocks["naps"], error)


def test_a_call_that_never_sleeps_is_no_wait(waits):
    recording, clocks = waits
    assert (
        recording.profile("block").cum("read_without_waiting") < clocks["read_without_waiting"] / 20
    )


def test_a_futex_that_is_no_lock_is_no_contention(waits):
    recording, _ = waits
    assert recording.profile("mutex").cum("wake_futex") == 0
    assert recording.profile("block").cum("on_futex") > 0


def test_threadcreate_counts_who_starts_threads(waits):
    recording, _ = waits
    created = recording.profile("threadcreate")
    assert created.cum("time_wait") == len(WAITS)
    assert not [name for name in created.functions if re.search("sonde|run_thread", name)]
