"""Perf maps, jitdump files, GDB's interface and __register_frame, from programs/compiler.c."""

import os
import subprocess
from pathlib import Path

import pytest
from generated_support import FAST, attached, findings, is_generated

from support import program, run, tool, wait_until
from support.profile import Profile
from support.puppet import visible_comments

RUNNERS = ("first", "second", "third")


def names_by_caller(cpu):
    """The names that the generated code has under each function that ran it."""
    names = {}
    for sample in cpu.samples:
        leaf, *callers = sample.stack
        is_code = is_generated(sample.frames[0]) or leaf == "[unknown]"
        if is_code and callers[0] in RUNNERS and "[truncated]" not in callers:
            names.setdefault(callers[0], set()).add(leaf)
    return names


@pytest.fixture
def record(sonde, own_maps):
    """Records the steps. At each pause it calls `meanwhile` with the pid, and then has the
    collector catch up, since that finds a process's files only while it lives."""

    def record_steps(steps, *, through=(), settings=(), meanwhile=lambda pid: None):
        command = (*through, program("compiler"), *steps.split())
        running, folder = sonde.start_recording(
            *command, settings=(*FAST, "--http", "unix:socket", *settings), stdin=subprocess.PIPE
        )
        for done in range(steps.split().count("pause")):
            wait_until(lambda done=done: running.stdout.count("paused") > done, "a pause")
            own_maps(running.stdout if not through else "")
            meanwhile(int(running.stdout.split()[-1]))
            run(tool("curl"), "-sfo", "live", "--unix-socket", "socket", "x/debug/pprof/heap")
            running.send("")
        output = running.wait().stdout
        own_maps(output if not through else "")
        return folder, Profile(folder / "cpu.pb.gz")

    return record_steps


@pytest.mark.parametrize("way", ["map", "dump"])
def test_an_address_has_the_name_that_it_had_at_the_time(record, sonde, way):
    folder, cpu = record(f"framed {way}=old first third {way}=new second third pause")
    assert names_by_caller(cpu) == {"first": {"old"}, "second": {"new"}, "third": {"old", "new"}}
    assert {"old", "new"} <= sonde.top(folder / "history.sonde")["by_name"].keys()
    assert "generated" not in findings(sonde, folder)


@pytest.mark.parametrize("way", ["map", "dump"])
def test_a_fork_has_its_parents_names_until_then_and_its_own_after(record, way):
    steps = f"framed {way}=shared first fork second {way}=child third pause end {way}=parent"
    _, cpu = record(steps)
    assert names_by_caller(cpu) == {"first": {"shared"}, "second": {"shared"}, "third": {"child"}}


def test_a_map_that_is_written_at_the_end_names_what_ran_before(record):
    _, cpu = record("bare first pause map=late")
    assert names_by_caller(cpu) == {"first": {"late"}}


def test_a_map_is_found_in_the_namespaces_of_its_process(record):
    unshare = ("unshare", "--map-root-user", "--pid", "--mount", "--fork")
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("this system allows no namespaces")
    # The build may be under /tmp too, so its folders are mounted again where they were.
    script = (
        'agent=${LD_PRELOAD%% *}; exec 8<"${agent%/*}" 9<"${0%/*}";'
        ' mount -t tmpfs none /tmp && LD_PRELOAD= mkdir -p "${agent%/*}" "${0%/*}" &&'
        ' LD_PRELOAD= mount -c --bind /proc/self/fd/8 "${agent%/*}" &&'
        ' mount -c --bind /proc/self/fd/9 "${0%/*}" && exec "$0" "$@"'
    )
    private_tmp = ("sh", "-c", script)
    _, cpu = record("framed map=inside first pause", through=(*unshare, *private_tmp))
    assert names_by_caller(cpu) == {"first": {"inside"}}


def make_link(path, text):
    Path("elsewhere").write_text(text)
    path.symlink_to(Path("elsewhere").absolute())


def make_foreign(path, text):
    path.write_text(text)
    if os.geteuid() == 0:
        os.chown(path, 12345, 12345)
    else:
        path.chmod(0o666)


def make_old(path, text):
    path.write_text(text)
    os.utime(path, (1, 1))


def make_huge(path, text):
    path.write_text(text)
    os.truncate(path, 2 << 30)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (make_link, "it is a link"),
        (lambda path, _: os.mkfifo(path), "not a plain file"),
        (make_foreign, "another user"),
        (make_old, "older than the process"),
        (make_huge, "too large"),
    ],
)
def test_a_map_that_may_not_be_the_programs_is_refused(record, make, reason):
    def plant(pid):
        make(Path(f"/tmp/perf-{pid}.map"), "200000000000 40 planted\n")

    _, cpu = record("framed pause first", meanwhile=plant)
    assert names_by_caller(cpu) == {"first": {"[unknown]"}}
    assert reason in visible_comments(cpu)


def test_off_leaves_the_code_unnamed(record):
    _, cpu = record("framed map=listed first", settings=("--runtimes", "off"))
    assert names_by_caller(cpu) == {"first": {"[unknown]"}}


@pytest.mark.unsanitized("LeakSanitizer does not work under strace")
def test_a_program_without_generated_code_is_not_searched(sonde):
    trace = (tool("strace"), "-fo", "calls", "-e", "trace=%file")
    busy = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; (true)"
    run(*trace, sonde.path, "run", "-o", "out", *FAST, "--", "sh", "-c", busy)
    calls = Path("calls").read_text()
    assert "cpu.pb.gz" in calls
    assert "perf-" not in calls and "/root/tmp" not in calls


def test_registered_tables_are_followed_and_still_reach_libgcc(record, sonde):
    folder, cpu = record("tabled register first")
    assert names_by_caller(cpu) == {"first": {"[unknown]"}}
    assert "perf map" in findings(sonde, folder)["generated"]["text"]


def test_the_report_says_why_stacks_end_in_generated_code(record, sonde):
    folder, cpu = record("tabled map=lonely first")
    assert cpu.flat("lonely") > cpu.total() / 2
    assert "frame pointers" in findings(sonde, folder)["generated"]["text"]


def test_gdbs_list_gives_names_and_tables_though_it_is_not_exported(record):
    _, cpu = record("tabled gdb=early first pause gdb=_ZN5query4scanEv second gdb=next third")
    names = names_by_caller(cpu)
    assert (names["second"], names["third"]) == ({"query::scan"}, {"next"})


@pytest.mark.parametrize("how", [(), ("--outside",)])
def test_attaching_finds_names_that_were_listed_before(sonde, own_maps, how):
    steps = ("framed", "map=replaced", "map=current", "pause", "first", "finish", "pause")
    running = (program("compiler"), *steps)
    recording = attached(sonde, running, "paused", "finished", *how)
    own_maps(recording.stdout)
    assert set.union(*names_by_caller(recording.profile()).values()) == {"current"}
