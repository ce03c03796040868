"""Go's programs on arm64, as scripts/arm64-runtimes has built them."""

import subprocess

import pytest

from support import BUILD, program, run
from support.profile import Profile

RUNTIMES = BUILD / "runtimes"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not RUNTIMES.exists(), reason="it is for the arm64 virtual machine"),
]


def test_the_stack_is_right_at_every_instruction():
    output = run(program("symbol_step"), RUNTIMES / "shapes", env={"GOGC": "off"}).stdout
    lines = [line.split() for line in output.splitlines()]
    [own] = [line[:0:-1] for line in lines if line[0] == "own"]
    stacks = [line for line in lines if line[0] != "own"]
    assert own in [stack[: len(own)] for stack in stacks]
    for stack in {tuple(frame.rsplit(":", 1)[0] for frame in stack) for stack in stacks}:
        if stack[0] == "runtime.goexit":
            assert stack[1:3] == ("runtime.main", "main.main")
        else:
            root = stack[stack[0] == "[truncated]"].removeprefix("runtime.")
            assert root in {"mcall", "morestack", "systemstack", "gogo"}, stack


def test_samples_from_outside_reach_the_start_of_their_goroutine(sonde):
    host = sonde.runner.start(RUNTIMES / "clock", stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    attached = sonde.start("attach", "--outside", "--cpu-hz=200", "-o", "out", host.pid)
    attached.wait_for_output("Ctrl-C stops")
    host.wait()
    attached.wait()
    cpu = Profile("out/cpu.pb.gz")
    callers = ["time.Now", "main.readClock", "main.main", "runtime.main", "runtime.goexit"]
    whole = cpu.total(where=lambda sample: sample.stack[-5:] == callers)
    assert whole == cpu.cum("time.Now") > 0
    assert cpu.total() == pytest.approx(1e9, rel=0.15)
