"""Full disks, low limits, missing folders and filtered system calls."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import Profile, check_trace, program, run, wait_until
from support.puppet import EXACT, Puppet, fact, visible_comments, wait_for_saved

NAMESPACE = ["unshare", "--map-root-user", "--mount"]
ORDERS = ["leak 5000", "spin 100", "threads 2", "forks 2"]
MIB = 1 << 20


def after(script):
    """Runs what follows it in a private view of the file systems, as the script left that."""
    if run(*NAMESPACE, "true", status=None).returncode != 0:
        pytest.skip("this system allows no namespaces")
    return [*NAMESPACE, "sh", "-c", f'{script} && exec "$@"', "sh"]


def record(sonde, through=(), within=(), output="out", **options):
    command = ["run", "-o", output, *EXACT, *within, program("puppet"), *ORDERS]
    done = sonde.runner.run(*through, sonde.path, *command, **options)
    assert done.stdout.splitlines() == [f"done {order}" for order in ORDERS]
    return " ".join(done.stderr.split())


def leaked():
    return Profile("out/allocs.pb.gz").flat("leak")


def test_a_root_without_urandom_loses_nothing(sonde):
    hide = "touch null && mount --bind /dev/null null && mount -t tmpfs none /dev"
    record(sonde, after(f"{hide} && touch /dev/null && mount --bind null /dev/null"))
    assert leaked() == 7000


def test_on_a_full_disk_the_recording_is_saved_elsewhere(sonde):
    Path("disk").mkdir()
    fill = "mount -t tmpfs -o size=16k none disk && ! cat /dev/zero 2>/dev/null >disk/filler"
    said = record(sonde, after(fill), output="disk/out", env={"TMPDIR": sonde.folder})
    assert "No space left on device" in said
    rescued = re.search(r"is in (\S+) instead", said)[1]
    assert Profile(f"{rescued}/allocs.pb.gz").flat("leak") == 7000


@pytest.mark.slow
def test_a_disk_that_fills_keeps_the_last_files_and_is_tried_again(sonde):
    Path("disk").mkdir()
    through = after("mount -t tmpfs -o size=1m none disk")
    folder = sonde.folder / "disk/out"
    puppet = Puppet(
        sonde, "leak 1000", settings=[*EXACT, "--trace", "-v"], through=through, folder=folder
    )
    seen = Path(f"/proc/{puppet.pid}/root{folder}")
    os.kill(puppet.collector, signal.SIGTERM)
    puppet.run.wait_for_output("saved")
    run("sh", "-c", 'cat /dev/zero >"$0"', seen / "../filler", status=1)
    puppet.do("leak 20000")
    puppet.run.wait_for_output("No space left on device; recording goes on")
    assert Profile(seen / "heap.pb.gz").flat("leak") == 1000
    assert sonde.top("--profile", "heap", f"{seen}@..")["by_name"]["leak"]["flat"] >= 1000
    assert (
        sonde.top("--profile", "heap", f"pid:{puppet.pid}@..")["by_name"]["leak"]["flat"] == 21000
    )
    (seen / "../filler").unlink()
    disk = os.open(seen, os.O_RDONLY)  # Keeps it mounted.
    assert "instead" not in puppet.run.wait().stderr
    kept = shutil.copytree(f"/proc/self/fd/{disk}", Path("kept"))
    os.close(disk)
    assert Profile(kept / "heap.pb.gz").flat("leak") == 21000
    assert sonde.top("--profile", "heap", f"{kept}@..")["by_name"]["leak"]["flat"] == 21000
    assert not list(kept.glob("*.tmp"))
    check_trace(kept)


def test_with_no_room_anywhere_the_command_still_runs_and_the_loss_is_told(sonde):
    shown = 'ulimit -f 0; "$@" 2>&1; echo "status $?"'
    command = [sonde.path, "run", "-o", "out", program("puppet"), "exit 3"]
    said = run("sh", "-c", f"({shown}) | cat", "sh", *command, env={"TMPDIR": sonde.folder}).stdout
    assert "is lost" in said and "status 3" in said


@pytest.mark.unsanitized("the sanitizer needs /proc")
def test_without_proc_everything_but_resident_memory_is_recorded(sonde):
    said = record(sonde, after("mount -t tmpfs none /proc"))
    assert "/proc is not mounted" in said
    assert leaked() == 7000
    assert Profile("out/cpu.pb.gz").cum("spin") > 0


def test_no_temporary_folder_is_needed(sonde):
    seal = "mount --rbind $d $d && mount -o remount,bind,ro $d"
    script = f"mount --bind . . && for d in /tmp /var/tmp /dev/shm; do {seal}; done"
    script += ' && cd "$PWD" && ! mktemp -p /tmp 2>/dev/null'
    assert "sonde:" not in record(sonde, after(script), env={"TMPDIR": "/no/such/folder"})
    assert leaked() == 7000


@pytest.mark.unsanitized("the sanitizer needs more than these limits")
@pytest.mark.parametrize("limit", ["--nofile=32", "--as=200000000", "--stack=200000"])
def test_low_limits_on_both_halves_lose_nothing(sonde, limit):
    record(sonde, ["prlimit", limit])
    assert leaked() == 7000


def test_a_host_with_no_descriptor_to_spare_runs_and_the_report_says_so(sonde):
    said = record(sonde, within=["prlimit", "--nofile=4"])
    assert "`ulimit -n`" in said and "no samples" in said


@pytest.mark.parametrize("spare", [1, 2, 4, 8])
def test_a_host_with_little_address_space_is_recorded(sonde, spare):
    """The loader needs 3 MiB for the program and libc, and room for the agent's own file."""
    limit = (3 + spare) * MIB + int(run("size", sonde.agent).stdout.split()[-3])
    command = ["prlimit", f"--as={limit}", program("puppet"), "leak 5000", "spin 20"]
    recording = sonde.record(*command, settings=EXACT)
    assert recording.stdout == run(*command).stdout
    assert recording.profile("allocs").flat("leak") == 5000, recording.stderr


