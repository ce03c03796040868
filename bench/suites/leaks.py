"""Checking for leaks: the pause, and the time to the answer."""

import json
import subprocess
import time
from dataclasses import dataclass

from harness import Bench, Command, Job, wait_until

MIB = 1024


@dataclass
class Check:
    paused_ms: float  # As the program saw it.
    said_ms: float
    seconds: float


def check(bench: Bench, mib: int, size: int) -> Check:
    with Job(bench.profiled(Command([bench.program("hashed_heap"), mib, size]))) as host:
        wait_until(lambda: host.stdout, "the heap")
        start = time.monotonic()
        command = [str(bench.sonde), "leaks", "--format", "json", f"pid:{host.pid}"]
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        seconds = time.monotonic() - start
        lines = host.stdout.count("\n")
        wait_until(lambda: host.stdout.count("\n") > lines + 1, "the program")
        return Check(float(host.stdout.split()[-2]), report["paused_ns"] / 1e6, seconds)


def leak_sanitizer_seconds(bench: Bench, size: int) -> float:
    """It keeps the program stopped for all of its search."""
    gcc = [str(bench.tool("gcc")), "-print-file-name=liblsan.so"]
    library = subprocess.run(gcc, check=True, capture_output=True, text=True).stdout.strip()
    words = ["env", f"LD_PRELOAD={library}", bench.program("hashed_heap"), MIB, size]
    with Job(Command(words)) as host:
        wait_until(lambda: host.stdout.count("\n") > 1, "the program")
        return float(host.stdout.split()[0]) / 1000


def run(bench: Bench) -> None:
    for size in (64, 4096):
        quarter, whole = check(bench, MIB // 4, size), check(bench, MIB, size)
        heap = f"1 GiB in blocks of {size:,} bytes"
        bench.row(
            f"Pause for {heap}",
            f"{whole.paused_ms:.0f} ms",
            "under 1,000 ms",
            whole.paused_ms < 1000,
            f"Sonde said {whole.said_ms:.0f} ms; "
            f"LeakSanitizer {1000 * leak_sanitizer_seconds(bench, size):.0f} ms",
        )
        growth = whole.paused_ms / quarter.paused_ms
        bench.row(
            "Its growth from a quarter of that heap",
            f"{growth:.1f}×",
            "at most 5×",
            growth <= 5,
            f"{quarter.paused_ms:.0f} ms",
        )
        growth = whole.seconds / quarter.seconds
        bench.row(
            "Time to the answer, and its growth",
            f"{whole.seconds:.1f} s, {growth:.1f}×",
            "at most 5×",
            growth <= 5,
            f"{quarter.seconds:.1f} s",
        )
