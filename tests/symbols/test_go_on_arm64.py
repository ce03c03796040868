"""Go's programs on arm64, as scripts/arm64-runtimes has built them."""

import subprocess

import pytest

from support import BUILD
from support.profile import Profile

RUNTIMES = BUILD / "runtimes"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not RUNTIMES.exists(), reason="it is for the arm64 virtual machine"),
]


def test_samples_from_outside_reach_their_goroutine(sonde):
    host = sonde.runner.start(RUNTIMES / "clock", stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    attached = sonde.start("attach", "--outside", "--cpu-hz=50", "-o", "out", host.pid)
    attached.wait_for_output("Ctrl-C stops")
    host.wait()
    attached.wait()
    cpu = Profile("out/cpu.pb.gz")
    # The kernel's own walk, which leads from the system stack to the goroutine, drops its root.
    callers = "time.Now main.readClock main.main runtime.main"
    whole = cpu.total(where=lambda sample: callers in " ".join(sample.stack))
    assert whole == cpu.cum("time.Now") > 0.7 * cpu.total()
