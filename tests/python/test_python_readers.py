"""Python frames wherever stacks are shown, with Debian's Python."""

import re
import signal
import subprocess

import pytest
from pythons import DEBIAN, PROGRAMS, at_line, line_of, python, python_stack

from support import Profile, assert_near, count_tolerance, program, wait_until
from support.puppet import visible_comments

WORK = """import time, zlib
def cfree():
    while time.thread_time() < 0.4:
        sorted(range(2000), key=str)
def main():
    cfree()
    global kept; kept = bytearray(1 << 26)
main()
"""


@pytest.fixture(scope="module")
def work(module_sonde):
    script = module_sonde.folder / "work.py"
    script.write_text(WORK)
    return module_sonde.record(DEBIAN, script)


def test_the_interpreters_frames_fold_away_and_can_be_shown(sonde, work):
    def stacks(*options):
        lines = sonde("convert", "--format", "folded", *options, work.folder).stdout.splitlines()
        return [line for line in lines if ";cfree" in line]

    assert stacks() and all("<module>;main;cfree" in line for line in stacks())
    assert not any(re.search(r";_?Py|;python3", line) for line in stacks())
    assert all(";_PyEval_EvalFrameDefault;" in line for line in stacks("-interpreter_frames"))
    sonde("convert", "-o", "copy.pb.gz", work.folder)
    assert "_PyEval_EvalFrameDefault" in Profile("copy.pb.gz").functions


def test_a_python_function_may_have_an_allocators_name(sonde, work):
    rows = sonde.top("-fold_runtime", work.folder)["by_name"]
    assert rows["cfree"]["cum"] == work.profile().cum("cfree") > 0


def test_list_shows_the_source(sonde, work):
    listing = sonde("list", "^cfree$", work.folder).stdout
    assert re.search(r"\dms +4: +sorted\(range\(2000\), key=str\)", listing), listing


def test_the_history_has_them(sonde, work):
    sonde("convert", "-o", "range.pb.gz", f"{work.folder}@0s..")
    assert Profile("range.pb.gz").total(where=at_line("cfree", 4)) > 0


def test_the_report_says_what_the_heap_lacks(work):
    assert "PYTHONMALLOC=malloc shows them" in visible_comments(work.profile("heap"))


def test_runtimes_off_leaves_python_alone(sonde):
    recording = sonde.record(DEBIAN, "-c", "bytearray(1 << 26)", settings=("--runtimes", "off"))
    functions = recording.profile("allocs").functions
    assert "_PyEval_EvalFrameDefault" in functions and "<module>" not in functions
    assert "PYTHONMALLOC" not in recording.stderr


def test_an_unknown_version_has_native_frames_and_a_note(sonde):
    heap = sonde.record(program("future_python")).profile("heap")
    assert heap.flat("_PyEval_EvalFrameDefault") >= 1 << 26
    assert "has only native frames: it runs Python 3.99" in visible_comments(heap)


@pytest.mark.slow
def test_a_free_threaded_build_has_native_frames_and_a_note(sonde):
    allocs = sonde.record(python("3.14t"), "-c", "import threading; threading.Thread().start()")
    threads = allocs.profile("threadcreate")
    assert "_PyEval_EvalFrameDefault" in threads.functions
    assert not any(map(python_stack, threads.samples))
    assert "a build of Python 3.14 that is free-threaded" in visible_comments(threads)


def test_a_broken_frame_gives_the_native_stack_and_a_note(sonde):
    script = """import ctypes
def f():
    where = id(f.__code__)
    words = (ctypes.c_size_t * 20).from_address(where)
    index = list(words).index(id(f.__code__.co_filename))
    words[index] = id(None)
    bytearray(1 << 26)
    words[index] = id(__file__)
__file__ = f.__code__.co_filename
f()"""
    allocs = sonde.record(DEBIAN, "-c", script).profile("allocs")
    (block,) = [sample for sample in allocs.samples if sample.labels["bytes"] > 1 << 26]
    assert "_PyEval_EvalFrameDefault" in block.stack and not python_stack(block)
    assert "whose Python frames could not be read" in visible_comments(allocs)


@pytest.mark.slow
def test_with_tracemalloc_the_pools_are_left_alone(sonde):
    script = "import tracemalloc; x = bytearray(1 << 26); tracemalloc.stop(); bytearray(1 << 26)"
    heap = sonde.record(DEBIAN, "-X", "tracemalloc", "-c", script).profile("allocs")
    assert heap.cum("<module>") >= 2 << 26
    assert "PYTHONMALLOC=malloc" in visible_comments(heap)


def where(mark):
    return f"stuck.py:{line_of('stuck.py', mark)}"


def shows_the_sleepers(dump):
    return (
        re.search(rf"Door.knock +\S+{where('waits for the gate')}\n +Thread.run ", dump)
        and re.search(rf"listen +\S+{where('reads')}\n +Thread.run ", dump)
        and "PyEval" not in dump
    )


