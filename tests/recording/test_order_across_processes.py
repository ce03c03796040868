"""A process's frees and its end wait for the processes that the collector has yet to meet."""

import subprocess
from pathlib import Path

import pytest

from support import Profile, program, wait_until
from support.puppet import collector_of, state_of

HOLDER = """
import ctypes, subprocess, sys
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
block = ctypes.c_void_p(libc.malloc(128 << 20))
print("holding", flush=True)
input()
for order in sys.argv[3:]:
    subprocess.run([sys.argv[2], order], check=True)
if sys.argv[1] == "frees":
    libc.free(block)
"""


@pytest.mark.unsanitized("it preloads a library ahead of the sanitizer")
@pytest.mark.parametrize("ending", ["frees", "exits"])
@pytest.mark.parametrize("others", [0, 300], ids=["next in line", "behind a crowd"])
def test_the_peak_is_right_though_the_collector_pauses_within_a_drain(sonde, ending, others):
    host = sonde.start(
        *["run", "-o", "out", "/usr/bin/python3", "-c", HOLDER, ending],
        *[program("puppet"), f"forks {others}", "churn 1"],
        env={"LD_PRELOAD": program("stops_after_accept.so")},
        stdin=subprocess.PIPE,
    )
    host.wait_for_output("holding")
    collector = collector_of(host.pid)
    Path("stop").touch()
    wait_until(lambda: state_of(collector) == "T", "the collector to stop")
    host.send("")
    host.wait()
    peak = Profile("out/peak.pb.gz")
    assert peak.flat("churn") == 64 << 20
    assert peak.total() >= (128 + 64) << 20
