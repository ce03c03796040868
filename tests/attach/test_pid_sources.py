"""pid:N of a process that nobody records."""

import signal
from pathlib import Path

import pytest
from attached_host import Host

from support import wait_until


def test_threads_and_deadlocks(any_sonde):
    host = Host(any_sonde)
    host.do("deadlock")
    before = set(any_sonde.folder.iterdir())
    wait_until(lambda: any_sonde.json("threads", f"pid:{host.pid}")["deadlocks"])
    dump = any_sonde("threads", f"pid:{host.pid}").stdout
    assert "waits for mutex left, held by" in dump and "left_then_right" in dump
    assert set(any_sonde.folder.iterdir()) == before
    assert "libsonde" not in Path(f"/proc/{host.pid}/maps").read_text()


def test_a_stopped_process_has_its_stacks(sonde):
    host = Host(sonde)
    host.running.send_signal(signal.SIGSTOP)
    wait_until(lambda: "[stopped" in sonde("threads", f"pid:{host.pid}").stdout)
    assert " main " in sonde("threads", f"pid:{host.pid}").stdout


def test_the_next_seconds(any_sonde):
    host = Host(any_sonde)
    host.do("sensitive")

    def is_sampled():  # In any one second the program may get no CPU.
        rows = any_sonde.top("-seconds", 1, f"pid:{host.pid}")["by_name"]
        return "signal_itself" in rows or "[kernel]" in rows

    wait_until(is_sampled)
    waits = any_sonde.top("-seconds", 1, "--profile", "wall", f"pid:{host.pid}")
    assert "fgets" in waits["by_name"]


@pytest.mark.slow
def test_a_report_takes_five_seconds_and_says_what_it_lacks(sonde):
    done = sonde("report", f"pid:{Host(sonde).pid}")
    assert done.stderr.count("read from outside for 5 s") == 1
    assert "The heap and the holders of contended locks" in done.stdout


def test_there_is_no_past(sonde):
    assert "sonde attach" in sonde("history", f"pid:{Host(sonde).pid}", status=1).stderr
