"""sonde.h, from a program that links it."""

import os
import shutil
import socket
import subprocess

import pytest

from support import (
    AGENT,
    Profile,
    assert_near,
    check_trace,
    count_tolerance,
    program,
    run,
    wait_until,
)
from support.clocks import assert_sampled, own_clocks

TENANT = "Zürich 東京"


def play(scene, *arguments, **options):
    return run(program("embedded"), scene, *arguments, **options)


def test_linking_alone_records_nothing_and_every_call_is_harmless(tmp_path):
    done = play("idle")
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_starting_leaves_the_host_no_child_and_no_descriptor():
    done = play("start", "cpu-hz=50")
    assert (done.stdout, done.stderr) == ("", "")


def test_the_collector_keeps_no_descriptor_of_the_hosts_open():
    assert play("closed_pipe").stderr == ""


@pytest.mark.parametrize("setting", ["heap-rat=1M", "heap-rate=lots", "cpu-hz"])
def test_a_bad_setting_is_named(setting):
    failure = play("start", setting).stdout
    assert failure.startswith("EINVAL: ")
    assert setting.split("=")[0] in failure


def test_a_port_in_use_fails_the_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in play("start", f"http=127.0.0.1:{port}").stdout


def test_a_missing_program_names_the_cure(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    library = shutil.copy(AGENT, tmp_path / "a/b/libsonde.so")
    failure = play("start", env={"LD_PRELOAD": str(library), "PATH": "/nowhere"}).stdout
    assert failure.startswith("ENOENT: cannot find the `sonde` program")
    assert "install" in failure


def plant_sonde(folder, script):
    """A `sonde` of the test's own in `folder`, and a library in a/b with no program beside it."""
    (folder / "a/b").mkdir(parents=True)
    shutil.copy(AGENT, folder / "a/b/libsonde.so.0")
    (folder / "sonde").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "sonde").chmod(0o755)


def setgid_copy(folder, library_folder):
    built = program("embedded").read_bytes()
    path = os.fsencode(AGENT.parent)
    assert path in built
    copy = folder / "setgid"
    copy.write_bytes(built.replace(path, os.fsencode(library_folder).ljust(len(path), b"\0")))
    if os.geteuid() != 0:
        pytest.skip("only root can give a file to any group")
    os.chown(copy, -1, 65534)
    copy.chmod(0o2755)
    if run(copy, "privilege").stdout != "raised\n":
        pytest.skip("setgid has no effect here")
    return copy


def test_a_privileged_program_runs_nothing_from_its_callers_path(tmp_path):
    plant_sonde(tmp_path, ": > planted")
    done = run(setgid_copy(tmp_path, "a/b"), "start", env={"PATH": tmp_path})
    assert done.stdout.startswith("ENOENT: cannot find the `sonde` program")
    assert not (tmp_path / "planted").exists()


def test_a_privileged_program_takes_no_settings_from_its_caller(tmp_path):
    done = run(setgid_copy(tmp_path, AGENT.parent), "start", env={"SONDE_OUTPUT": "planted"})
    assert done.stdout == ""
    assert not (tmp_path / "planted").exists()


@pytest.mark.slow
def test_a_collector_that_never_answers_does_not_hold_the_host_for_ever(tmp_path):
    plant_sonde(tmp_path, 'while kill -0 "$2" 2>/dev/null; do /bin/sleep 0.2; done')
    env = {"LD_PRELOAD": tmp_path / "a/b/libsonde.so.0", "PATH": tmp_path}
    assert play("start", env=env).stdout.startswith("ETIMEDOUT: ")


def test_a_link_order_that_hides_the_allocator_is_warned_of_unless_that_is_hooked():
    assert "malloc" not in run(program("embedded_behind_jemalloc"), "start").stderr
    done = run(program("forbids_code"), "refuse", program("embedded_behind_jemalloc"), "start")
    assert "another malloc comes before libsonde.so" in done.stderr
    assert "after -lsonde" in done.stderr


