"""The table of resident memory, against the kernel's figures and what the program was told."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from hoard import MIB, Hoard, kernel_figure, parts_of, rows_of

from support import Profile, program, tool, wait_until
from support.puppet import fact, state_of
from support.shop import ask

EVERY_PART = [
    f"keep 12 {MIB}",
    f"untouched {256 * MIB}",
    f"map {1 << 30} {10 * MIB}",
    f"zeros {16 * MIB}",
    f"share {6 * MIB}",
    f"file {5 * MIB}",
    f"unseen {4 * MIB}",
    "threads 3 0",
]


def assert_mib(measured: int, expected: float, slack: float = 0.5) -> None:
    assert abs(measured / MIB - expected) <= slack, f"{measured / MIB:.2f} MiB, not {expected}"


def table_at_rest(hoard: Hoard) -> dict:
    """One that equals the kernel's figure, which stood still meanwhile. Before Linux 6.16 the
    kernel's quick count may run ahead of its exact one by a few pages."""

    def look():
        before, table = kernel_figure(hoard.pid), hoard.table()
        return before == kernel_figure(hoard.pid) and (before, table)

    exact, table = wait_until(look, "the program to rest")
    ahead = sum(size for name, size in rows_of(table, "unknown").items() if "page tables" in name)
    assert table["resident_bytes"] - ahead == exact and ahead < MIB
    return table


def test_each_kind_of_memory_is_in_its_part(sonde):
    table = table_at_rest(Hoard(sonde, *EVERY_PART))
    parts = parts_of(table)
    assert_mib(parts["heap"], 12)
    assert_mib(rows_of(table, "heap")["keep_blocks"], 12, 2)
    assert parts["allocator"] < MIB
    assert rows_of(table, "mmap") == {"map_region": 10 * MIB}
    assert_mib(parts["stacks"], 3)
    assert rows_of(table, "files")["map_file"] == 5 * MIB
    assert parts["shared"] == 6 * MIB
    assert 0 < parts["sonde"] < 4 * MIB
    assert_mib(parts["unknown"], 4, 1)
    assert "could not be split" in table["notes"][0]


def test_the_last_page_of_a_large_block_is_the_allocators(sonde):
    """glibc's header pushes each block into one more page."""
    count, size, page = 200, 256 << 10, os.sysconf("SC_PAGESIZE")
    table = table_at_rest(Hoard(sonde, f"keep {count} {size}", settings=["--heap-rate", 1]))
    assert_mib(parts_of(table)["heap"], count * size / MIB, 0.2)
    assert_mib(parts_of(table)["allocator"], count * page / MIB, 0.3)


def test_without_an_agent_it_says_what_it_cannot_split(sonde):
    hoard = Hoard(sonde, *EVERY_PART, "globals", settings=None)
    table = table_at_rest(hoard)
    parts = parts_of(table)
    assert_mib(parts["heap"], 12)
    assert_mib(parts["stacks"], 3)
    assert_mib(rows_of(table, "files")["[hoard]"], 16)
    assert (parts["mmap"], parts["shared"], parts["sonde"]) == (0, 6 * MIB, 0)
    assert_mib(parts["unknown"], 14, 1)
    text = sonde("memory", f"pid:{hoard.pid}").stdout
    assert "mapped with no agent there" in text and "`sonde run`" in text
    assert "libsonde" not in Path(f"/proc/{hoard.pid}/maps").read_text()


def test_a_stopped_process_is_read_and_stays_stopped(sonde):
    hoard = Hoard(sonde, f"keep 4 {MIB}", settings=None)
    hoard.run.send_signal(signal.SIGSTOP)
    wait_until(lambda: state_of(hoard.pid) == "T")
    assert_mib(parts_of(hoard.table())["heap"], 4)
    assert state_of(hoard.pid) == "T"


@pytest.mark.parametrize("settings", [(), None], ids=["run", "outside"])
def test_pages_that_forks_share_count_once(user_sonde, settings):
    """As an ordinary user, who is not shown the numbers of page frames."""
    orders = ["keep 160 100000", f"map {8 * MIB} {8 * MIB}", f"share {6 * MIB}"]
    path = shutil.copy(program("hoard"), user_sonde.folder)
    hoard = Hoard(user_sonde, *orders, *3 * [f"fork {2 * MIB}"], settings=settings, path=path)
    private = kernel_figure(hoard.pid, "Private_Dirty")
    table = hoard.table()
    parts = parts_of(table)
    assert table["processes"] == 4
    assert_mib(parts["heap"], 16e6 / MIB + 3 * 2)
    assert_mib(parts["mmap"] + parts["unknown"], 8, 1)
    assert parts["shared"] == 6 * MIB
    assert parts["files"] < 1.5 * kernel_figure(hoard.pid) - 29 * MIB
    assert kernel_figure(hoard.pid, "Private_Dirty") < private + MIB, "looking has copied pages"
    if settings is not None:
        for kind in ("mapped_space", "resident_space"):
            top = user_sonde.top("--profile", "mmap", "-sample_index", kind, f"pid:{hoard.pid}")
            assert top["total"] == 14 * MIB
        child = Path(f"/proc/{hoard.pid}/task/{hoard.pid}/children").read_text().split()[0]
        assert parts_of(user_sonde.json("memory", f"pid:{child}"))["mmap"] == 8 * MIB


