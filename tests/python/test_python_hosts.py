"""Python inside other programs, beside py-spy, and under its own tests."""

import json
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
from pythons import DEBIAN, PROGRAMS, fetched, python_frames

from support import run, share_tolerance

pytestmark = pytest.mark.slow


def linking(way):
    """The options of the compiler and the arguments of the program. pytest runs on Debian's."""
    value = sysconfig.get_config_var
    if way == "static":
        archive = Path(value("LIBPL")) / value("LIBRARY")
        return ["-no-pie", "-rdynamic", archive, "-lm", "-lz", "-lexpat"], []
    if way == "shared":
        return [f"-lpython{value('LDVERSION')}"], []
    return ["-DDYNAMIC"], [value("INSTSONAME")]


@pytest.mark.parametrize("way", ["static", "shared", "dlopen"])
def test_embedded(sonde, way):
    options, arguments = linking(way)
    source = ("-x", "c", PROGRAMS / "embed.c.in", "-x", "none")
    run("cc", "-O2", "-g", f"-I{sysconfig.get_path('include')}", *source, *options, "-o", "host")
    folder = sonde.record("./host", *arguments).folder
    folded = sonde("convert", "--format", "folded", "--profile", "heap", folder).stdout
    (stack,) = [line.split()[0].split(";") for line in folded.splitlines() if "host_leaf" in line]
    wanted = ["main", "host_run", "<module>", "outer", "host_middle", "inner", "host_leaf"]
    assert [name for name in stack if name in wanted] == wanted
    assert not [name for name in stack if name.startswith("_PyEval")]


def test_a_host_that_hides_its_python_gets_a_note(sonde):
    options = [option for option in linking("static")[0] if option != "-rdynamic"]
    Path("host.c").write_text(
        "#include <Python.h>\n"
        'int main(void) { Py_Initialize(); return PyRun_SimpleString("bytearray(1 << 26)"); }'
    )
    run("cc", f"-I{sysconfig.get_path('include')}", "host.c", *options, "-o", "host")
    report = " ".join(sonde.record("./host").stderr.split())
    assert "host has CPython linked in, but no Python frames" in report


REAL_JOB = """import difflib, inspect, time, tokenize
lines = inspect.getsource(difflib).splitlines(True)[:400]
while time.process_time() < 1.5:
    list(tokenize.generate_tokens(iter(lines).__next__))
    difflib.SequenceMatcher(None, "".join(lines[:30]), "".join(lines[10:40])).ratio()
"""


def test_py_spy_sees_the_same_run_alike(sonde):
    Path("job.py").write_text(REAL_JOB)
    spy = (fetched("py-spy") / "bin/py-spy", "record", "-f", "raw", "--function", "-r", "250")
    # It may report that its child has gone, once it has written all.
    recording = sonde.record(
        *(*spy, "-o", "spy.txt", "--", DEBIAN, "job.py"), settings=("--cpu-hz", "250"), status=None
    )
    theirs, ours = Counter(), Counter()
    for line in Path("spy.txt").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        theirs[tuple(frame.split()[0] for frame in stack.split(";") if frame)] += int(count)
    for sample in recording.profile().samples:
        names = [frame.name.rpartition(".")[2] for frame in reversed(python_frames(sample))]
        ours[tuple(names)] += sample.values["samples"]

    def in_loop(stacks):
        parts = {("_tokenize",), ("ratio",), ("__init__",), ("tokenize",)}
        return Counter({stack: n for stack, n in stacks.items() if stack[1:2] in parts})

    theirs, ours = in_loop(theirs), in_loop(ours)
    assert ours.most_common(1)[0][0] in theirs
    for stack in {*dict(ours.most_common(4)), *dict(theirs.most_common(4))}:
        one, other = ours[stack] / ours.total(), theirs[stack] / theirs.total()
        mean = (one + other) / 2
        allowed = share_tolerance(mean, ours.total()) + share_tolerance(mean, theirs.total())
        assert abs(one - other) <= allowed, json.dumps([stack, one, other])


# Signals, threads, processes, and whatever looks at frames or at the allocator.
OWN_TESTS = {
    "test_signal": [
        "PosixTests",
        "WakeupSignalTests.test_signum",
        "PendingSignalsTests.test_sigpending*",
        "RaiseSignalTest",
    ],
    "test_threading": [
        "ThreadTests.test_finalize*",
        "ThreadJoinOnShutdown.test_1*",
        "LockTests",
    ],
    "test_subprocess": ["RunFuncTestCase.test_check*", "POSIXProcessTestCase.test_preexec*"],
    "test_os": ["ExecTests", "ForkTests", "FDInheritanceTests"],
    "test_ctypes": ["test_callbacks", "test_errno"],
    "test_faulthandler": ["test_sigsegv", "test_sigabrt", "test_stack_overflow", "test_register"],
    "test_gc": ["GCCallbackTests"],
    "test_generators": ["FinalizationTest", "ExceptionTest"],
    "test_sys": ["test_debugmallocstats", "test_current_frames", "test_getallocatedblocks"],
}


def test_cpythons_own_tests_pass(sonde):
    if not Path(sysconfig.get_path("stdlib"), "test/test_signal.py").exists():
        pytest.skip("this system's package of CPython's tests is not installed")
    chosen = [f"*{name}*" for names in OWN_TESTS.values() for name in names]
    options = [word for pattern in chosen for word in ("-m", pattern)]
    settings = ("--cpu-hz", "1000")
    done = sonde.record(DEBIAN, "-m", "test", *options, *OWN_TESTS, settings=settings)
    assert f"All {len(OWN_TESTS)} tests OK" in done.stdout, done.stdout
