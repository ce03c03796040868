"""nginx with two workers, under wrk."""

import functools

from harness import Bench
from suites._peers import cpu_row, perf
from suites._servers import Variant, nginx, under_load


def run(bench: Bench) -> None:
    variants: dict[str, Variant] = {"sonde": bench.profiled, "perf": functools.partial(perf, bench)}
    cpu_row(bench, "CPU for a request", under_load(bench, nginx(bench), variants), 1.01)
