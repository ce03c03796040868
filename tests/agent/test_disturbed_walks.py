"""The taking of a stack, while a handler jumps or another thread takes memory away."""

from pathlib import Path

import pytest

from support import ROOT, assert_share, program, run, tool

EVERY_ALLOCATION = ["--heap-rate", 1, "--cpu-hz", 250]


@pytest.fixture(scope="module")
def host(module_sonde):
    path = module_sonde.folder / "disturbed_walks"
    source = ROOT / "tests/agent/programs/disturbed_walks.c"
    run(tool("cc"), "-O2", "-g", "-D_GNU_SOURCE", "-rdynamic", source, "-o", path)
    return path


@pytest.mark.parametrize("how", ["jump-out", "jump-within"])
def test_samples_are_whole_after_a_handler_has_jumped(sonde, host, how):
    recording = sonde.record(host, how, program("small_plugin.so"), settings=EVERY_ALLOCATION)
    assert recording.stdout == "1\n"
    cpu = recording.profile()
    samples = cpu.cum("read_zeros", "samples")
    assert_share(cpu.flat("read", "samples") / samples, 1, samples, slack=0.2)


def test_a_walk_goes_on_unharmed_after_a_jump_within_a_handler(sonde, host):
    command = [host, "jump-within", program("small_plugin.so")]
    allocs = sonde.record(*command, settings=EVERY_ALLOCATION).profile("allocs")
    stacks = {sample.labels["bytes"]: sample.stack for sample in allocs.samples}
    assert stacks[777][:3] == ["allocate", "interrupt", "main"]
    assert stacks[555][0] == "jump_within"


def test_a_library_may_be_unloaded_while_a_guess_leads_into_it(sonde, host):
    recording = sonde.record(host, "unload", program("small_plugin.so"), settings=EVERY_ALLOCATION)
    assert recording.stdout == "1\n"
    assert recording.profile("allocs").cum("call_with_frame") > 0


def test_a_library_may_be_unloaded_while_a_wrong_table_leads_into_it(sonde, host):
    command = [host, "unload-during-walk", program("small_plugin.so")]
    recording = sonde.record(*command, settings=EVERY_ALLOCATION)
    assert (recording.returncode, recording.stdout) == (0, "1\n")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_known_library_is_crossed_without_the_kernel(sonde, host, build_id):
    source = ROOT / "tests/symbols/programs/small_plugin.c"
    run(tool("cc"), "-O2", "-shared", "-fPIC", f"-Wl,--build-id={build_id}", source, "-o", "a.so")
    strace = [tool("strace"), "-o", "calls", "-e", "trace=getppid,process_vm_readv"]
    settings = ["--heap-rate", 1, "--cpu-hz", 0]
    allocs = sonde.record(*strace, host, "call", "./a.so", settings=settings).profile("allocs")

    def is_the_call(sample):
        """By its file: without a build id, it has no names if the process has ended."""
        return sample.stack[1:2] == ["descend"] and sample.frames[0].mapping.file.endswith("/a.so")

    assert allocs.total("alloc_objects", is_the_call) == 100
    first_round, later_rounds = Path("calls").read_text().split("getppid", 1)
    assert "process_vm_readv" in first_round
    assert "process_vm_readv" not in later_rounds


def test_a_page_may_vanish_while_a_guess_leads_into_it(sonde, host):
    recording = sonde.record(host, "unmap", settings=EVERY_ALLOCATION)
    assert recording.stdout == "1\n"
    assert recording.profile("allocs").cum("call_with_frame") > 0
