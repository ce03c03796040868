"""Node.js, with no flag."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from generated_support import FAST, PROGRAMS, attached, findings, frames_named, named_share

from support import ROOT, run, tool
from support.profile import Profile
from support.statistics import assert_share

SHARES = PROGRAMS / "shares.cjs"


def line_of(text):
    return next(n for n, line in enumerate(SHARES.read_text().splitlines(), 1) if text in line)


def assert_shares(cpu):
    heavy, light = cpu.cum("heavy", "samples"), cpu.cum("légère", "samples")
    assert_share(heavy / (heavy + light), 0.75, heavy + light, slack=0.1)
    assert {(frame.file, frame.line) for frame in frames_named(cpu, "heavy")} == {
        (str(SHARES), line_of("function heavy"))
    }
    for sample in cpu.samples:
        if sample.stack[0] == "heavy" and "[truncated]" not in sample.stack:
            assert sample.stack[1:3] == ["spend", "main"]
            assert "node::Start" in sample.stack
    assert cpu.cum("main") > 0


def test_functions_are_named_in_every_profile_and_the_program_notices_nothing(sonde):
    bare = run(tool("node"), SHARES, status=3)
    recording = sonde.record(tool("node"), SHARES, settings=("-q", "--trace", *FAST), status=3)
    assert (recording.stdout, recording.stderr) == (bare.stdout, bare.stderr)
    assert list(Path().iterdir()) == [Path(recording.folder.name)]
    cpu = recording.profile()
    assert_shares(cpu)
    assert not any(Path(f"/tmp/perf-{pid}.map").exists() for pid in cpu.by_label("pid"))
    assert f"(anonymous shares.cjs:{line_of('() => cache')})" in cpu.functions
    assert recording.profile("allocs").cum("allocate", "alloc_space") >= 64 << 20
    assert recording.profile("block").cum("nap") > 0
    assert "heavy" in sonde.top(recording.folder / "history.sonde")["by_name"]
    sonde("trace", "profile", "--profile", "wall", "-o", "wall.pb.gz", recording.folder)
    assert {"heavy", "nap"} <= Profile("wall.pb.gz").functions


@pytest.mark.slow
def test_a_crash_has_its_javascript(sonde):
    recording = sonde.record(tool("node"), SHARES, "crash", status=None)
    assert recording.returncode in (-signal.SIGSEGV, 128 + signal.SIGSEGV)
    assert "shares.cjs" in sonde("threads", recording.folder).stdout


@pytest.mark.slow
@pytest.mark.parametrize("how", [(), ("--outside",)])
def test_attaching_names_functions(sonde, how):
    recording = attached(sonde, (tool("node"), SHARES, "wait"), "ready", "undefined", *how)
    assert recording.returncode == 3
    assert recording.profile().cum("heavy") > recording.profile().total() / 4


@pytest.mark.slow
def test_v8s_stubs_count_for_their_function_from_outside(sonde):
    script = """
        const line = () => require("fs").readSync(0, Buffer.alloc(1));
        function lookUp(keys) { for (const key of keys) keys[key] = keys.indexOf(key); }
        console.log("ready"), line();
        const keys = Array.from({ length: 500 }, (_, i) => `key${i}`);
        const end = process.cpuUsage().user + 4e5;
        while (process.cpuUsage().user < end) lookUp(keys);
        console.log("done"), line();
    """
    cpu = attached(sonde, (tool("node"), "-e", script), "ready", "done", "--outside").profile()
    assert cpu.flat("lookUp") + cpu.flat("indexOf") > cpu.total() / 4


@pytest.mark.slow
def test_code_that_is_dropped_leaves_no_name_behind(sonde):
    command = (tool("node"), "--expose-gc", PROGRAMS / "churn.cjs")
    cpu = sonde.record(*command, settings=FAST).profile()
    rounds = set()
    for sample in cpu.samples:
        own = [frame for frame in sample.frames if re.fullmatch(r"(inn|out)er\d+", frame.name)]
        numbers = {re.sub(r"\D", "", text) for frame in own for text in (frame.name, frame.file)}
        assert len(numbers) <= 1, sample.stack
        rounds |= numbers
    assert len(rounds) > 20


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--perf-basic-prof",), ("--perf-prof",)])
def test_webassembly_is_named_by_the_flag_that_the_report_gives(sonde, own_maps, flags):
    running, folder = sonde.start_recording(
        tool("node"),
        *flags,
        PROGRAMS / "wasm.cjs",
        settings=("--http", "unix:socket"),
        stdin=subprocess.PIPE,
    )
    running.wait_for_output("paused")
    own_maps(running.stdout)
    run(tool("curl"), "-sfo", "live", "--unix-socket", "socket", "x/debug/pprof/heap")
    running.send("")
    running.wait()
    cpu = Profile(folder / "cpu.pb.gz")
    leaf = "countdown" if flags else "[unknown]"
    inside = cpu.total(where=lambda sample: leaf in sample.stack[0] and "drive" in sample.stack)
    assert inside > cpu.cum("drive") / 2
    assert not any("turbofan" in name or "liftoff" in name for name in cpu.functions)
    if not flags:
        assert "--perf-basic-prof" in findings(sonde, folder)["generated"]["text"]


@pytest.mark.slow
def test_the_typescript_compiler_has_named_leaves(sonde):
    tsc = ROOT / "node_modules/typescript/bin/tsc"
    if not tsc.exists():
        pytest.skip("needs `npm ci`")
    Path("a.ts").write_text("export const doubled: number[] = [1, 2].map((n) => n * 2);\n")
    command = (tool("node"), tsc, "--noEmit", "--lib", "es2020", "a.ts")
    cpu = sonde.record(*command, settings=FAST, status=None).profile()
    assert cpu.cum("createProgram") > 0
    assert cpu.flat("[unknown]") < 0.05 * cpu.total()
    # Debian strips its own build, whose C++ then needs debug files.
    if "Builtins_" in run("nm", Path(tool("node")).resolve(), status=None).stdout:
        assert named_share(cpu) > 0.95
