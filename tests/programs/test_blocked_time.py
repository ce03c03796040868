"""The first screen tells being held up from idleness, and leaves no blocked time out."""

import os
import signal
import socket
import subprocess
import time

import pytest
from blocked_time import BlockedTime
from real_programs import PROGRAMS, SOURCES
from test_hard_hosts import POSTGRES, start_postgresql

from support import Profile, free_port, program, run, tool, wait_for_port, wait_until
from support.clocks import own_clocks
from support.puppet import collector_of, fact, stop


def first_screen(sonde, folder):
    report = sonde.json("report", folder)
    report["totals"] = {finding["id"]: finding.get("total") for finding in report["findings"]}
    report["text"] = sonde("report", folder).stdout
    return report


def record_waiters(sonde, way):
    recording = sonde.record(program("waiters"), way, env={"OMP_WAIT_POLICY": "passive"})
    kernel, block = own_clocks(recording.stdout), recording.profile("block")
    waited = block.total(thread="stepper")
    assert 0.9 * kernel["blocked"] <= waited <= 1.05 * kernel["blocked"] + kernel["queued"], block
    return first_screen(sonde, recording.folder), kernel


@pytest.mark.parametrize(
    ("way", "function"),
    [
        ("condition", "get_token"),
        ("semaphore", "by_semaphore"),
        ("stdio", "by_stdio"),
        ("openmp", "by_openmp"),
        ("system_v", "by_system_v"),
    ],
)
def test_lock_that_is_no_mutex_is_a_lock(sonde, way, function):
    report, _ = record_waiters(sonde, way)
    waiter = report["locks"][0]["waiters"][0]
    assert function in (waiter["name"], waiter["caller"])
    assert function in report["text"].partition("\nLocks ")[2].partition("\nIdle ")[0]


def test_mallocs_own_lock_is_a_lock(sonde):
    report = first_screen(sonde, sonde.record(program("waiters"), "malloc").folder)
    waiter = report["locks"][0]["waiters"][0]
    assert "by_malloc" in (waiter["name"], waiter["caller"])


def test_consumers_of_a_queue_are_idle(sonde):
    report, kernel = record_waiters(sonde, "queue")
    assert report["totals"]["locks"] < kernel["blocked"] / 20
    assert report["totals"]["idle"] > 0.9 * kernel["blocked"]


def test_read_inside_stdio_has_the_programs_stack(sonde):
    report, _ = record_waiters(sonde, "pipe")
    (waits,) = (finding for finding in report["findings"] if finding["id"] == "waits")
    assert (waits["rows"][0]["name"], waits["rows"][0]["reason"]) == ("by_pipe", "io")


def test_long_sleeper_is_counted_while_another_thread_runs(sonde):
    record_waiters(sonde, "long_sleep")


@pytest.mark.parametrize("way", ["io_uring", "page_fault"])
def test_wait_that_is_no_call_of_libcs_has_its_stack(sonde, way):
    if run(program("waiters"), way, status=None).returncode != 0:
        pytest.skip(f"this system forbids what {way} needs")
    recording = sonde.record(program("waiters"), way)
    assert (
        recording.profile("block").cum(f"by_{way}") > 0.7 * own_clocks(recording.stdout)["blocked"]
    )