def test_the_mutex_fraction_follows_readers_until_it_is_chosen(tmp_path):
    play("fractions")
    assert Profile(tmp_path / "first/heap.pb.gz").period == 1 << 20


def test_each_start_finds_running_threads_and_covers_only_its_own_part(tmp_path):
    clocks = own_clocks(play("restart").stdout)
    for name, other in (("first", "second"), ("second", "first")):
        cpu = Profile(tmp_path / f"{name}.pb.gz")
        assert_sampled(cpu.cum(f"{name}_part"), clocks[f"{name}_part"], cpu.period)
        assert not {"unmeasured", f"{other}_part"} & cpu.functions


def test_under_run_a_start_adds_to_that_recording(sonde):
    recording = sonde.record(program("embedded"), "start", "heap-rate=4K")
    assert recording.stdout == ""
    assert recording.profile("heap").period == 4096


def test_labels_are_on_every_kind_of_profile(sonde):
    settings = ["--cpu-hz", 250, "--heap-rate", "64K", "--mutex-fraction", 1]
    recording = sonde.record(program("embedded"), "labels", settings=settings)
    clocks, cpu = own_clocks(recording.stdout), recording.profile()
    assert_sampled(cpu.cum("inherit_labels", tenant=TENANT), clocks["inherited"], cpu.period)
    assert_sampled(cpu.total(tenant="hidden", step="last"), clocks["restored"], cpu.period)
    # Start-up has no label either.
    assert_sampled(cpu.by_label("tenant")[None], clocks["unlabelled"], cpu.period, spans=2)

    live = recording.profile("heap").total("inuse_space", tenant=TENANT)
    assert_near(live, 1e8, count_tolerance(1e8 / 65536))
    for name in ("allocs", "peak", "growth", "mutex", "block", "threadcreate"):
        assert recording.profile(name).total(tenant=TENANT) > 0, name


def test_too_many_values_collapse_and_the_total_stays_right(sonde):
    recording = sonde.record(program("embedded"), "many_labels", settings=["--heap-rate", 1])
    heap = recording.profile("heap")
    requests = {s.labels["request"] for s in heap.samples if s.labels["bytes"] == 777}
    assert len(requests) == 21
    assert heap.total("inuse_objects", bytes=777, request="[too many values]") == 3980
    assert heap.total("inuse_objects", bytes=777, parity="odd") == 2000


def test_custom_blocks_locks_and_resources(sonde):
    settings = ["--heap-rate", 1, "--mutex-fraction", 1]
    recording = sonde.record(program("embedded"), "custom", settings=settings)
    heap, waited = recording.profile("heap"), own_clocks(recording.stdout)["waited"]
    assert heap.flat("carve_blocks", "inuse_space") == 900
    assert heap.total("inuse_space", bytes=4321) == 4321
    held = 500e6  # From when the waiter was seen to wait.
    assert held <= recording.profile("mutex").cum("hold_own_lock", lock="own_lock") <= waited
    assert held <= recording.profile("block").cum("spin_for_lock", reason="lock") <= waited
    assert recording.profile("connections").flat("open_connections") == 4


def test_a_trace_ends_with_the_process_that_began_it(sonde):
    job, _ = sonde.start_recording(
        "sh",
        "-c",
        '"$0" abandon; read end',
        program("embedded"),
        settings=["-v"],
        stdin=subprocess.PIPE,
    )
    wait_until(lambda: "dropped the trace" in job.stderr, "the end of tracing")
    job.process.stdin.close()
    job.wait(1)


def test_a_trace_of_just_the_measured_part(sonde, tmp_path):
    play("trace")
    (thread,) = check_trace(tmp_path / "trace.sonde")
    assert thread["sleep_ns"] + thread["sched_wait_ns"] >= 29e6
    assert "measured part" in sonde("trace", "slowest", "trace.sonde").stdout
    assert "half way" in sonde("trace", "export", "trace.sonde").stdout
