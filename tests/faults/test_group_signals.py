"""However a signal is aimed, the command under `sonde run` gets it once."""

import itertools
import os
import signal
from pathlib import Path

import pytest

from support import wait_until
from support.puppet import Puppet, children_named, stop, wait_for_exit

# `run` takes lower numbers first, so when this one has come through, all others have.
MARKER = signal.SIGRTMIN + 9
NUMBERS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN + 1]


def catcher(sonde, **options):
    return Puppet(sonde, *(f"catch {number}" for number in (*NUMBERS, MARKER)), **options)


def count(puppet, number):
    return puppet.run.stdout.count(f"got {number:02}\n")


def deliveries(puppet, number, run=None):
    markers = count(puppet, MARKER)
    os.kill(run or puppet.run.pid, MARKER)
    wait_until(lambda: count(puppet, MARKER) > markers, "the marker")
    puppet.do("spin 0")
    return count(puppet, number)


@pytest.mark.parametrize("number", NUMBERS)
def test_a_signal_to_the_group_arrives_once_and_hides_no_later_one(sonde, number):
    puppet = catcher(sonde)
    stop(puppet.run.pid)  # Else it may pass a signal on so fast that the two merge into one.
    os.killpg(puppet.run.pid, number)
    puppet.run.wait_for_output(f"got {number:02}")
    puppet.run.send_signal(signal.SIGCONT)
    assert deliveries(puppet, number) == 1
    for sent, send in enumerate([os.kill, os.killpg, os.killpg, os.kill] * 3, 2):
        send(puppet.run.pid, number)
        assert deliveries(puppet, number) == sent
    puppet.run.wait()


def test_timeouts_signal_arrives_once(sonde):
    puppet = catcher(sonde, through=["timeout", "1000"])
    (run,) = children_named(puppet.run.pid, "sonde")
    stop(run)
    puppet.run.send_signal(signal.SIGALRM)  # Its time is up. It sends SIGCONT too.
    puppet.run.wait_for_output("got 15")
    assert deliveries(puppet, signal.SIGTERM, run) == 1
    puppet.run.wait(status=124)


@pytest.mark.parametrize("descending", [False, True])
def test_a_signal_to_every_sonde_process_is_passed_on(sonde, descending):
    """As from `pkill sonde` or `kill $(pidof sonde)`, which do not reach the command."""
    puppet = catcher(sonde)
    named = [puppet.run.pid, puppet.collector]
    (probe,) = children_named(puppet.run.pid, "signal-probe")
    assert "sonde" not in Path(f"/proc/{probe}/cmdline").read_text()
    assert not Path(f"/proc/{probe}/exe").samefile(sonde.path)
    for pid in sorted(named, reverse=descending):
        os.kill(pid, signal.SIGTERM)
    assert deliveries(puppet, signal.SIGTERM) == 1
    puppet.run.wait()


@pytest.mark.parametrize("within", [[], ["setsid"]])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGRTMIN + 1])
def test_a_signal_to_each_process_of_a_service_arrives_once(sonde, number, within):
    """As systemd sends it. A second SIGTERM would end the collector, so that gets one order."""
    puppet = catcher(sonde, within=within)
    run = puppet.run.pid
    children = map(int, Path(f"/proc/{run}/task/{run}/children").read_text().split())
    orders = list(itertools.permutations([run, *children]))
    orders = orders[:1] if number == signal.SIGTERM else orders[::5] + orders[-1:]
    for sent, order in enumerate(orders, 1):
        for pid in order:
            os.kill(pid, number)
        assert deliveries(puppet, number) == sent
    os.kill(run, number)
    assert deliveries(puppet, number) == len(orders) + 1
    puppet.run.wait()


def test_a_command_that_left_the_group_still_gets_the_groups_signal(sonde):
    puppet = catcher(sonde, within=["setsid"])
    os.killpg(puppet.run.pid, signal.SIGTERM)
    assert deliveries(puppet, signal.SIGTERM) == 1
    puppet.run.wait()


@pytest.mark.parametrize(
    "fate", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)]
)
def test_signals_are_passed_on_without_the_probe(sonde, fate):
    puppet = catcher(sonde)
    (probe,) = children_named(puppet.run.pid, "signal-probe")
    os.kill(probe, fate)
    puppet.run.send_signal(signal.SIGTERM)
    assert deliveries(puppet, signal.SIGTERM) == 1
    puppet.run.wait()


def test_the_probe_ends_when_run_is_killed(sonde):
    puppet = catcher(sonde)
    (probe,) = children_named(puppet.run.pid, "signal-probe")
    puppet.run.send_signal(signal.SIGKILL)
    wait_for_exit(probe)
    puppet.do("spin 0")
