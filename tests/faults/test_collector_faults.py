"""The collector is killed, stopped, misled or short of memory. The host keeps working."""

import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import Profile, program, wait_until
from support.puppet import (
    EXACT,
    Puppet,
    agent_socket_of,
    fact,
    stop,
    visible_comments,
    wait_for_exit,
    wait_for_saved,
)

LARGE = 64 << 20


def test_killing_the_collector_keeps_its_last_save_and_the_commands_status(sonde):
    puppet = Puppet(sonde, f"leak {LARGE}")
    collector = puppet.collector
    os.kill(collector, signal.SIGTERM)
    wait_until((puppet.folder / "threads.txt").exists, "the first save")
    os.kill(collector, signal.SIGKILL)
    wait_for_exit(collector)
    puppet.do("small 100000", "churn 1000", "forks 2", "threads 2", "spin 20")
    puppet.run.send("exit 9")
    said = puppet.run.wait(status=9).stderr
    assert "collector was killed" in said and "leak" in said


def test_a_host_that_waits_for_its_own_collector_outlives_it(sonde):
    env = {"LD_PRELOAD": sonde.agent, "SONDE_OUTPUT": "out", "SONDE_HEAP_RATE": 1}
    orders = ["small 500000", "forks 2", "threads 2", "exit 9"]
    host = sonde.runner.start(program("puppet"), "listen", env=env, stdin=subprocess.PIPE)
    host.wait_for_output("listening")
    (collector,) = (p["collector"] for p in sonde.json("ps")["processes"] if p["pid"] == host.pid)
    os.kill(collector, signal.SIGKILL)
    host.send("\n".join(orders))
    assert "done threads 2" in host.wait(status=9).stdout


@pytest.mark.slow
def test_killing_the_collector_loses_at_most_the_last_30_seconds(sonde):
    puppet = Puppet(sonde, "leak 1000", settings=EXACT)
    first = wait_for_saved(puppet.folder, "heap", lambda heap: heap.flat("leak") == 1000)
    puppet.do("leak 20000")
    second = wait_for_saved(puppet.folder, "heap", lambda heap: heap.flat("leak") == 21000)
    assert fact(first, "duration_ns") <= 30e9 and second.time_ns - first.time_ns <= 30e9
    collector = puppet.collector
    os.kill(collector, signal.SIGKILL)
    wait_for_exit(collector)
    puppet.do("leak 300000")
    assert "stops at its last save" in puppet.run.wait().stderr
    assert puppet.profile("heap").flat("leak") == 21000
    assert "so far" in sonde("report", puppet.folder).stdout


def test_a_stopped_collector_costs_samples_that_are_counted_and_never_a_false_leak(sonde):
    puppet = Puppet(sonde)
    stop(puppet.collector)
    puppet.do("churn 30000", "forks 2")
    os.kill(puppet.collector, signal.SIGCONT)
    done = puppet.run.wait()
    heap = puppet.profile("heap")
    assert fact(heap, "lost_allocs") > 0
    assert heap.flat("churn", "alloc_objects") + fact(heap, "lost_allocs") >= 30000
    assert heap.flat("churn", "inuse_space") == 0
    assert "dropped" in visible_comments(heap) and "dropped" in done.stderr


def test_run_wakes_a_stopped_collector_rather_than_hang(sonde):
    puppet = Puppet(sonde, f"leak {LARGE}")
    stop(puppet.collector)
    puppet.run.wait()
    assert puppet.profile("heap").flat("leak") == LARGE


@pytest.mark.slow
def test_exact_mode_gives_up_on_a_stopped_collector_and_says_so(sonde):
    puppet = Puppet(sonde, settings=EXACT)
    stop(puppet.collector)
    puppet.do("small 500000")
    puppet.run.wait()
    assert "dropped" in visible_comments(puppet.profile("heap"))


@pytest.mark.slow
def test_a_starved_collector_accounts_for_every_allocation(sonde):
    puppet = Puppet(sonde)
    core = {min(os.sched_getaffinity(0))}
    os.sched_setaffinity(puppet.pid, core)
    threads = [int(task.name) for task in Path(f"/proc/{puppet.collector}/task").iterdir()]
    for thread in threads:
        os.sched_setaffinity(thread, core)
        os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    puppet.do("churn 30000")
    for thread in threads:
        os.sched_setaffinity(thread, os.sched_getaffinity(0))
    puppet.run.wait()
    heap = puppet.profile("heap")
    assert 30000 <= heap.flat("churn", "alloc_objects") + fact(heap, "lost_allocs") <= 30010
    assert heap.flat("churn", "inuse_space") == 0
    assert ("Heap samples dropped" in visible_comments(heap)) == (fact(heap, "lost_allocs") > 0)


