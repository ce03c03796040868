"""The JVM, with no flag."""

import subprocess
from pathlib import Path

import pytest
from generated_support import FAST, PROGRAMS, attached, frames_named, named_share

from support import BUILD, tool, wait_until
from support.statistics import assert_share

pytestmark = pytest.mark.slow

SOURCE = PROGRAMS / "Shares.java"


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.fixture(scope="module")
def compiled(module_sonde):
    """The classes' folder, and the recording of their compiler."""
    classes = module_sonde.folder / "classes"
    return classes, module_sonde.record(tool("javac"), "-d", classes, SOURCE, settings=FAST)


@pytest.fixture(scope="module")
def classes(request):
    """An emulated javac takes minutes, so scripts/arm64-runtimes compiles them beforehand."""
    ready = BUILD / "runtimes/classes"
    return ready if ready.exists() else request.getfixturevalue("compiled")[0]


def test_javac_has_named_leaves_and_whole_stacks(compiled):
    cpu = compiled[1].profile()
    assert named_share(cpu) > 0.95
    assert cpu.cum("[truncated]") < 0.1 * cpu.total()
    assert cpu.cum("com.sun.tools.javac.main.JavaCompiler.compile") > 0
    files = {frame.file for frame in frames_named(cpu, "com.sun.tools.javac.Main.main")}
    assert files == {"com/sun/tools/javac/Main.java"}


# Compiles `main` at once, with `heavy` and `light` inlined in it.
INLINING = ("-Xcomp", "-XX:TieredStopAtLevel=1") + tuple(
    f"-XX:CompileCommand={order}"
    for order in ("quiet", "compileonly,Shares::*", "dontinline,Shares::spin")
)


@pytest.mark.parametrize("mode", [("-Xint",), ("-XX:-TieredCompilation",), INLINING])
def test_methods_have_their_shares_and_lines_in_each_tier(sonde, classes, mode):
    command = (tool("java"), *mode, "-cp", classes, "Shares")
    recording = sonde.record(*command, settings=("-q", *FAST), status=3)
    assert (recording.stdout, recording.stderr) == (f"[{', '.join(mode)}]\noptions null\n", "")
    assert list(Path().iterdir()) == [Path(recording.folder.name)]
    cpu = recording.profile()
    heavy, light = cpu.cum("Shares.heavy", "samples"), cpu.cum("Shares.light", "samples")
    assert_share(heavy / (heavy + light), 0.75, heavy + light, slack=0.05)
    callers = {
        (sample.frames[at + 1].name, sample.frames[at + 1].line, "JavaMain" in sample.stack)
        for sample in cpu.samples
        for at, name in enumerate(sample.stack)
        if name == "Shares.light" and "[truncated]" not in sample.stack
    }
    assert callers == {("Shares.main", line_of("light(CLOCK"), True)}
    if mode == INLINING:
        assert all(frame.inlined for frame in frames_named(cpu, "Shares.light"))
    assert recording.profile("block").cum("java.lang.Thread.sleep") > 0


@pytest.mark.parametrize("how", [(), ("--outside",)])
def test_attaching_names_methods(sonde, classes, how):
    command = (tool("java"), "-cp", classes, "Shares", "wait")
    recording = attached(sonde, command, "ready", "options", *how)
    assert (recording.returncode, recording.stdout) == (3, "ready\n[]\noptions null\n")
    cpu = recording.profile()
    assert cpu.cum("Shares.heavy") > cpu.total() / 4
    assert cpu.cum("Shares.main") > cpu.total() / 4


def test_a_thread_dump_from_outside_has_java_frames(sonde, classes):
    command = (tool("java"), "-cp", classes, "Shares", "wait")
    running = sonde.runner.start(*command, stdin=subprocess.PIPE)
    running.wait_for_output("ready")

    def shows_main():
        dump = sonde("threads", f"pid:{running.pid}").stdout
        return "java.io.FileInputStream.readBytes" in dump and "Shares.main" in dump

    wait_until(shows_main, "the Java frames of a thread that reads")
