"""The setting `event`, and stacks that go on into the kernel."""

import os
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import free_port, program, tool
from support.profile import Profile
from support.pyroscope import Pyroscope

PAGES = {"touch_in_main": 4000, "touch_in_thread": 2000, "touch_in_child": 1000}
PERIOD = 101
KERNEL = "[kernel.kallsyms]"
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

pytestmark = pytest.mark.skipif(PARANOID > 2, reason="perf events are forbidden")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture(params=["sonde", "user_sonde"])
def any_sonde(request):
    return request.getfixturevalue(request.param)


def start(sonde, how, *settings, arguments=(), through=()):
    """The program, waiting for its line, and the `sonde` that records it to the folder `out`."""
    shutil.copy(program("faults"), sonde.folder)
    recorder = [*through, sonde.path, how, "-o", "out", *settings]
    prefix = [*recorder, "--"] if how == "run" else []
    host = sonde.runner.start(*prefix, "./faults", *arguments, stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    if how == "run":
        return host, host
    attached = sonde.runner.start(*recorder, "--outside", host.pid)
    attached.wait_for_output("Ctrl-C stops")
    return host, attached


def fault(host):
    """The kernel's counts: since the line was sent, and in all."""
    host.send("go")
    host.wait_for_output("faults ")
    return map(int, host.stdout.split()[-2:])


def finish(sonde, host, recorder, name):
    host.wait()
    if recorder is not host:
        recorder.wait()
    return Profile(sonde.folder / "out" / f"{name}.pb.gz")


def assert_pages(profile, period=PERIOD):
    """The three threads may swap what they have counted towards their next samples."""
    for name, pages in PAGES.items():
        least = pages - 3 * period - profile.cum("[unsampled]")
        assert least <= profile.cum(name) <= pages + 3 * period + 10, name


def in_kernel(frame):
    return frame.mapping is not None and frame.mapping.file == KERNEL


@pytest.mark.parametrize("how", ["run", "attach"])
def test_faults_are_where_they_happened_and_sum_to_the_kernels_count(any_sonde, how):
    host, recorder = start(any_sonde, how, "--event", "page-faults")
    since, in_all = fault(host)
    profile = finish(any_sonde, host, recorder, "page-faults")
    assert (profile.types, profile.period) == (["samples", "page-faults"], PERIOD)
    assert_pages(profile)
    # Ending faults too, and getrusage also has the pages that the kernel takes ahead.
    assert sum(PAGES.values()) <= profile.total() <= (in_all if how == "run" else since) + 150
    assert all(s.stack[-1] == "_start" for s in profile.samples if "touch_in_main" in s.stack)
    loading = [s for s in profile.samples if "_dl_start" in s.stack]
    assert all("[truncated]" not in s.stack for s in loading)
    [row] = [f for f in any_sonde.json("report", "out")["findings"] if f["id"] == "event"]
    assert row["profile"] == "page-faults" and row["rows"][0]["name"].startswith("touch")
    if how == "run":
        assert (any_sonde.folder / "out/heap.pb.gz").exists()


def test_it_is_served_pushed_and_in_the_history(sonde):
    server, port = Pyroscope(), free_port()
    try:
        settings = ["--event=minor-faults/211", f"--http=127.0.0.1:{port}", "--push", server.url]
        host, _ = start(sonde, "run", *settings, "--push-every=1s")
        fault(host)
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/debug/pprof/minor-faults") as answer:
            assert_pages(Profile(answer.read()), 211)
        saved = finish(sonde, host, host, "minor-faults")
        pushes = server.named("minor_faults")
        assert sum(push.profile.total() for push in pushes) == saved.total()
        assert not server.violations
    finally:
        server.close()
    past = sonde.top("--profile=minor-faults", sonde.folder / "out/history.sonde")
    assert past["total"] == saved.total()
    assert past["by_name"]["touch_in_main"]["cum"] == saved.cum("touch_in_main")


def test_a_burst_that_overflows_the_rings_keeps_its_total(user_sonde):
    host, recorder = start(user_sonde, "attach", "--event", "page-faults/1")
    recorder.send_signal(signal.SIGSTOP)
    since, _ = fault(host)
    recorder.send_signal(signal.SIGCONT)
    profile = finish(user_sonde, host, recorder, "page-faults")
    assert sum(PAGES.values()) <= profile.total() <= since + 150
    assert profile.cum("[unsampled]") > 0


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("page-fault", "there is no event 'page-fault'; choose from page-faults, "),
        ("page-faults/0", "how many events make a sample"),
        ("context-switches", "kernel.perf_event_paranoid=1"),
        ("cycles", "this machine has no counter for it"),
    ],
)
def test_an_event_that_cannot_be_had_is_refused_before_the_start(user_sonde, event, cause):
    if event == "context-switches" and PARANOID < 2:
        pytest.skip("anyone may see the kernel here")
    if event == "cycles" and any(Path("/sys/bus/event_source/devices").glob("cpu*")):
        pytest.skip("this machine has counters")
    refused = user_sonde("run", "-o", "out", "--event", event, "--", "touch", "ran", status=125)
    assert cause in refused.stderr
    assert not list(user_sonde.folder.iterdir())


@needs_root
def test_stacks_go_on_into_the_kernel_without_telling_where_it_is(sonde):
    host, recorder = start(sonde, "attach", "--cpu-hz=500", arguments=["copy"])
    cpu = finish(sonde, host, recorder, "cpu")
    assert cpu.cum("vfs_read") > cpu.total() / 2
    listed = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    starts = {row[2]: int(row[0], 16) for row in listed if row[1] in "tT"}
    for sample in cpu.samples:
        if {"vfs_read", "copy_zeros"} <= set(sample.stack):
            count = sum(map(in_kernel, sample.frames))
            assert all(map(in_kernel, sample.frames[:count]))
            assert sample.stack[count + 1] == "copy_zeros"
            frame = sample.frames[sample.stack.index("vfs_read")]
            offset = frame.address - 0xFFFFFFFF00000000
            assert 0 <= offset - (starts["vfs_read"] - starts["_stext"]) < 4096
    hidden = sonde.top(r"-hide=kernel\.kallsyms", sonde.folder / "out")
    assert hidden["rows"][0]["name"] == "read"
    assert "% in the kernel " in " ".join(recorder.stderr.split())
    assert "read ← copy_zeros" in recorder.stderr


@needs_root
def test_hidden_kernel_addresses_are_explained(sonde):
    if PARANOID < 2:
        pytest.skip("anyone may see the addresses here")
    without = [tool("setpriv"), "--bounding-set=-syslog"]
    host, recorder = start(sonde, "attach", arguments=["copy"], through=without)
    cpu = finish(sonde, host, recorder, "cpu")
    assert cpu.total(where=lambda s: s.stack[:2] == ["[kernel]", "read"]) > cpu.total() / 2
    assert "CAP_SYSLOG" in sonde("report", sonde.folder / "out").stdout


def test_the_kernel_stays_in_a_report_of_perfs_text(sonde):
    Path("perf.txt").write_text(
        "dd 7 1.000000: 250000 cpu-clock:\n"
        "\tffffffff81000010 chacha_permute+0x10 ([kernel.kallsyms])\n"
        "\tffffffff81000110 vfs_read+0x10 ([kernel.kallsyms])\n"
        "\t           f8010 read+0x10 (/absent/libc.so.6)\n\n"
    )
    assert "chacha_permute ← vfs_read" in sonde("report", "perf.txt").stdout
