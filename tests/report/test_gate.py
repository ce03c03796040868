"""`sonde diff --fail-above` passes only what it has shown, and `sonde report -base`."""

import random
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.writer import write_cpu_profile, write_profile

MS = 10**6
GATE = "diff", "--fail-above=10%"
RUNNING, EXITED, SIGNALED, _, VANISHED = range(5)
HEAP = ("inuse_objects", "count"), ("inuse_space", "bytes")


def comments(**metadata):
    return [f"#sonde:{key}={value}" for key, value in metadata.items()]


def recording(name, used_ms, counts=None, **metadata):
    """A folder as `sonde run` leaves it, of a program that used that much CPU time."""
    counts = {"main;work": round(used_ms / 10)} if counts is None else counts
    known = {
        "processes": 1,
        "ending": EXITED,
        "cpu_actual_ns": round(used_ms * MS),
        "cpu_sampled_ns": sum(counts.values()) * 10 * MS,
    }
    Path(name).mkdir(exist_ok=True)
    write_cpu_profile(f"{name}/cpu.pb.gz", counts, comments=comments(**known | metadata))
    return name


def sides(base, new):
    return [f"-base={recording(f'b{n}', ms)}" for n, ms in enumerate(base)] + [
        recording(f"n{n}", ms) for n, ms in enumerate(new)
    ]


def test_the_kernels_total_decides_where_samples_cannot(sonde):
    files = recording("a", 1000), recording("b", 1230, {"main;work": 104})
    done = sonde(*GATE, *files, status=3)
    assert "Used: 1s to 1.23s (+23.0%) by the kernel's clocks" in done.stdout
    assert "cpu grew from 1s to 1.23s" in done.stderr
    assert "one run a side" in done.stderr
    assert "too little to decide" in sonde(*GATE, "-focus=work", *files, status=1).stderr
    result = sonde.json(*GATE, "a", recording("c", 1050, {"main;work": 130}))
    assert result["gate"]["verdict"] == "passed"
    assert (result["mean"]["new"], result["mean"]["exact"]) == (1050 * MS, True)


def test_a_window_is_not_judged_by_its_recordings_total(sonde):
    files = [
        recording(name, 900_000, {"f": count}, cpu_sampled_ns=900_000 * MS)
        for name, count in (("a", 5000), ("b", 7000))
    ]
    assert "from 50s to 70s" in sonde(*GATE, *files, status=3).stderr


@pytest.mark.parametrize(
    ("base", "new", "status", "said"),
    [
        ([1000, 1002], [1230], 3, "from 1s to 1.23s"),
        ([1000], [1000, 1002, 1001], 0, "within the 10% allowed"),
        ([800, 1000, 1200], [1000, 1200, 1400], 1, "the runs differ too much"),
        ([800, 1000, 1200], [800, 1000, 1200], 1, "the runs differ too much"),
        ([20], [20], 1, "times as much"),
    ],
)
def test_means_are_compared_against_their_spread(sonde, base, new, status, said):
    assert said in sonde(*GATE, *sides(base, new), status=status).stderr


def test_the_margin_is_students(sonde):
    mean = sonde.json("diff", *sides([900, 1000, 1100], [900, 1000, 1100]))["mean"]
    assert mean["noise"] == pytest.approx(2.776 * 100 * MS * (2 / 3) ** 0.5, rel=1e-3)


def test_unequal_sides_show_means(sonde):
    result = sonde.json("diff", *sides([1000, 1000], [1200]))
    assert [row["flat"] for row in result["rows"] if row["name"] == "work"] == [200 * MS]
    variance = 200 / 2**2 + 120
    assert result["total_detail"]["noise"] == pytest.approx(2 * variance**0.5 * 10 * MS)


@pytest.mark.parametrize("is_base", [True, False])
@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ({"ending": SIGNALED, "ending_code": signal.SIGSEGV.value}, "killed by SIGSEGV"),
        ({"ending": SIGNALED, "ending_code": signal.SIGTERM.value}, "end every run alike"),
        ({"ending_code": 139}, "exit status 139"),
        ({"ending": VANISHED}, "without calling exit"),
        ({"ending": RUNNING}, "unfinished"),
        ({"deadlock": "thread 1 waits"}, "deadlocked"),
        ({"cgroup_oom_kills": 1}, "lack of memory"),
        ({"counts": {}}, "no samples"),
        ({"counts": {"f": 5, "g": -1}}, "itself a difference"),
        ({"cpu_sampled_ns": 1, "lost_cpu_ns": 500 * MS}, "dropped"),
    ],
)
def test_an_unsound_run_is_named(sonde, metadata, said, is_base):
    files = [recording("good", 1000), recording("bad", 1000, **metadata)]
    message = sonde(*GATE, *(files[::-1] if is_base else files), status=1).stderr.splitlines()[-1]
    assert "nothing sound to compare" in message
    assert said in message
    assert " bad " in message


def test_servers_may_all_be_stopped(sonde):
    stop = {"ending": SIGNALED, "ending_code": signal.SIGTERM.value}
    sonde(*GATE, recording("a", 1000, **stop), recording("b", 1000, **stop))