def test_a_signal_to_every_process_of_a_service_still_records_the_shutdown(sonde):
    puppet = Puppet(sonde, "catch 15", settings=EXACT)
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM):
        os.kill(puppet.collector, number)
    wait_for_saved(puppet.folder, "heap", bool)
    puppet.do("leak 5000")
    puppet.run.wait()
    assert puppet.profile("heap").flat("leak") == 5000


@pytest.mark.parametrize("seed", [2, 3])
def test_a_host_that_overwrites_the_segment_loses_only_its_own_later_samples(sonde, seed):
    script = f'"$0" "leak 7" "scribble {seed}" "small 1000" "spin 50" "threads 2" && "$0" "leak 50"'
    settings = ["--heap-rate", 1, "--wall", "--trace"]
    recording = sonde.record("sh", "-c", script, program("puppet"), settings=settings)
    assert "done threads 2" in recording.stdout and "overwrote" in recording.stderr
    heap = recording.profile("heap")
    assert heap.flat("leak") == 50
    assert heap.total("alloc_space") < 1e6 and recording.profile("cpu").total() < 5e9


def test_connections_without_the_secret_get_nothing_and_hold_nobody_up(sonde):
    puppet = Puppet(sonde, settings=EXACT)
    listener = agent_socket_of(puppet.collector)
    silent = [socket.socket(socket.AF_UNIX) for _ in range(200)]
    for connection in silent:
        connection.connect(listener)
    for kind in (1, 4):
        with socket.socket(socket.AF_UNIX) as unknown:
            unknown.connect(listener)
            unknown.sendall(bytes([1, 0, 0, 0, kind]).ljust(3176, b"\0"))
            assert unknown.recv(1) == b""
    puppet.do("forks 3")
    done = puppet.run.wait()
    for connection in silent:
        connection.close()
    assert puppet.profile("allocs").flat("leak") == 3000
    assert "Connections refused: 2." in done.stderr


ASK_FOR_THE_HEAP = """
import socket, struct, sys
name, *numbers = sys.argv[1:]
version, *secret = (int(number, 16) for number in numbers)
hello = struct.pack("IIQQ", version, 4, *secret).ljust(3176, b"\\0")
with socket.socket(socket.AF_UNIX) as listener:
    listener.connect("\\0" + name)
    listener.sendall(hello + struct.pack("5I", 3, 4, 0, 0, 0) + b"heap")
    try:
        sys.stdout.buffer.write(listener.makefile("rb").read())
    except ConnectionResetError:
        pass
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_without_the_secret_another_user_can_neither_join_nor_ask(sonde, user_sonde):
    """Each attempt is also made with the secret, to show that nothing else stood in its way."""
    puppet = Puppet(sonde, "leak 1000", settings=EXACT)
    as_user = user_sonde.runner.run
    for pid in (puppet.pid, puppet.collector):
        assert "denied" in as_user("cat", f"/proc/{pid}/environ", status=1).stderr
    environment = Path(f"/proc/{puppet.pid}/environ").read_text()
    version, name, *secret, rest = re.search(r"SONDE_SESSION=([\w.]+)", environment)[1].split(
        ".", 4
    )
    public = [Path("/proc/net/unix"), Path(f"/proc/{puppet.collector}/cmdline")]
    assert not any(half in path.read_text() for half in secret for path in public)
    listener = agent_socket_of(puppet.collector)[1:]
    copy = shutil.copy(program("puppet"), user_sonde.folder)

    def join_and_ask(halves, order):
        session = ".".join([version, name, *halves, rest])
        env = {"LD_PRELOAD": user_sonde.agent, "SONDE_SESSION": session}
        assert as_user(copy, order, env=env).stdout == f"done {order}\n"
        ask = ["/usr/bin/python3", "-c", ASK_FOR_THE_HEAP, listener, version, *halves]
        return as_user(*ask, text=False).stdout

    for guess in (["0", "0"], [secret[0], "0"], ["0", secret[1]]):
        assert join_and_ask(guess, "leak 20000") == b""
    assert b"\x1f\x8b" in join_and_ask(secret, "leak 300000")
    done = puppet.run.wait()
    allocs = puppet.profile("allocs")
    assert (allocs.flat("leak"), fact(allocs, "processes")) == (301000, 2)
    for report in (done.stderr, sonde("report", puppet.folder).stdout):
        assert "Connections refused: 6. They lacked the session's secret." in report


def test_sonde_under_sonde_gives_the_program_to_the_inner_one(sonde):
    inner = [sonde.path, "run", "-o", "inner", *EXACT, program("puppet"), "leak 5000", "exit 4"]
    outer = sonde.record(*inner, settings=EXACT, status=4)
    assert Profile("inner/heap.pb.gz").flat("leak") == 5000
    assert outer.profile("allocs").flat("leak") == 0
    assert "has a `sonde run` of its own" in " ".join(outer.stderr.split())