def test_a_recording_has_the_table_at_its_end_and_at_its_peak(sonde):
    hoard = Hoard(sonde, f"keep 4 {MIB}", f"pass 40 {MIB}")
    hoard.table()
    hoard.do("free")
    hoard.table()
    hoard.run.wait()
    table = sonde.json("memory", hoard.folder)
    assert_mib(parts_of(table)["heap"], 4)
    assert_mib(parts_of(table["peak"])["heap"], 44)
    assert sonde.json("memory", "--peak", hoard.folder)["parts"] == table["peak"]["parts"]
    assert sonde.json("memory", hoard.folder / "resident.pb.gz") == table
    text = sonde("memory", hoard.folder).stdout
    assert re.search(r"^Resident .* at its peak.*\n.* heap .*\n.*MiB  make_passing", text, re.M)
    assert Profile(hoard.folder / "resident.pb.gz").total() == table["resident_bytes"]


def test_the_reports_resident_memory_is_that_at_the_exit(sonde):
    hoard = Hoard(sonde, f"pass 40 {MIB}")
    hoard.table()
    hoard.run.send("free\nexit")
    hoard.run.wait()
    heap = Profile(hoard.folder / "heap.pb.gz")
    at_exit = sonde.json("memory", hoard.folder)["resident_bytes"]
    assert fact(heap, "resident_bytes") == at_exit < 20 * MIB < fact(heap, "resident_peak_bytes")


@pytest.mark.slow
def test_the_table_is_kept_though_nobody_asks(sonde):
    """A save shows that the collector has run since the growth."""
    hoard = Hoard(sonde, f"pass 40 {MIB}", settings=["--every", "1s"])
    wait_until(lambda: len(list(hoard.folder.glob("snapshots/*"))) > 0, "a snapshot")
    count = len(list(hoard.folder.glob("snapshots/*")))
    wait_until(lambda: len(list(hoard.folder.glob("snapshots/*"))) > count + 1, "two more")
    hoard.run.send("die")
    hoard.run.wait(137)
    assert_mib(parts_of(sonde.json("memory", hoard.folder))["heap"], 40)


def test_after_a_kill_the_table_and_its_stacks_come_first(sonde):
    hoard = Hoard(sonde, f"keep 10 {MIB}", f"map {40 * MIB} {40 * MIB}")
    hoard.table()
    hoard.run.send("die")
    screen = hoard.run.wait(137).stderr
    assert re.search(
        r"SIGKILL\)\n+Resident .*\n +40.0 MiB +\d+% +mmap\n.*% +heap\n(.*\n)*?"
        r"Largest .*\n +40.0 MiB .* map_region ← \w+ \(mmap\)\n.* keep_blocks ← \w+ \(heap\)",
        screen,
    ), screen
    assert "sonde memory" in screen


def test_over_http(sonde):
    hoard = Hoard(sonde, f"map {8 * MIB} {3 * MIB}", settings=["--http", ":0"])
    port = int(re.search(r"serving http://[\d.]+:(\d+)", hoard.run.stderr)[1])
    assert parts_of(sonde.json("memory", f"127.0.0.1:{port}"))["mmap"] == 3 * MIB
    answer = json.loads(ask(port, "/debug/pprof/resident?format=json").body)
    assert parts_of(answer)["mmap"] == parts_of(answer["peak"])["mmap"] == 3 * MIB
    mappings = Profile(ask(port, "/debug/pprof/mmap").body)
    assert (mappings.total("mapped_space"), mappings.total()) == (8 * MIB, 3 * MIB)
    assert ask(port, "/debug/pprof/resident?format=xml").status == 400
    assert "no ranges" in ask(port, "/debug/pprof/mmap?from=0s").text


def test_what_has_no_table_says_so(sonde):
    folder = sonde.record("true").folder
    assert "not the table" in sonde("memory", folder / "heap.pb.gz", status=1).stderr
    assert "takes no range" in sonde("memory", f"{folder}@0s..1s", status=2).stderr
    (folder / "resident.pb.gz").unlink()
    assert "an earlier release" in sonde("memory", folder, status=1).stderr
    assert "CPU" in sonde("report", folder).stdout
    assert "no process" in sonde("memory", "pid:2147483647", status=1).stderr


def table_when_refused(sonde, hoard, *refusal):
    through = [tool("strace"), "-o", "/dev/null", *refusal]
    command = [sonde.path, "memory", "--format", "json", f"pid:{hoard.pid}"]
    return json.loads(sonde.runner.run(*through, *command).stdout)


@pytest.mark.unsanitized("LeakSanitizer does not work under strace")
def test_older_kernels_give_the_same_table(sonde):
    """Before Linux 6.7, `pagemap` has no ioctl."""
    hoard = Hoard(sonde, *EVERY_PART, settings=None)
    older = table_when_refused(sonde, hoard, "-e", "inject=ioctl:error=ENOTTY")
    for part, size in parts_of(hoard.table()).items():
        assert_mib(parts_of(older)[part], size / MIB)


@pytest.mark.unsanitized("LeakSanitizer does not work under strace")
def test_without_the_right_to_ptrace_the_heap_is_not_guessed(sonde):
    hoard = Hoard(sonde, "keep 10000 1000", settings=None)
    refusal = ["-P", f"/proc/{hoard.pid}/mem", "-e", "inject=openat:error=EACCES"]
    table = table_when_refused(sonde, hoard, *refusal)
    parts = parts_of(table)
    assert parts["heap"] == parts["allocator"] == 0 and parts["unknown"] > 10e6
    unknown = rows_of(table, "unknown")
    assert "the right to ptrace" in max(unknown, key=unknown.get)
    assert "as root" in table["notes"][0]
