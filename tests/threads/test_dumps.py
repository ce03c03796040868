"""Where every thread is, now and over time."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from dumped_host import Host, functions, is_timed_futex_wait, sleeping_calls

from support import Profile, assert_share, free_port, program, wait_until
from support.clocks import own_clocks
from support.puppet import collector_of, stop

WALL_PERIOD_NS = 10e6
STATES = {
    "parked": "io",
    "on_condition": "cond",
    "on_semaphore": "sem",
    "on_sleep": "sleep",
    "on_epoll": "io",
    "on_read": "io",
    "on_stdio": "io",
    "on_file_lock": "io",
    "in_handler": "io",
    "computing": "running",
}


def settled(sonde, settings=(), build="parked"):
    def has_settled(dump):
        states = {name: thread["state"] for name, thread in dump["by_name"].items()}
        return states == STATES and "compute" in functions(dump["by_name"]["computing"]["stack"])

    host = Host(sonde, shutil.copy(program(build), sonde.folder / "parked"), settings=settings)
    host.dump_when(has_settled, "every thread to be in its place")
    return host


@pytest.fixture(scope="module")
def host(module_sonde):
    return settled(module_sonde)


@pytest.mark.parametrize("build", ["parked", "parked_framed", "parked_plain"])
def test_every_thread_has_a_whole_stack_without_sondes_frames(sonde, build):
    threads = settled(sonde, build=build).dump()["by_name"]
    for name, thread in threads.items():
        assert (name if name != "parked" else "main") in functions(thread["stack"])
        assert "[truncated]" not in functions(thread["stack"])
        assert not any("src/agent" in frame["file"] for frame in thread["stack"])
    assert functions(threads["on_read"]["stack"]).count("read_deeply") == 20
    assert functions(threads["in_handler"]["stack"])[0] == "read_in_handler"
    assert threads["computing"]["stack_is_sample"]


def test_time_waited_follows_the_clock(host):
    clocks, waited = [], []
    for _ in range(2):
        clocks.append(time.monotonic_ns())
        waited.append(host.dump()["by_name"]["on_condition"]["waited_ns"])
        clocks.append(time.monotonic_ns())
    assert clocks[2] - clocks[1] <= waited[1] - waited[0] <= clocks[3] - clocks[0]


def test_no_sleeper_is_woken(host):
    sleepers = [thread["id"] for thread in host.dump()["threads"] if thread["state"] != "running"]

    def switches():
        files = [Path(f"/proc/{host.pid}/task/{tid}/status") for tid in sleepers]
        return [line for file in files for line in file.read_text().splitlines() if "ctxt" in line]

    before = switches()
    host.dump()
    host.get("wall?seconds=1")
    assert switches() == before


def test_threads_profile_counts_each_thread_once(host):
    profile = Profile(host.get("threads"))
    assert profile.units == {"threads": "count"}
    assert {s.labels["thread"]: s.labels["state"] for s in profile.samples} == STATES
    assert (profile.total(), profile.cum("on_sleep")) == (len(STATES), 1)


def test_wall_window_gives_each_thread_its_length(host):
    start = time.monotonic_ns()
    wall = Profile(host.get("wall?seconds=2"))
    elapsed = time.monotonic_ns() - start
    assert 2e9 <= wall.duration_ns <= elapsed
    assert wall.units == {"samples": "count", "wall": "nanoseconds"}
    for name, state in STATES.items():
        function = {"parked": "main"}.get(name, name)
        seen = wall.cum(function, thread=name, state=state)
        assert 2e9 - WALL_PERIOD_NS <= seen <= elapsed + WALL_PERIOD_NS, name


def test_command_takes_a_pid_or_any_form_of_address(host):
    address = host.url.removeprefix("http://")
    for source in f"pid:{host.pid}", address, f"{host.url}/", f"{host.url}/debug/pprof/threads":
        text = host.sonde("threads", source).stdout
        assert text.startswith(f"parked (pid {host.pid}): 10 threads")
        assert '"on_semaphore" [sem, ' in text


@pytest.mark.slow
def test_wall_of_a_whole_run_and_the_last_dump_are_saved(sonde):
    start = time.monotonic_ns()
    host = settled(sonde, ["--wall"])
    early = wait_until(lambda: Profile(host.get("wall?seconds=1")).cum("on_sleep"), "a look")
    seen = time.monotonic_ns()
    host.get("wall?seconds=2")
    least = time.monotonic_ns() - seen + early
    host.run.wait()
    most = time.monotonic_ns() - start
    slept = Profile(host.folder / "wall.pb.gz").cum("on_sleep", state="sleep")
    assert least - 2 * WALL_PERIOD_NS <= slept <= most
    assert Profile(host.folder / "threads.pb.gz").cum("on_condition") == 1
    assert "as it ended" in sonde("threads", host.folder).stdout


def reads_of(task: Path) -> int:
    return int(re.search(r"syscr: (\d+)", (task / "io").read_text())[1])


def test_last_dump_has_sleepers_that_nobody_asked_about(sonde):
    # The looks for `block` read /proc too, and would be taken for the one that is awaited.
    command = ["sh", "-c", 'echo $$; read go; exec "$0"', program("parked")]
    host = Host(sonde, *command, settings=["--block-rate", 0])
    collector = collector_of(host.run.pid)
    stop(collector)
    host.run.send("go")
    wait_until(lambda: len(sleeping_calls(host.pid)) == len(STATES) - 1, "the waits")
    reads = {task: reads_of(task) for task in Path(f"/proc/{collector}/task").iterdir()}
    os.kill(collector, signal.SIGCONT)

    def has_looked():
        """One of its threads has read /proc for each of the program's, and awaits its next turn."""
        busy = [task for task in reads if reads_of(task) >= reads[task] + 2 * len(STATES)]
        calls = sleeping_calls(collector)
        return any(is_timed_futex_wait(calls[task]) for task in busy if task in calls)

    wait_until(has_looked, "a look before the first save", timeout=15)
    os.kill(host.pid, signal.SIGKILL)
    host.run.wait(137)
    threads = {thread["name"]: thread for thread in sonde.json("threads", host.folder)["threads"]}
    for name in "on_stdio", "on_read":
        assert threads[name]["state"] == "io"
        assert name in functions(threads[name]["stack"])


