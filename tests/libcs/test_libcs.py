"""What is particular to old glibcs and to musl. scripts/platforms runs the other tests on each."""

import json
import re
import signal
from pathlib import Path

import pytest

from support import AGENT, BUILD, ROOT, assert_near, count_tolerance, program, run, wait_until
from support.clocks import timer_tolerance
from support.commands import Recording
from support.libc import fetched, glibc, libc

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).with_name("programs")
OTHERS = ["2.17", "2.28", "musl"]
EXACT = ["--cpu-hz", 250, "--heap-rate", 1]


def members():
    return [program("libc_member"), *(libc(name).program("libc_member") for name in OTHERS)]


def check_members(recording, output, count):
    done = re.findall(r"did (\d+) (\d+)", output)
    assert len(done) == count
    cpu, heap = recording.profile("cpu"), recording.profile("heap")
    for pid, used in ((int(pid), int(used)) for pid, used in done):
        assert_near(cpu.cum("member_work", pid=pid), used, timer_tolerance(used / cpu.period))
        assert heap.flat("member_work", "inuse_space", pid=pid) == 100 * 1000
        assert heap.flat("member_work", "alloc_space", pid=pid) == 100 * (1000 + 500 + 700)
    for sample in cpu.samples:
        assert "member_work" not in sample.stack or sample.stack[-1] == "_start", sample.stack


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("libraries", [[], ["-Wl,--no-as-needed", "-pthread", "-lrt"]])
def test_a_function_that_libc_lacks_does_not_appear(sonde, name, libraries):
    probe = libc(name).compile("probe", PROGRAMS / "probe.c", "-D_GNU_SOURCE", "-ldl", *libraries)
    exported = re.findall(r" T (\w+)", run("nm", "-D", "--defined-only", AGENT).stdout)
    names = [n for n in exported if not re.match(r"sonde_|_Z|__gmon|__(de)?register_frame", n)]
    bare = run(probe, *names).stdout
    assert "dlsym read 1" in bare and "dlsym close_range 0" in bare and "weak execveat 0" in bare
    assert sonde.record(probe, *names).stdout == bare


def test_one_tree_of_every_libc(sonde):
    Path("go").touch()
    recording = sonde.record(
        "sh", "-c", 'for p; do "$p" & done; wait', "sh", *members(), settings=EXACT
    )
    check_members(recording, recording.stdout, 4)


def test_one_attach_to_every_libc(sonde, background):
    Path("stay").touch()
    tree = background("sh", "-c", 'for p; do "$p" & done; wait', "sh", *members())
    wait_until(lambda: tree.stdout.count("ready") == 4, "the programs")
    attach = sonde.start("attach", "-o", "out", *EXACT, tree.pid)
    attach.wait_for_output("Ctrl-C stops")
    children = Path(f"/proc/{tree.pid}/task/{tree.pid}/children").read_text().split()
    timers = [Path(f"/proc/{pid}/timers") for pid in children]
    wait_until(lambda: all(path.read_text() for path in timers), "an agent in each")
    Path("go").touch()
    wait_until(lambda: tree.stdout.count("did") == 4, "their work")
    done = attach.stop(signal.SIGINT, status=0)
    check_members(Recording(Path("out"), 0, done.stdout, done.stderr), tree.stdout, 4)
    assert "cannot be hooked" not in " ".join(done.stderr.split())
    assert not any(path.read_text() for path in timers)
    Path("stay").unlink()
    assert tree.process.wait(60) == 0


@pytest.mark.parametrize("name", ["2.17", "musl"])
@pytest.mark.parametrize("through_loader", [False, True])
def test_stacks_pass_libc_and_its_signal_frames(sonde, name, through_loader):
    Path("go").touch()
    command = [libc(name).program("libc_member"), "in a handler"]
    recording = sonde.record(
        *(libc(name).command(*command) if through_loader else command), settings=EXACT
    )
    check_members(recording, recording.stdout, 1)
    for sample in recording.profile().samples:
        if "member_work" in sample.stack:
            own = [n for n in sample.stack if n in ("member_work", "on_signal", "compare", "main")]
            assert own == ["member_work", "on_signal", "compare", "main"], sample.stack


