"""Where a recording goes, and what it never overwrites."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest

from support import Profile, program, wait_until
from support.puppet import EXACT, Puppet, children_named, collector_of, wait_for_saved


def test_an_earlier_recording_is_replaced_only_by_force(sonde):
    sonde("run", "-o", "out", "--wall", *EXACT, program("puppet"), "leak 1000")
    Path("out/notes.txt").write_text("mine")
    refused = sonde("run", "-o", "out", program("puppet"), "leak 2000", status=125)
    assert "--force" in refused.stderr and refused.stdout == ""
    sonde("run", "-o", "out", "--force", "no-such-command", status=127)
    assert Profile("out/heap.pb.gz").flat("leak") == 1000

    sonde("run", "-o", "out", "--force", *EXACT, program("puppet"), "leak 2000")
    assert Profile("out/heap.pb.gz").flat("leak") == 2000
    assert not Path("out/wall.pb.gz").exists()
    assert Path("out/notes.txt").read_text() == "mine"


def test_a_folder_in_use_is_refused_even_by_force(sonde):
    puppet = Puppet(sonde)
    refused = sonde("run", "-o", puppet.folder, "--force", "true", status=125)
    assert "another recording" in refused.stderr


def test_an_unwritable_folder_is_refused_before_the_command_starts(user_sonde):
    (user_sonde.folder / "file").write_text("")
    (user_sonde.folder / "sealed").mkdir(0o555)
    for folder in ("sealed", "sealed/below", "file", "/proc"):
        done = user_sonde("run", "-o", folder, "echo", "started", status=125)
        assert folder in done.stderr and done.stdout == ""
    assert "-o none" in user_sonde("run", "true", cwd="/proc", status=125).stderr
    assert user_sonde("run", "-o", "none", "echo", "hi", cwd="/proc").stdout == "hi\n"


def test_the_name_may_hold_the_pid_and_the_time(sonde):
    pid = sonde("run", "-o", "a b/é/%p-%t-100%%/", "sh", "-c", "echo $$").stdout.strip()
    (folder,) = Path("a b/é").iterdir()
    assert re.fullmatch(pid + r"-\d{8}T\d{6}Z-100%", folder.name)
    assert (folder / "cpu.pb.gz").exists()


def test_the_default_name_never_collides(sonde):
    taken = 'mkdir sonde-true-$$ sonde-true-$$-2; exec "$0" run --exec true'
    started = sonde.runner.start("sh", "-c", taken, sonde.path)
    started.wait()
    wait_until(Path(f"sonde-true-{started.pid}-3/cpu.pb.gz").exists)
    assert not list(Path(f"sonde-true-{started.pid}").iterdir())


def test_snapshots_show_a_slow_leak_and_only_the_latest_stay(sonde):
    puppet = Puppet(sonde, settings=[*EXACT, "--every", "1s", "--keep", "2"])

    def snapshots():
        return sorted(puppet.folder.glob("snapshots/2*"))

    wait_until(snapshots)[-1].rename("before")
    puppet.do("leak 20000")
    newest = wait_until(snapshots)[-1]
    wait_until(lambda: not newest.exists())
    puppet.run.wait()
    assert len(snapshots()) == 2
    before, after = (Profile(Path(f) / "heap.pb.gz") for f in ("before", snapshots()[-1]))
    assert (before.flat("leak"), after.flat("leak")) == (0, 20000)
    assert "leak" in sonde("diff", "--profile", "heap", "before", snapshots()[-1]).stdout


def test_newest_snapshot_stays_when_the_clock_was_set_back(sonde):
    future = [Path(f"puppet/snapshots/2999010{day}T000000Z") for day in (1, 2)]
    for snapshot in future:
        snapshot.mkdir(parents=True)
    Puppet(sonde, settings=["--every", "1s", "--keep", "2"])
    wait_until(lambda: not future[0].exists(), "the oldest to make room", timeout=30)
    assert future[1].exists()


def test_parent_that_cannot_be_made_is_the_cause_given(user_sonde):
    refused = user_sonde("run", "-o", "/usr/sonde-absent/out", "true", status=125)
    assert "Permission denied" in refused.stderr or "Read-only" in refused.stderr


def leaked(folder):
    return Profile(Path(folder) / "heap.pb.gz").flat("leak")


def save_now(puppet):
    """The collector saves at its first SIGTERM, and goes on."""
    os.kill(puppet.collector, signal.SIGTERM)
    wait_for_saved(puppet.folder, "heap", lambda _: True)
    wait_until(lambda: not list(puppet.folder.glob(".*")), "the save to end")


@pytest.mark.parametrize("fate", [["rm", "-r", "puppet"], ["mv", "puppet", "moved"]])
def test_a_run_leaves_alone_the_recording_that_took_its_name(sonde, fate):
    settings, through = [*EXACT, "--trace"], ["env", f"TMPDIR={sonde.folder}"]
    first = Puppet(sonde, "leak 1000", settings=settings, through=through)
    save_now(first)
    sonde.runner.run(*fate)
    sonde("run", "-o", "puppet", *settings, program("puppet"), "leak 2000")
    second = {path: path.read_bytes() for path in first.folder.iterdir()}
    said = first.run.wait().stderr
    assert {path: path.read_bytes() for path in first.folder.iterdir()} == second
    elsewhere = re.search(r"the recording (?:is|goes on) in (\S+)", said)[1]
    assert (leaked(elsewhere), leaked("puppet")) == (1000, 2000)
    assert ("the trace begins after that" in said) == (fate[0] == "rm")


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_removed_folder_is_written_again_if_its_name_is_free(sonde, is_made_again):
    puppet = Puppet(sonde, "leak 1000", settings=EXACT)
    puppet.folder.rmdir()
    if is_made_again:
        puppet.folder.mkdir()
    puppet.run.wait()
    assert leaked(puppet.folder) == 1000


@pytest.mark.parametrize("link", ["a", "a/b", "a/b/cpu.pb.gz", "a/b/trace.sonde", "a/b/.draft"])
def test_a_link_put_in_the_way_is_not_followed(sonde, link):
    """Whoever may write there can have fewer rights than the collector."""
    Path("private").mkdir()
    Path("private/file").write_text("mine")
    through = ["env", f"TMPDIR={sonde.folder}"]
    puppet = Puppet(sonde, settings=["--trace"], through=through, folder=Path("a/b"))
    sonde.runner.run("rm", "-rf", link)
    Path(link).symlink_to(sonde.folder / ("private/file" if Path(link).suffix else "private"))
    puppet.run.wait()
    assert os.listdir("private") == ["file"] and Path("private/file").read_bytes() == b"mine"


def test_a_save_that_fails_partway_leaves_the_last_one_whole(sonde):
    puppet = Puppet(sonde, "leak 1000", settings=EXACT, through=["sh", "-c", '"$@" 2>&1|cat', "-"])
    (run,) = children_named(puppet.run.pid, "sonde")
    collector = collector_of(run)
    os.kill(collector, signal.SIGTERM)
    wait_for_saved(puppet.folder, "heap", lambda _: True)
    wait_until(lambda: not list(puppet.folder.glob(".*")), "the save to end")

    def replaced_files():
        return {p: p.read_bytes() for p in puppet.folder.iterdir() if p.name != "history.sonde"}

    before = replaced_files()
    # The smaller profiles fit, and the heap's only grows.
    limit = len(before[puppet.folder / "heap.pb.gz"]) - 1
    resource.prlimit(collector, resource.RLIMIT_FSIZE, (limit, limit))
    puppet.do("leak 2000")
    assert "since the last save is lost" in puppet.run.wait().stdout
    assert replaced_files() == before
    assert sonde.top("--profile", "heap", f"{puppet.folder}@..")["by_name"]["leak"]["flat"] == 1000


def test_every_reader_is_told_of_a_save_that_stopped_among_the_renames(sonde):
    puppet = Puppet(sonde, "leak 1000", through=["env", f"TMPDIR={sonde.folder}"])
    save_now(puppet)
    assert "incomplete" not in sonde("report", "puppet").stdout
    (puppet.folder / "growth.pb.gz").unlink()
    (puppet.folder / "growth.pb.gz").mkdir()  # No file can take its place.
    puppet.run.wait()
    for command in ("report", "top", "threads"):
        assert "puppet is incomplete" in sonde(command, "puppet").stderr
    assert "puppet is incomplete" in sonde("report", "--format", "json", "puppet").stdout
    (puppet.folder / "growth.pb.gz").rmdir()
    sonde("run", "-o", "puppet", "--force", "true")
    assert "incomplete" not in sonde("report", "puppet").stderr


@pytest.mark.unsanitized("the sanitizer needs more than these limits")
def test_soft_limits_are_only_the_commands(sonde):
    names = ["cpu", "fsize", "data"]
    limits = [getattr(resource, f"RLIMIT_{name.upper()}") for name in names]
    puppet = Puppet(sonde, through=["prlimit", *(f"--{name}={1 << 30}:" for name in names)])
    for limit in limits:
        hard = resource.getrlimit(limit)[1]
        assert resource.prlimit(puppet.pid, limit) == (1 << 30, hard)
        assert resource.prlimit(puppet.collector, limit) == (hard, hard)


@pytest.mark.slow
def test_the_collector_saves_before_a_hard_cpu_limit_kills_it(sonde):
    """Each process of the command keeps to the limit. It goes on until the recording ends."""
    busy = 'until flock -n out true; do "$0" "leak 1000" "small 200000" >/dev/null; done'
    command = ["run", "-o", "out", *EXACT, "sh", "-c", busy, program("puppet")]
    said = sonde.runner.run("prlimit", "--cpu=2", sonde.path, *command).stderr
    assert "killed" not in said and "Allocated" in said
    assert Profile("out/allocs.pb.gz").flat("leak") > 0
    assert "`ulimit -t`" in sonde("report", "out").stdout


def test_a_trace_past_the_limit_on_file_size_does_not_cost_the_profiles(sonde):
    through = ["sh", "-c", '"$@" 2>&1|cat', "-"]
    puppet = Puppet(sonde, "leak 1000", settings=[*EXACT, "--trace"], through=through)
    (run,) = children_named(puppet.run.pid, "sonde")
    resource.prlimit(collector_of(run), resource.RLIMIT_FSIZE, (4000, 4000))
    puppet.do("threads 300")
    said = puppet.run.wait().stdout
    assert "trace.sonde: File too large; the profiles are saved" in said
    assert leaked(puppet.folder) == 1000
