"""A Python job that makes six million allocations."""

import sys

from harness import Bench, Command, side_by_side
from suites._peers import cpu_row, heaptrack


def run(bench: Bench) -> None:
    job = Command([sys.executable, bench.shared("bench/json_job.py")], {"PYTHONMALLOC": "malloc"})
    others = {"sonde": bench.profiled(job), "heaptrack": heaptrack(bench, job)}
    cpu_row(bench, "CPU", side_by_side(job, others, bench.rounds), 1.05)