@pytest.mark.parametrize("name", ["2.17", "musl"])
def test_with_the_system_calls_of_linux_4_18(sonde, name):
    Path("go").touch()
    command = ["run", "-o", "out", *EXACT, libc(name).program("libc_member")]
    done = sonde.runner.run(BUILD / "programs/forbid", "after-4.18", sonde.path, *command)
    check_members(Recording(Path("out"), 0, done.stdout, done.stderr), done.stdout, 1)


def test_libpthread_that_comes_with_a_plugin(sonde):
    source, old = PROGRAMS / "late_threads.c", glibc("2.17")
    options = ["-O2", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/tests", source]
    plugin = old.compile("plugin.so", *options, "-DPLUGIN", "-shared", "-fPIC", "-pthread")
    host = old.compile("host", *options, "-ldl")
    assert "libpthread.so" not in run("objdump", "-p", host).stdout
    recording = sonde.record(host, plugin, settings=[*EXACT, "--mutex-fraction", 1])
    assert recording.profile("mutex").cum("late_holder") >= 50e6
    assert recording.profile("block").cum("late_waiter", reason="mutex") >= 50e6
    assert recording.profile("heap").flat("late_waiter", "inuse_space") == 4321
    assert recording.profile("threadcreate").cum("late_holder") == 1


SQUEEZE = """
import json, time, zlib
def squeeze():
    data = json.dumps(list(range(200000))).encode()
    while time.thread_time() < 1:
        zlib.compress(data)
start = time.thread_time_ns()
squeeze()
print(json.dumps([time.thread_time_ns() - start, "libc-2.28" in open("/proc/self/maps").read()]))
"""


def test_python_on_glibc_2_28(sonde):
    glibc("2.28")  # Skips where there is no micromamba.
    run(ROOT / "scripts/other-python", "3.12", env={"BUILD_DIR": BUILD})
    python = glibc("2.28").command(BUILD / "python/3.12/bin/python3.12", "-c", SQUEEZE)
    recording = sonde.record(*python)
    used, is_on_old_glibc = json.loads(recording.stdout)
    cpu = recording.profile()
    assert is_on_old_glibc
    assert_near(cpu.cum("squeeze"), used, timer_tolerance(used / cpu.period))
    assert cpu.cum("deflate") > used / 2 and cpu.share("[truncated]") < 0.02


TREES = """
local function tree(depth) return depth == 0 and {} or {tree(depth - 1), tree(depth - 1)} end
collectgarbage("generational")
while os.clock() < 1 do string.format("%f", #tree(12)) end
kept = tree(15)
collectgarbage()
collectgarbage("stop")
print(os.clock() * 1e9, collectgarbage("count") * 1024)
os.exit(true, false)
"""


@pytest.mark.parametrize("name", ["2.17", "musl"])
def test_lua(sonde, name):
    sources = [p for p in (fetched("lua") / "src").glob("*.c") if p.name != "luac.c"]
    Path("all.c").write_text("".join(f'#include "{path}"\n' for path in sources))
    libc(name).compile(
        "lua", "-O1", "-DLUA_CORE", "-DLUA_LIB", "-Dlvm_c", "-Dltable_c", "all.c", "-lm"
    )
    recording = sonde.record("./lua", "-e", TREES, settings=["--heap-rate", "16K"])
    used, live = map(float, recording.stdout.split())
    cpu = recording.profile()
    assert_near(cpu.cum("main"), used, timer_tolerance(used / cpu.period))
    assert cpu.share("[truncated]") < 0.02
    heap = recording.profile("heap")
    assert_near(heap.cum("main", "inuse_space"), live, count_tolerance(live / 16384))
