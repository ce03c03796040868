"""Where a recording goes, and what it never overwrites."""

import re
from pathlib import Path

from support import Profile, program, wait_until
from support.puppet import EXACT, Puppet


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
