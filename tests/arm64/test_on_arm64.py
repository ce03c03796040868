"""What only arm64 has, and real programs with jobs that are small enough for an emulator."""

import json
import platform
import re
import sys
from pathlib import Path

import pytest

from support import (
    AGENT,
    ROOT,
    Recording,
    assert_near,
    free_port,
    program,
    run,
    tool,
    wait_for_port,
)
from support.clocks import KernelClocks, timer_tolerance
from support.puppet import fact

sys.path.append(str(ROOT / "tests/programs"))

from believable import FAST, assert_believable
from resident_memory import kernel_figure, stopped_tree

pytestmark = pytest.mark.skipif(platform.machine() != "aarch64", reason="this is not arm64")


def redis_says(sonde, port, section, field):
    answer = sonde.runner.run(tool("redis-cli"), "-p", port, "info", section).stdout
    return int(re.search(rf"^{field}:(\d+)", answer, re.M)[1])


def test_redis_has_the_time_and_memory_that_it_and_the_kernel_count(sonde):
    port, clocks, rate = free_port(), KernelClocks(sonde.folder), 8192
    server = [tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    settings = [*FAST, "--heap-rate", rate]
    started, folder = sonde.start_recording(*clocks.through, *server, settings=settings)
    wait_for_port(port)
    load = ["-t", "set", "-n", 20_000, "-r", 10**8, "-d", 1000, "-P", 100, "-c", 2]
    sonde.runner.run(tool("redis-benchmark"), "-q", "-p", port, *load)
    used_bytes = redis_says(sonde, port, "memory", "used_memory")
    pid = redis_says(sonde, port, "server", "process_id")
    with stopped_tree(pid):
        resident = kernel_figure(pid, "Rss")
        table = sonde.json("memory", f"pid:{pid}")
    sonde.runner.run(tool("redis-cli"), "-p", port, "shutdown", "nosave")
    done = started.wait()
    recording = Recording(folder, done.returncode, done.stdout, done.stderr)

    assert_believable(recording)
    cpu = recording.profile()
    # No timer runs in the loader, which takes the emulator a tenth of a second for redis.
    loading_ns = fact(cpu, "cpu_outside_ns")
    assert loading_ns < 0.15 * clocks["used"]
    used_ns = clocks["used"] - loading_ns
    assert_near(cpu.total(), used_ns, timer_tolerance(used_ns / cpu.period))
    assert cpu.share("processCommand") > 0.1
    assert_near(recording.profile("heap").total(), used_bytes, 0.12)
    parts = {part["id"]: part["bytes"] for part in table["parts"]}
    assert_near(table["resident_bytes"], resident, 0.02)
    assert_near(parts["heap"], used_bytes, 0.12)
    assert parts["unknown"] < 0.05 * resident


def test_return_addresses_are_signed_here(sonde):
    """Otherwise the other tests would say nothing of signatures."""
    if "paca" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this processor does not sign")
    for path in (AGENT, program("link_register")):
        assert b"\x3f\x23\x03\xd5" in path.read_bytes()  # paciasp
    assert run(program("link_register"), "signed").stdout == "ok\n"


@pytest.fixture(scope="module")
def recording(module_sonde):
    settings = [*FAST, "--heap-rate", 1]
    return module_sonde.record(program("link_register"), "frames", settings=settings)


@pytest.mark.parametrize(
    "stack",
    [
        ["leaf_without_rules", "in_leaf_without_rules"],
        ["leaf_with_rules", "frame_without_rules", "in_frame_without_rules"],
        ["frame_without_rules", "in_frame_without_rules"],
        ["leaf_with_rules", "returns_by_other_register", "in_other_register"],
        ["leaf_with_rules", "in_huge_frame"],
    ],
    ids="-".join,
)
def test_no_caller_is_lost_or_invented(recording, stack):
    under = [s.stack for s in recording.profile().samples if stack[-1] in s.stack]
    found = [each for each in under if each[0] == stack[0]]
    assert found, under
    assert all(each[: len(stack) + 2] == [*stack, "frames", "main"] for each in found), found
    assert not [s.stack for s in recording.profile().samples if "[truncated]" in s.stack]


def test_a_thread_with_much_storage_and_little_stack_is_unharmed(recording):
    assert recording.stdout == "ok\n"
    assert recording.profile("allocs").cum("at_the_end_of_the_stack", "alloc_objects") == 1


PYTHON = """import json, time, zlib
def encode(): json.dumps([{"id": i} for i in range(300)])
def squeeze(): zlib.compress(bytes(range(256)) * 200)
def keep(): return bytearray(20_000_000)
kept, spent = keep(), {}
for function in (encode, squeeze):
    start = time.thread_time()
    while time.thread_time() < start + 0.6:
        function()
    spent[function.__name__] = time.thread_time() - start
print(json.dumps(spent))"""


def test_python_functions_have_the_time_of_their_own_clocks(sonde):
    recording = sonde.record("/usr/bin/python3", "-c", PYTHON, settings=FAST)
    assert_believable(recording)
    cpu = recording.profile()
    for function, seconds in json.loads(recording.stdout).items():
        used_ns = seconds * 1e9
        assert_near(cpu.cum(function), used_ns, timer_tolerance(used_ns / cpu.period))
    compressing = [sample.stack for sample in cpu.samples if "deflate" in sample.stack]
    assert compressing and all({"squeeze", "<module>"} <= set(stack) for stack in compressing)
    assert_near(recording.profile("peak").cum("keep"), 20_000_000, 0.01)
