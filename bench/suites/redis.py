"""redis-server under redis-benchmark."""

import contextlib
import csv
import functools
import statistics

from harness import CLIENT_CORE, Bench, Spread, measure
from harness.compare import rotated
from suites._peers import cpu_row, gperftools, perf
from suites._servers import Variant, redis, serving, under_load

BURSTS = 30


def p99(output: str) -> float:
    rows = csv.DictReader(output.splitlines())
    return statistics.mean(float(row["p99_latency_ms"]) for row in rows)


def latency_round(bench: Bench, variants: dict[str, Variant]) -> dict[str, float]:
    """Each new server's latency against the bare one's. A server that shares its core has no
    latency of its own, so they take turns, in bursts too short for the machine to drift."""
    service = redis(bench, requests=2_500)
    with contextlib.ExitStack() as stack:
        ports = {n: stack.enter_context(serving(bench, service, v))[1] for n, v in variants.items()}
        bursts = [
            {
                name: p99(measure(service.client(ports[name]), CLIENT_CORE).stdout)
                for name in rotated(ports, turn)
            }
            for turn in range(BURSTS)
        ]
    return {name: statistics.median(b[name] / b["bare"] for b in bursts) for name in variants}


def latency(bench: Bench) -> None:
    variants: dict[str, Variant] = {
        "bare": lambda command: command,
        "control": lambda command: command,
        "sonde": bench.profiled,
    }
    rounds = [latency_round(bench, variants) for _ in range(bench.rounds)]
    sonde, control = (Spread.of(r[name] for r in rounds) for name in ("sonde", "control"))
    met = sonde.median <= 1.05
    bench.row("99th-percentile latency", f"{sonde:.2f}×", "1.05×", met, f"control {control:.2f}×")


def run(bench: Bench) -> None:
    variants: dict[str, Variant] = {
        "sonde": bench.profiled,
        "gperftools": gperftools,
        "perf": functools.partial(perf, bench),
    }
    result = under_load(bench, redis(bench), variants)
    cpu_row(bench, "CPU for a request", result, 1.01)
    finish = result.value("sonde", lambda usage: usage.finish_wall)
    bench.row("From its exit to finished files", f"{finish:.2f} s", "1 s", finish.median <= 1)
    latency(bench)
