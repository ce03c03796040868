"""redis-server under redis-benchmark."""

import contextlib
import csv
import functools
import statistics

from harness import Bench, Spread, measure
from harness.compare import rotated
from suites._peers import cpu_row, gperftools, perf
from suites._servers import Variant, redis, serving, under_load


def p99(output: str) -> float:
    rows = csv.DictReader(output.splitlines())
    return statistics.mean(float(row["p99_latency_ms"]) for row in rows)


def latency(bench: Bench) -> None:
    """In turns, since a server that shares its core has no latency of its own."""
    service = redis(bench, requests=20_000)
    variants: dict[str, Variant] = {
        "bare": lambda command: command,
        "control": lambda command: command,
        "sonde": bench.profiled,
    }
    with contextlib.ExitStack() as stack:
        ports = {
            name: stack.enter_context(serving(bench, service, variant, core=None))[1]
            for name, variant in variants.items()
        }
        rounds = [
            {name: p99(measure(service.client(ports[name])).stdout) for name in rotated(ports, i)}
            for i in range(3 * bench.rounds)
        ]
    sonde, control = (Spread.of(r[n] / r["bare"] for r in rounds) for n in ("sonde", "control"))
    met = sonde.median <= 1.05
    bench.row("99th-percentile latency", f"{sonde:.2f}×", "1.05×", met, f"control {control:.2f}×")


def run(bench: Bench) -> None:
    variants: dict[str, Variant] = {
        "sonde": bench.profiled,
        "gperftools": gperftools,
        "perf": functools.partial(perf, bench),
    }
    result = under_load(bench, redis(bench), variants)
    cpu_row(bench, "CPU for a request", result, 1.02)
    finish = result.value("sonde", lambda usage: usage.finish_wall)
    bench.row("From its exit to finished files", f"{finish:.2f} s", "1 s", finish.median <= 1)
    latency(bench)