def test_fibers_have_rows_of_their_own(sonde):
    host = Host(sonde, program("fibers_at_rest"))
    dump = host.dump_when(lambda d: d["by_name"]["fibers_at_rest"]["state"] == "io", "the read")
    fibers = {row["name"]: row for row in dump["threads"] if row["kind"] == "fiber"}
    assert {name: row["state"] for name, row in fibers.items()} == {
        "waiting": "sleep",
        "yielded": "runnable",
        "unstarted": "runnable",
        "current": "io",
    }
    for name, row in fibers.items():
        assert name in functions(row["stack"])
    assert fibers["waiting"]["labels"] == {"request": "7"}
    assert "1 thread (1 io), 4 fibers" in host.text()
    assert Profile(host.get("threads")).total() == 4


@pytest.mark.slow
def test_wall_shares_match_the_programs_own_clock(sonde):
    """On one core, where the collector mostly runs while the program sleeps."""
    core = {min(os.sched_getaffinity(0))}
    start = time.monotonic_ns()
    host = Host(
        sonde,
        program("phases"),
        settings=["--wall"],
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    early = wait_until(lambda: Profile(host.get("wall?seconds=1")).total(thread="phases"), "a look")
    own = own_clocks(host.run.wait().stdout.partition("\n")[2])
    whole_run = time.monotonic_ns() - start
    on_cpu, total = own.pop("cpu"), sum(own.values())
    wall = Profile(host.folder / "wall.pb.gz")
    for name, elapsed in own.items():
        assert_share(wall.cum(name, thread="phases") / total, elapsed / total, 100)
    assert wall.total(thread="phases", state="running") > 0.8 * on_cpu
    assert early + total - 2 * WALL_PERIOD_NS <= wall.total(thread="phases") <= whole_run


def test_running_time_before_a_threads_first_sample_goes_to_that_sample(sonde):
    wall = sonde.record(program("relay"), 45, settings=["--wall", "--cpu-hz", 50]).profile("wall")
    assert wall.total(thread="runner", state="running") > 0
    assert wall.share("[truncated]", thread="runner", state="running") < 0.08


def test_running_time_of_threads_without_samples_is_still_counted(sonde):
    wall = sonde.record(program("relay"), 45, settings=["--wall", "--cpu-hz", 0]).profile("wall")
    assert wall.total(state="running") > wall.total(state="join") / 2 > 0


def test_stopped_program_is_still_dumped(sonde):
    host = settled(sonde)
    os.kill(host.pid, signal.SIGSTOP)
    dump = host.dump_when(lambda d: d["by_name"]["computing"]["state"] == "stopped", "the stop")
    assert "computing" in functions(dump["by_name"]["computing"]["stack"])


def test_names_cannot_reach_the_terminal_as_controls(sonde):
    script = "import os; open('/proc/self/comm', 'w').write('a) \\x1b[2J\\nb'); print(os.getpid())"
    host = Host(sonde, "/usr/bin/python3", "-uc", script + "; input()")
    assert list(host.dump()["by_name"]) == ["a) \x1b[2J\nb"]
    assert '"a) \\x1b[2J\\x0ab"' in host.text()


def test_sources_without_a_dump_are_explained(sonde, tmp_path):
    (tmp_path / "cpu.pb.gz").touch()
    for source, cause in [
        (tmp_path, "holds no thread dump"),
        ("cpu.pb.gz", "pid:N, a URL or a recording"),
        ("absent", "No such file"),
        ("pid:4194305", "there is no process 4194305"),
        ("pid:x", "pid:x"),
        (f"127.0.0.1:{free_port()}", "127.0.0.1"),
    ]:
        assert cause in sonde("threads", source, status=1).stderr
    assert "usage" in sonde("threads", status=2).stderr