def test_time_that_no_look_saw_is_a_row_and_rules_out_no_contention(sonde):
    host, folder = sonde.start_recording(program("unseen_sleep"), stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    collector = collector_of(host.pid)
    stop(collector)
    host.send("")
    host.wait_for_output("slept")
    os.kill(collector, signal.SIGCONT)
    live = f"pid:{host.stdout.split()[0]}"
    wait_until(lambda: "\nUnexplained " in sonde("report", live).stdout, "the row")
    host.wait()
    report = first_screen(sonde, folder)
    assert report["totals"]["unexplained"] > 0.7 * 500e6
    assert None not in Profile(folder / "block.pb.gz").by_label("pid")
    assert fact(Profile(folder / "block.pb.gz"), "blocked_actual_ns") > 0.7 * 500e6
    assert "\nUnexplained " in report["text"] and "no contention" not in report["text"]


@pytest.mark.parametrize("way", ["thread", "exit", "_exit", "cancel"])
def test_time_after_the_last_look_is_counted_at_the_end(sonde, way):
    command = [program("last_sleep"), way]
    host, folder = sonde.start_recording(*command, stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    stop(collector_of(host.pid))  # Until the program has ended.
    start_ns = time.monotonic_ns()
    host.send("")
    host.wait()
    most_ns = time.monotonic_ns() - start_ns
    block = Profile(folder / "block.pb.gz")
    unexplained = block.total(thread="sleeper", reason="unknown")
    if way == "cancel":  # It was in a wrapper's wait, so it is no mystery.
        assert unexplained == 0, block
    else:
        assert 0.9 * 300e6 <= unexplained <= most_ns, block


EXECS = """import os, time
count = "i=0; while [ $i -lt %d ]; do i=$((i + 1)); done"
for steps in range(400, 6800, 400):
    start = time.monotonic_ns()
    script = f"{count % 25000}; exec sh -c '{count % steps}'"
    pid = os.posix_spawn("/bin/sh", ["sh", "-c", script], os.environ)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    cpu, queued, _ = map(int, open(f"/proc/{pid}/schedstat").read().split())
    print(pid, time.monotonic_ns() - start - cpu - queued)
    os.wait()"""


def test_time_before_an_exec_is_not_taken_for_blocked_time(sonde):
    recording = sonde.record("/usr/bin/python3", "-c", EXECS)
    block, kernel = recording.profile("block"), own_clocks(recording.stdout)
    waits = {str(pid): ns for pid, ns in block.by_label("pid").items()}
    assert len(kernel) == 16
    for pid, blocked_ns in kernel.items():
        assert waits.get(pid, 0) <= blocked_ns + 10e6, block


@pytest.mark.parametrize("way", ["timed_cycle", "timed_owner_exited"])
def test_stall_is_a_finding_and_no_deadlock(sonde, way):
    host, folder = sonde.start_recording("sh", "-c", f'echo $$; exec "$0" {way}', program("stuck"))
    host.wait_for_output("\n")
    pid = int(host.stdout.split()[0])
    wait_until(lambda: "\nStall " in sonde("report", f"pid:{pid}", status=None).stdout, "a stall")
    os.kill(pid, signal.SIGKILL)
    host.wait(137)
    report = first_screen(sonde, folder)
    assert "stall" in report["totals"] and "deadlock" not in report["totals"]
    assert "with a timeout" in " ".join(report["text"].split())
    assert "no contention" not in report["text"]


GIL = """import concurrent.futures, threading
pool = concurrent.futures.ThreadPoolExecutor(3)
list(pool.map(threading.Event().wait, [0.01] * 3))
threads = [threading.Thread(target=lambda: sum(i * i for i in range(2000000))) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()"""


def test_pythons_gil_is_a_lock_and_its_pool_is_idle(sonde):
    report = first_screen(sonde, sonde.record("/usr/bin/python3", "-c", GIL).folder)
    assert report["locks"][0]["name"] == "GIL"
    assert report["locks"][0]["delay_ns"] > 0.9 * report["totals"]["locks"]
    assert "GIL" in report["text"]
    assert report["totals"]["idle"] > report["totals"]["locks"]


def test_nodes_pool_is_idle_though_its_workers_wake_each_other_to_end(sonde):
    script = "require('fs').stat('.', () => setTimeout(() => {}, 300))"
    recording = sonde.record(tool("node"), "-e", script, env={"UV_THREADPOOL_SIZE": 16})
    block = recording.profile("block")
    assert block.total(reason="cond") > 16 * 250e6
    assert block.total(where=lambda sample: "lock" in sample.labels, reason="cond") < 250e6


@pytest.mark.slow
def test_java_monitor_is_a_lock(sonde):
    run(tool("javac"), "-d", ".", SOURCES / "Monitor.java")
    report = first_screen(sonde, sonde.record(tool("java"), "-cp", ".", "Monitor").folder)
    assert report["locks"][0]["name"] == "Java's monitors"
    assert "Java's monitors" in report["text"]
    assert report["totals"]["idle"] > report["totals"]["locks"]


@pytest.mark.slow
def test_parked_java_threads_are_not_passed_off_as_idle(sonde):
    run(tool("javac"), "-d", ".", SOURCES / "Parked.java")
    command = (tool("java"), "-cp", ".", "Parked")
    report = first_screen(sonde, sonde.record(*command).folder)
    assert "ReentrantLock" in [lock["name"] for lock in report["locks"]]
    assert "java-parked" not in [finding["id"] for finding in report["findings"]]

    report = first_screen(sonde, sonde.record(*command, settings=("--runtimes", "off")).folder)
    (note,) = (finding for finding in report["findings"] if finding["id"] == "java-parked")
    assert "cashier" in note["text"]
    assert "ReentrantLock" in report["text"] and "no contention" not in report["text"]


@pytest.mark.slow
def test_postgresqls_row_locks_are_locks(user_sonde):
    kernel = BlockedTime()
    server, folder, address = start_postgresql(user_sonde, settings=[], on_start=kernel.watch)
    user_sonde.runner.run(POSTGRES / "pgbench", *address, "-c", 8, "-t", 300, "postgres")
    server.stop(signal.SIGINT, status=0)
    kernel.finish()
    report = first_screen(user_sonde, folder)
    assert report["locks"][0]["name"] == "XactLockTableWait"
    assert "XactLockTableWait" in report["text"]
    block = Profile(folder / "block.pb.gz")
    kernel.assert_explained_by(block)
    for sample in block.samples:
        if "ProcSleep" in sample.stack or "secure_read" in sample.stack:
            assert ("lock" in sample.labels) == ("ProcSleep" in sample.stack), sample.stack


@pytest.mark.parametrize("name", ["redis", "memcached"])
def test_idle_server_is_idle(user_sonde, name):
    port, kernel = free_port(), BlockedTime()
    server, folder = user_sonde.start_recording(*PROGRAMS[name].prepare(user_sonde.folder, port))
    kernel.watch(server.pid)
    wait_for_port(port)
    socket.create_connection(("127.0.0.1", port)).close()

    def longest_sleep():
        return max(t.least_ns for p in list(kernel.threads.values()) for t in list(p.values()))

    wait_until(lambda: kernel.threads and longest_sleep() > 1.5e9, "a while of idleness")
    server.stop(status=0)
    kernel.finish()
    kernel.assert_explained_by(Profile(folder / "block.pb.gz"))
    totals = first_screen(user_sonde, folder)["totals"]
    assert (
        sum(totals.get(kind, 0) for kind in ["locks", "waits", "unexplained"]) < totals["idle"] / 20
    )
