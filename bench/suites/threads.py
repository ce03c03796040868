"""Thread dumps and wall time, with 5,000 parked threads."""

import time
import urllib.request

from harness import Bench, Command, Job, Spread, free_port, wait_until

THREADS = 5000


def fetch(port: int, route: str) -> tuple[float, bytes]:
    """The seconds taken, and the body."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.monotonic()
    with direct.open(f"http://127.0.0.1:{port}/debug/pprof/{route}") as response:
        body = response.read()
    return time.monotonic() - start, body


def time_dump(port: int) -> float:
    seconds, body = fetch(port, "threads?debug=2")
    if body.count(b"\nthread ") != THREADS + 1:
        raise RuntimeError("the dump lacks threads")
    return seconds


def run(bench: Bench) -> None:
    first, later, wall = [], [], []
    for _ in range(min(bench.rounds, 5)):
        port = free_port()
        host = Command([bench.program("sleepers"), THREADS])
        with Job(bench.profiled(host, "--http", f":{port}")) as job:
            wait_until(lambda: "parked" in job.stdout, "the threads")
            first.append(time_dump(port))
            later.append(time_dump(port))
            before = job.cpu()
            seconds, _ = fetch(port, "wall?seconds=4")
            wall.append(100 * (job.cpu() - before) / seconds)
            job.stop()
    cold, warm = Spread.of(first), Spread.of(later)
    bench.row(
        f"First dump of {THREADS:,} threads, symbols included",
        f"{cold:.2f} s",
        "under 1 s",
        cold.median < 1,
        f"the next one {warm:.2f} s",
    )
    bench.row("CPU of a 4 s `wall` window over them", f"{Spread.of(wall):.1f}% of a core")
