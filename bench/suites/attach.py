"""Attaching from outside to a running program."""

import itertools
import statistics
import sys
import time

from harness import Bench, Command, Job, Spread, wait_until
from harness.jobs import process_cpu

THREADS = 1000
SECONDS = 5


def attach(bench: Bench, pid: int) -> Command:
    return Command([bench.sonde, "attach", "--outside", "-o", "none", pid])


def time_attaching(bench: Bench, threads: int) -> float:
    """The milliseconds until every thread is being sampled."""
    with Job(Command([bench.program("sleepers"), threads])) as host:
        wait_until(lambda: "parked" in host.stdout, "the threads")
        start = time.monotonic()
        with Job(attach(bench, host.pid)) as job:
            wait_until(lambda: "recording" in job.stderr, "attaching")
            return 1000 * (time.monotonic() - start)


def steady_share(command: Command) -> float:
    """The percent of a core that the profiler's own process takes in its median second. That leaves
    out the reading of symbols, which happens once."""
    with Job(command) as job:
        readings = []
        for _ in range(SECONDS + 1):
            time.sleep(1)
            readings.append(process_cpu(job.pid))
    return 100 * statistics.median(b - a for a, b in itertools.pairwise(readings))


def run(bench: Bench) -> None:
    rounds = range(min(bench.rounds, 5))
    for threads, limit in ((0, 100), (THREADS, 1000)):
        taken = Spread.of(time_attaching(bench, threads) for _ in rounds)
        measure = f"Until sampling has begun, with {threads:,} more threads"
        bench.row(measure, f"{taken:.0f} ms", f"under {limit:,} ms", taken.median < limit)
    with Job(Command([sys.executable, "-c", "while True: pass"])) as host:
        options = ["-q", "-F", 100, "-e", "cpu-clock", "--call-graph", "dwarf", "-p", host.pid]
        perf = Command([bench.tool("perf"), "record", *options])
        ours = Spread.of(steady_share(attach(bench, host.pid)) for _ in rounds)
        theirs = Spread.of(steady_share(perf) for _ in rounds)
    bench.row(
        "Sonde's own CPU beside one busy thread, at 100 Hz",
        f"{ours:.2f}% of a core",
        "at most 0.6%, which leaves 0.4% for copying",
        ours.median <= 0.6,
        f"perf {theirs:.2f}%, which unwinds later",
    )
