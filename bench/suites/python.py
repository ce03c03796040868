"""A Python job that makes six million allocations."""

import sys

from harness import Bench, Command, side_by_side
from suites._peers import cpu_row, gperftools, heaptrack


def run(bench: Bench) -> None:
    job = Command([sys.executable, bench.shared("bench/json_job.py")], {"PYTHONMALLOC": "malloc"})
    others = {
        "sonde": bench.profiled(job),
        "with `--history 0`": bench.profiled(job, "--history", 0),
        "gperftools": gperftools(job),
    }
    cpu_row(bench, "CPU", side_by_side(job, others, bench.rounds), 1.05)

    exact = {"sonde": bench.profiled(job, "--heap-rate", 1), "heaptrack": heaptrack(bench, job)}
    result = side_by_side(job, exact, min(bench.rounds, 2))
    beside = f"heaptrack {result.ratio('heaptrack'):.1f}×"
    bench.row("CPU with `--heap-rate 1`", f"{result.ratio('sonde'):.1f}×", beside=beside)
