"""The text of the real `perf script`, in the forms that its options give."""

import collections
from pathlib import Path

import pytest

from support import ROOT, Profile, program, run
from support.paths import tool

NAMES = ["app", "io 2: flush", "worker 1:", "#1 worker", "# x", "1.5: x", "a 12 [003] 1.0:"]
NAMES += ["12345", "cafe", "face 10", "x cycles:", "[ET_NET 0]", "a;b 1", "|6", ""]
LIKE_FIELDS = {"a 12 [003] 1.0:", "12345"}  # Only a time after them shows that they are names.
PERIOD = 1_000_000

# Where no field follows the name, nothing tells a name such as "x cycles:" from fields.
WITH_THREADS = [
    "",
    "--header --ns -F +pid",
    "--show-task-events --show-mmap-events --show-switch-events",
    "-F +misc,+tod",
    "-F +insn,+insnlen",
    "-F +addr",
    "-F comm,tid,time,period,ip,sym,dso",
    "-F comm,tid,cpu,period,event,ip,sym",
    "-F comm,tid,event,ip,sym,dso",
    "-F comm,pid,tid,ip,sym",
    "-F comm,period,event,ip,sym",
    pytest.param("-F +srcline,+srccode", marks=pytest.mark.slow),
]
WITHOUT_THREADS = ["-F comm,ip,sym", "-F ip,sym", "-F tid,ip,sym,dso", "-F time,ip,sym,symoff"]


@pytest.fixture(scope="module", params=["stacks", "flat"])
def recorded(request, tmp_path_factory):
    """A recording, and its samples by thread and by function as `perf report` counts them."""
    data = tmp_path_factory.mktemp("perf") / "perf.data"
    options = f"-N -e cpu-clock:u -c {PERIOD} -d --sample-cpu -k monotonic --switch-events".split()
    options += ["-g"] * (request.param == "stacks")
    command = [program("odd_threads"), *NAMES]
    done = run(tool("perf"), "record", *options, "-o", data, *command, status=None)
    if done.returncode != 0 and "perf_event" in done.stderr:
        pytest.skip("the kernel does not allow perf events here")

    def report(key):
        options = ["--no-children", "-g", "none", "-t", "\x01", "-F", f"sample,{key}"]
        counts = collections.Counter()
        for line in run(tool("perf"), "report", "-i", data, *options).stdout.splitlines():
            if "\x01" in line and not line.startswith("#"):
                count, name = line.split("\x01")[:2]
                counts[name.strip().removeprefix("[.] ")] += int(count)
        return counts

    return data, report("comm"), report("sym")


def read(sonde, text):
    done = sonde("convert", "-symbolize=none", "-o", "out.pb.gz", "-", input=text)
    return Profile("out.pb.gz"), done.stderr


@pytest.mark.parametrize("options", WITH_THREADS + WITHOUT_THREADS)
def test_every_form_has_the_samples_that_perf_reports(sonde, recorded, options):
    data, threads, functions = recorded
    profile, warnings = read(
        sonde, run(tool("perf"), "script", "-i", data, *options.split()).stdout
    )
    assert not warnings
    assert len(profile.samples) == functions.total()
    assert sum(sample.stack[0] == "spin" for sample in profile.samples) == functions["spin"] > 0
    if options not in WITHOUT_THREADS:
        found = profile.by_label("thread", "samples")
        has_time = "comm" not in options or "time" in options
        names = [name for name in NAMES if name and (has_time or name not in LIKE_FIELDS)]
        assert {name: found.get(name, 0) for name in names} == {n: threads[n] for n in names}
    if "period" in options or "-F " not in options:
        assert {max(sample.values.values()) for sample in profile.samples} == {PERIOD}


def test_frames_may_start_in_the_first_column(sonde):
    text = "app 700 cycles:\nffffffff81000010 work ([kernel.kallsyms])\n     401110 main (/a)\n\n"
    profile, warnings = read(sonde, text * 2)
    assert ([s.stack for s in profile.samples], warnings) == ([["work", "main"]] * 2, "")


def test_perfs_own_messages_and_losses_are_reported(sonde):
    text = "Warning:\nProcessed 9 events and lost 1 chunks!\n"
    profile, warnings = read(sonde, text + (ROOT / "tests/fuzz/perf_script/details").read_text())
    assert profile.by_label("thread", "cycles:u") == {"#1 io 2:": 1000, "app": 500}
    assert "perf lost 9 events" in warnings
    assert "skipped 2 lines" in warnings


@pytest.mark.parametrize(
    ("small", "big", "name"),
    [
        ("cpu_atom/cycles/", "cpu_core/cycles/", "cycles"),
        ("cpu_atom/cycles/P", "cpu_core/cycles/P", "cycles"),
        ("cpu_atom/cycles:P/", "cpu_core/cycles:P/", "cycles"),
        ("cpu_atom/cycles/Pu", "cpu_core/cycles:P/u", "cycles:u"),
        ("cpu_atom/cycles/:u", "cpu_core/cycles:ppu/", "cycles:u"),
        ("armv8_cortex_a53/cycles/P", "armv8_cortex_a72/cycles/P", "cycles"),
    ],
)
def test_kinds_of_core_are_summed(sonde, small, big, name):
    """No such processor is at hand: the spellings are those of perf's source and mailing list."""
    events = [(small, 300), (big, 5000), ("cpu_core/instructions/", 70), ("cpu_core/cycles/k", 1)]
    lines = (f"app 7 1.5: {period} {event}:\n\t10 work (/a)\n\n" for event, period in events)
    Path("script").write_text("".join(lines))
    table = sonde.top("script")
    assert (table["sample_type"], table["total"]) == (name, 5300)
    for event, period in events:
        assert sonde.top("-sample_index", event, "script")["total"] == period
