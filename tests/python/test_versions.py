"""One recording of programs/everything.py on each Python, and what must be true of it."""

import json
import re

import pytest
from pythons import PROGRAMS, VERSIONS, at_line, line_of, python, python_frames, python_stack

from support import assert_near, count_tolerance
from support.clocks import timer_tolerance

pytestmark = pytest.mark.slow

HEAP_RATE = 64 << 10
WIDE = "größe_大小"


def line(mark):
    return line_of("everything.py", mark)


@pytest.fixture(scope="module", params=["debian", *VERSIONS])
def recording(request, module_sonde):
    settings = ("--cpu-hz", "250", "--heap-rate", HEAP_RATE, "--block-rate", "1ms")
    program = (python(request.param), PROGRAMS / "everything.py", "0.8")
    return module_sonde.record(*program, settings=settings)


@pytest.fixture(scope="module")
def cpu(recording):
    return recording.profile()


@pytest.fixture(scope="module")
def heap(recording):
    return recording.profile("heap")


def test_each_function_has_the_time_of_its_own_clock(recording, cpu):
    spent = json.loads(recording.stdout)
    assert len(spent) == 5
    for function, seconds in spent.items():
        used_ns = seconds * 1e9
        assert_near(cpu.cum(function), used_ns, timer_tolerance(used_ns / cpu.period))


def test_python_frames_are_whole_and_in_order(cpu):
    allowed = {
        "Cache.remember": ["spin", "Cache.remember.<locals>.inner", "Cache.remember"],
        "generate": ["numbers", "generate"],
        "order": ["key", "order"],
    }
    for function, deepest in allowed.items():
        stacks = {tuple(python_stack(s)) for s in cpu.samples if function in s.stack}
        whole = (*deepest, "main", "<module>")
        assert whole in stacks
        assert stacks <= {whole[i:] for i in range(len(deepest))}
    awaited = [python_stack(s) for s in cpu.samples if {"spin", "await_it"} <= set(s.stack)]
    assert awaited and all(s[:4] == ["spin", "serve", "handle", "Handle._run"] for s in awaited)


def test_each_stands_just_inside_an_evaluator(cpu):
    for sample in cpu.samples:
        frames = [frame for frame in sample.frames if not frame.inlined]
        if "key" in sample.stack:
            for function in ("key", "order"):
                after = frames[[frame.name for frame in frames].index(function) + 1 :]
                native = next(frame for frame in after if frame.mapping.file != "[python]")
                # A stripped file has no name for the evaluator's cold part.
                assert re.match(r"_PyEval_EvalFrameDefault|python3[.\d]*\+0x", native.name)
            between = frames[[frame.name for frame in frames].index("key") + 1]
            assert between.mapping.file != "[python]"


def test_lines_and_files(cpu):
    inner = [
        f for s in cpu.samples for f in s.frames[1:] if f.name == "Cache.remember.<locals>.inner"
    ]
    assert line("calls spin") in {frame.line for frame in inner}
    assert {frame.file for frame in inner} == {str(PROGRAMS / "everything.py")}
    loop = sum(cpu.total(where=at_line("spin", line("hot") - back)) for back in (0, 1))
    assert loop > 0.7 * cpu.cum("spin")


def test_zlib_is_under_its_caller(cpu):
    deflating = [sample for sample in cpu.samples if "deflate" in sample.stack]
    assert deflating and all(map(at_line("squeeze", line("calls zlib")), deflating))
    assert all(s.stack.index("deflate") < s.stack.index("squeeze") for s in deflating)


def test_deep_recursion(heap):
    stacks = [s for s in heap.samples if s.labels["bytes"] > 1 << 25 and WIDE in s.stack]
    shallow, deep = sorted(stacks, key=lambda sample: sample.stack.count(WIDE))
    assert python_stack(shallow) == [WIDE] * 201 + ["main", "<module>"]
    assert set(python_stack(deep)) == {WIDE} and deep.stack.count(WIDE) > 900
    assert deep.stack[-1] == "[truncated]"


def test_code_that_replaces_other_code_has_its_own_name(heap):
    seen = {
        (frame.name, frame.file, frame.line, sample.labels["bytes"] >> 17)
        for sample in heap.samples
        for frame in python_frames(sample)[:1]
        if sample.labels["bytes"] >= 100 << 17 and frame.name != WIDE
    }
    assert seen == {(f"made{n}", f"<text{n}>", n + 1, n) for n in range(100, 300)}


def test_a_leak_of_small_objects_is_charged_to_its_line(heap):
    leaked = 150000 * (400 + 33)
    measured = heap.total("inuse_space", at_line("leak", line("leaks")))
    # The list of them has 8 bytes for each, and room to grow.
    assert_near(measured, leaked, count_tolerance(leaked / HEAP_RATE) + 0.025)
    passes = at_line("leak", line("passes"))
    assert heap.total("inuse_space", passes) == 0
    passed = 150000 * (300 + 33)
    assert_near(heap.total("alloc_space", passes), passed, count_tolerance(passed / HEAP_RATE))


def test_the_gil_is_charged_to_its_hog(recording):
    mutex, block = recording.profile("mutex"), recording.profile("block")
    # The other thread has waited for the switch interval 20 times.
    assert mutex.cum("hog", "delay", lock="GIL") >= 10 * 5e6
    assert block.cum("polite", "delay", lock="GIL") > 0
    assert set(mutex.by_label("lock")) == {"GIL"}


def test_nothing_was_unreadable(recording):
    assert "only native frames" not in " ".join(recording.stderr.split())