def test_a_filter_must_match_on_both_sides(sonde):
    files = recording("a", 9000, {"old": 900}), recording("b", 9000, {"renamed": 900})
    assert "on either side" in sonde(*GATE, "-focus=typo", *files, status=1).stderr
    assert "on the new side" in sonde(*GATE, "-focus=old", *files, status=1).stderr
    assert "in the base" in sonde(*GATE, "-focus=renamed", *files, status=1).stderr


def test_normalizing_judges_only_a_share(sonde):
    base = write_cpu_profile("a.pb.gz", {"main;f": 5000, "main;g": 15000})
    longer = write_cpu_profile("b.pb.gz", {"main;f": 10000, "main;g": 30000})
    worse = write_cpu_profile("c.pb.gz", {"main;f": 4000, "main;g": 6000})
    for all_of_it in [], ["-focus=main"]:
        done = sonde(*GATE, "-normalize", *all_of_it, base, longer, status=1)
        assert "could never fail" in done.stderr
    sonde(*GATE, "-normalize", "-focus=^f", base, longer)
    sonde(*GATE, "-normalize", "-focus=^f", base, worse, status=3)


def heap(path, size, rate=1):
    samples = [("main;keep", (1, size))] if size else []
    return write_profile(path, samples, HEAP, ("space", "bytes", 1), comments(heap_rate=rate))


def test_an_empty_heap_is_zero_only_if_it_was_recorded(sonde):
    sonde(*GATE, heap("leak", 4096), heap("fixed", 0))
    sonde(*GATE, "fixed", "leak", status=3)
    sonde(*GATE, "fixed", "fixed", status=1)
    sonde(*GATE, "leak", heap("off", 0, rate=0), status=1)


@pytest.mark.parametrize("trials", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_seeded_trials(sonde, trials):
    """Simulated runs of a second, which vary by 3%: five a side."""
    chance = random.Random(trials)

    def verdict(factor):
        base, new = ([chance.gauss(ms, 0.03 * ms) for _ in range(5)] for ms in (1e3, 1e3 * factor))
        return sonde(*GATE, *sides(base, new), status=None).returncode

    for factor, right, wrong in (1, 0, 3), (1.2, 3, 0):
        seen = Counter(verdict(factor) for _ in range(trials))
        assert seen[wrong] == 0
        assert seen[right] >= 0.8 * trials


def test_report_says_what_changed(sonde):
    recording("a", 3000, {"main;sort": 100, "main;log": 200})
    recording("b", 5100, {"main;sort": 300, "main;log": 210})
    heap("a/heap.pb.gz", 2**20)
    heap("b/heap.pb.gz", 2**20)
    assert sonde("report", "-base", "a", "b").stdout == (
        "From a to b: one run a side, so noise covers only sampling\n\n"
        "CPU           3.00 s to 5.10 s (+70.0%), by the kernel's clocks\n"
        "     +2.00 s  +200.0%  sort\n"
        "Live heap     1.00 MiB to 1.00 MiB (+0.0%, within noise)\n\n"
        "Next          sonde diff -cum a b  # the callers behind the change\n"
    )
    cpu, _ = sonde.json("report", "-diff_base", "a", "-diff_base", "a", "b")["changes"]
    assert cpu["rows"] == [{"name": "sort", "base": 1000 * MS, "new": 3000 * MS}]
    heap("b/heap.pb.gz", 0, rate=0)
    assert "not compared: b has no samples" in sonde("report", "-base=a", "b").stdout
    assert "sort" in sonde("report", "-base=a/cpu.pb.gz", "b/cpu.pb.gz").stdout


def test_real_recordings(sonde):
    def record(name, seconds, ending="", status=0):
        # The CPU time from before the agent's start is not the recording's.
        code = f"import os, time\nend = time.process_time() + {seconds}\n"
        code += f"while time.process_time() < end: sum(range(9999))\n{ending}"
        sonde("run", "-q", "-o", name, "--", sys.executable, "-c", code, status=status)
        return name

    base, slower = record("base", 0.3), record("slower", 0.6)
    mean = sonde.json("diff", base, slower)["mean"]
    assert mean["exact"]
    assert 300 * MS <= mean["base"] < 600 * MS <= mean["new"]
    sonde(*GATE, base, slower, status=3)
    sonde(*GATE, slower, base)
    killed = record("killed", 0.1, "os.kill(os.getpid(), 9)", status=None)
    assert "killed by SIGKILL" in sonde(*GATE, base, killed, status=1).stderr
    assert "killed by SIGKILL" in sonde("diff", base, killed).stderr
    assert "Caution       killed was killed" in sonde("report", "-base", base, killed).stdout


def test_a_crashed_child_is_not_a_saving(sonde):
    work = f"{sys.executable} -c 'import ctypes; sum(range(5000000)); ctypes.string_at(8)'; true"
    sonde("run", "-q", "-o", "crashed", "--", "sh", "-c", work)
    done = sonde(*GATE, recording("base", 60_000), "crashed", status=1)
    assert "had a process that crashed" in done.stderr