def start_stuck(start, *command):
    host = start(*command, PROGRAMS / "stuck.py", stdin=subprocess.PIPE)
    host.wait_for_output("\n")
    return host, int(host.stdout.split()[1])


def wait_for_dump(sonde, pid):
    def is_right():
        dump = sonde("threads", f"pid:{pid}").stdout
        return shows_the_sleepers(dump) and where("waits for input") in dump

    wait_until(is_right, "a dump with Python frames")


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("-X", "faulthandler")])
def test_dump_trace_and_crash(sonde, options):
    host, pid = start_stuck(sonde.start, "run", "-o", "out", "--trace", "--", DEBIAN, *options)
    wait_for_dump(sonde, pid)
    host.send("crash")
    report = " ".join(host.wait(128 + signal.SIGSEGV).stderr.split())
    assert re.search(r"died of SIGSEGV .* string_at \(__init__.py:\d+\)", report), report
    dump = sonde("threads", "out").stdout
    assert shows_the_sleepers(dump) and where("crashes") in dump
    sonde("trace", "profile", "--profile", "io", "-o", "io.pb.gz", "out")
    assert Profile("io.pb.gz").cum("converse") > 0


@pytest.mark.slow
@pytest.mark.parametrize("version", ["debian", "3.9", "3.15"])
def test_dump_from_outside(sonde, background, version):
    _, pid = start_stuck(background, python(version))
    wait_for_dump(sonde, pid)


@pytest.mark.slow
@pytest.mark.parametrize("how", [(), ("--outside",)])
def test_attach(sonde, background, how):
    script = """import sys, threading, zlib
def squeeze(data):
    while True:
        zlib.compress(data)
threading.Thread(target=squeeze, args=[bytes(range(256)) * 999], daemon=True).start()
print("ready", flush=True)
sys.stdin.readline()"""
    host = background(DEBIAN, "-c", script, stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    attached = sonde.start("attach", *how, "-o", "out", host.pid)
    attached.wait_for_output("Ctrl-C stops")
    start = cpu_ticks(host.pid)
    wait_until(lambda: cpu_ticks(host.pid) > start + 40, "some work")
    attached.send_signal(signal.SIGINT)
    attached.wait()
    host.send("")
    host.wait()
    deflating = [s for s in Profile("out/cpu.pb.gz").samples if "deflate" in s.stack]
    whole = ["squeeze", "Thread.run", "Thread._bootstrap_inner", "Thread._bootstrap"]
    assert deflating and all(python_stack(sample) == whole for sample in deflating)


def cpu_ticks(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return int(stat.read().rpartition(")")[2].split()[11])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(sonde, method):
    cpu = sonde.record(DEBIAN, PROGRAMS / "pool.py", method).profile()
    in_children = [python_stack(s) for s in cpu.samples if {"crunch", "worker"} <= set(s.stack)]
    assert in_children and all(
        stack[:3] == ["crunch", "mapstar", "worker"] for stack in in_children
    )
    assert "[python]" not in cpu.functions


CHURN = """import ctypes, time
def churn():
    count, end = 0, time.thread_time() + 1.5
    while time.thread_time() < end:
        for _ in range(1000):
            passing = bytes(100)
        count += 1000
    return count
def leak():
    return [bytes(400) for _ in range(200000)]
bytearray(1 << 24)
print(churn())
ctypes.pythonapi.Py_IncRef(ctypes.py_object(leak()))
"""


@pytest.mark.slow
def test_sparing_the_hooks_keeps_the_sums_and_ends_when_the_pools_grow(sonde):
    recording = sonde.record(DEBIAN, "-c", CHURN)
    heap = recording.profile("heap")
    # About 18 periods have the hooks, and each may be stretched or cut by the scheduler.
    churned = heap.total("alloc_space", at_line("churn", 6))
    assert 0.3 < churned / (int(recording.stdout) * 133) < 3
    assert heap.total("inuse_space", at_line("churn", 6)) == 0
    leaked = 200000 * (433 + 8)
    assert_near(heap.cum("leak", "inuse_space"), leaked, count_tolerance(leaked / heap.period))


GIL_HOLDER = """import ctypes, os, threading, time
def wait():
    while True:
        time.sleep(0.001)
threading.Thread(target=wait, daemon=True).start()
print("ready", os.getpid(), flush=True)
ctypes.PyDLL(None).getchar()"""


@pytest.mark.slow
def test_a_dump_names_the_holder_of_the_gil(sonde):
    host, _ = sonde.start_recording(DEBIAN, "-c", GIL_HOLDER, stdin=subprocess.PIPE)
    host.wait_for_output("\n")
    pid = host.stdout.split()[1]
    wanted = f"waits for lock GIL, held by thread {pid} "
    wait_until(lambda: wanted in sonde("threads", f"pid:{pid}").stdout, "the holder")
    host.send("")
    host.wait()


def test_a_gap_in_the_heap_is_no_gap_in_other_profiles(sonde, work):
    assert "objects of up to 512 bytes" in sonde("top", "--profile", "heap", work.folder).stdout
    assert "objects of up to 512 bytes" not in sonde("top", work.folder).stdout