def test_more_processes_than_descriptors_are_all_recorded(sonde):
    command = ["run", "-o", "out", *EXACT, program("puppet"), "crowd 100"]
    sonde.runner.run("prlimit", "--nofile=48", sonde.path, *command)
    assert leaked() == 100000


def test_without_pending_signals_the_report_names_the_limit(sonde):
    assert "ulimit -i" in record(sonde, ["prlimit", "--sigpending=0"])
    assert leaked() == 7000


@pytest.mark.parametrize(
    "call", ["memfd_create", "socket", "connect", "sendmsg", "ftruncate", "fcntl"]
)
def test_a_filter_that_keeps_the_agent_from_starting_is_reported(sonde, call):
    assert "has no samples" in record(sonde, within=[program("forbid"), call])
    assert "seccomp" in visible_comments(Profile("out/cpu.pb.gz"))


@pytest.mark.parametrize("call", ["timer_create", "timer_settime"])
def test_a_filter_on_timers_costs_only_the_cpu_profile(sonde, call):
    record(sonde, [program("forbid"), call])
    assert "seccomp" in visible_comments(Profile("out/cpu.pb.gz"))
    assert leaked() == 7000


@pytest.mark.parametrize(
    "call",
    [
        "clock_getres",
        "getcwd",
        "getrusage",
        "getsockopt",
        "prctl",
        "readlinkat",
        "setsockopt",
        "sigaltstack",
        "timer_delete",
    ],
)
def test_a_filter_on_any_other_call_loses_nothing(sonde, call):
    said = record(sonde, within=[program("forbid"), call])
    cpu = Profile("out/cpu.pb.gz")
    assert (leaked(), fact(cpu, "processes")) == (7000, 3)
    assert cpu.cum("spin") > 0
    assert "has no samples" not in said and "seccomp" not in said


@pytest.mark.parametrize("call", ["gettid", "rt_sigaction"])
def test_a_filter_on_what_a_timers_signal_needs_costs_only_the_cpu_profile(sonde, call):
    """With perf events it would be sampled from outside. ptrace spares a program with a filter."""
    refusing = [program("forbid"), "perf_event_open"]
    assert "seccomp" in record(sonde, refusing, within=[program("forbid"), call])
    assert (leaked(), Profile("out/cpu.pb.gz").cum("spin")) == (7000, 0)


def test_a_filter_on_both_calls_that_check_memory_costs_stacks_but_no_totals(sonde):
    record(sonde, within=[program("forbid"), "getcwd"], output="whole")
    forbid = program("forbid")
    said = record(sonde, within=[forbid, "rt_sigprocmask", forbid, "process_vm_readv"])
    allocs = Profile("out/allocs.pb.gz")
    assert allocs.total() == Profile("whole/allocs.pb.gz").total()
    assert allocs.cum("[truncated]") >= 7000 and "of stacks truncated" in said
    assert Profile("out/cpu.pb.gz").cum("spin") > 0


@pytest.mark.parametrize(
    "call",
    [
        "after-4.18",
        "pidfd_open",
        "futex_waitv",
        "getrandom",
        "close_range",
        "process_vm_readv",
        "madvise",
    ],
)
def test_an_older_kernel_or_a_stricter_container_loses_nothing(sonde, call):
    command = ["run", "-o", "out", *EXACT, program("puppet"), "forks 3", "small 300000"]
    done = sonde.runner.run(program("forbid"), call, sonde.path, *command)
    assert "will not find this recording" not in done.stderr
    allocs = Profile("out/allocs.pb.gz")
    assert (allocs.flat("leak"), allocs.flat("churn_small")) == (3000, 30000000)


def test_near_the_cgroups_limit_everything_is_saved_at_once(sonde):
    """Plain files stand in for a cgroup, to set its figures; test_real_kernel.py has real ones."""
    names = {"limit": ["memory.max", "memory/memory.limit_in_bytes"]}
    names["use"] = ["memory.current", "memory/memory.usage_in_bytes"]
    Path("cgroup/memory").mkdir(parents=True)

    def set_value(kind, value):
        for name in names[kind]:
            Path("draft").write_text(f"{value}\n")
            Path("draft").rename(f"cgroup/{name}")

    set_value("limit", 256 * MIB)
    set_value("use", 50 * MIB)
    through = after("mount --bind cgroup /sys/fs/cgroup")
    puppet = Puppet(sonde, settings=[*EXACT, "--flight", "5s", "-v"], through=through)
    wait_for_saved(puppet.folder, "heap", bool)
    for step, use in enumerate([200 * MIB, 250 * MIB], 1):
        puppet.do("leak 1000")
        set_value("use", use)
        wait_until(lambda step=step: puppet.run.stderr.count("of the cgroup's") == step)
        heap = wait_for_saved(
            puppet.folder, "heap", lambda heap, use=use: fact(heap, "cgroup_used_bytes") == use
        )
        assert (heap.flat("leak"), fact(heap, "cgroup_limit_bytes")) == (1000 * step, 256 * MIB)
    wait_until((puppet.folder / "trace.sonde").exists)
