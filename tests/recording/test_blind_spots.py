"""Where the agent cannot see, the program still runs and the recording says why."""

import os
import re
import shutil
import subprocess

import pytest

from support import Profile, program
from support.puppet import fact, visible_comments, wait_for_saved


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("settings", [[], ["-q"]])
def test_a_static_program_runs_and_is_explained(sonde, settings):
    recording = sonde.record(
        program("puppet_static"), "spin 100", "exit 3", settings=settings, status=3
    )
    assert "done spin" in recording.stdout
    assert "puppet_static is statically linked" in words(recording.stderr)
    assert "statically linked" in visible_comments(recording.profile("cpu"))
    assert fact(recording.profile("cpu"), "cpu_actual_ns") >= 100e6


@pytest.mark.slow
def test_an_exec_into_a_static_program_is_explained_while_it_runs(sonde):
    started, folder = sonde.start_recording(
        "env", program("puppet_static"), "listen", stdin=subprocess.PIPE
    )
    wait_for_saved(folder, "cpu", lambda cpu: "statically linked" in visible_comments(cpu))
    assert "puppet_static is statically linked" in words(started.wait().stderr)


def test_a_brief_exec_into_a_static_program_is_mentioned_too(sonde):
    recording = sonde.record("env", program("puppet_static"))
    assert "static" in visible_comments(recording.profile("cpu"))


def test_a_static_child_is_not_taken_for_a_daemon_and_its_time_is_accounted_for(sonde):
    recording = sonde.record("sh", "-c", '"$0" "spin 200"; true', program("puppet_static"))
    assert "still running" not in recording.stderr
    assert fact(recording.profile("cpu"), "cpu_actual_ns") >= 200e6
    assert re.search("without the agent|read from outside", words(recording.stderr))


def test_a_setuid_program_runs_and_is_explained(user_sonde):
    mount = os.statvfs(user_sonde.folder)
    if os.geteuid() != 0 or mount.f_flag & os.ST_NOSUID:
        pytest.skip("only root can make a setuid program, and not on every file system")
    copy = user_sonde.folder / "privileged"
    shutil.copy("/bin/true", copy)
    os.chown(copy, 1, 1)
    copy.chmod(0o4755)
    done = user_sonde("run", "-o", "out", copy)
    assert "privileged is setuid" in words(done.stderr)
    assert "setuid" in visible_comments(Profile(user_sonde.folder / "out/heap.pb.gz"))


def test_an_allocator_in_a_stripped_program_is_named_in_the_heap_profiles_alone(sonde):
    sonde.runner.run("strip", "-o", "stripped", program("puppet_own_jemalloc"))
    recording = sonde.record("./stripped", "leak 64000000", "spin 100")
    assert "(jemalloc) linked in statically" in words(recording.stderr)
    assert "linked in statically" in visible_comments(recording.profile("heap"))
    assert visible_comments(recording.profile("cpu")) == ""
    assert recording.profile("cpu").total() > 0
