"""The report's figures for the heap explain themselves where they seem to disagree."""

import sys

CHILDREN = """
import ctypes, os, sys
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        ctypes.CDLL(None).malloc(200 << 20)
        os._exit(0)
    os.wait()
"""


def findings(sonde, children):
    sonde("run", "-o", "out", "--", sys.executable, "-c", CHILDREN, children)
    return {finding["id"]: finding for finding in sonde.json("report", "out")["findings"]}


def test_a_live_heap_above_the_peak_says_that_it_is_a_sum(sonde):
    found = findings(sonde, 4)
    assert found["heap"]["total"] > 1.5 * found["peak"]["total"]
    assert "the sum of what processes left as they ended" in found["heap"]["text"]
    assert "resident" not in found["heap"]["text"]


def test_a_peak_far_above_resident_memory_says_why(sonde):
    assert "without untouched pages" in findings(sonde, 1)["peak"]["text"]
