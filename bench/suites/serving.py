"""Serving profiles over HTTP."""

import contextlib
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from harness import (
    CLIENT_CORE,
    Bench,
    Job,
    Spread,
    free_port,
    measure,
)
from harness.compare import rotated
from harness.jobs import process_cpu
from suites._servers import Variant, redis, serving

READERS = 32


def get(port: int, route: str) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/debug/pprof/{route}") as response:
        return bytes(response.read())


def milliseconds(port: int, route: str) -> float:
    start = time.monotonic()
    get(port, route)
    return (time.monotonic() - start) * 1e3


def on_port(bench: Bench, port: int) -> Variant:
    return lambda command: bench.profiled(command, "--http", f":{port}")


def heap_answer(bench: Bench) -> None:
    service, port = redis(bench), free_port()
    with serving(bench, service, on_port(bench, port), core=None) as (_, redis_port):
        measure(service.client(redis_port))
        cold = milliseconds(port, "heap")
        warm = Spread.of(milliseconds(port, "heap") for _ in range(3 * bench.rounds))
    beside = f"the first, which loads symbols: {cold:.0f} ms"
    bench.row("A heap profile of redis", f"{warm:.1f} ms", "50 ms", warm.median <= 50, beside)


def read_until(done: Event, port: int) -> None:
    while not done.is_set():
        for route in ("profile?seconds=1", "heap", "mutex", "block", "goroutine"):
            get(port, route)


def host_cost(bench: Bench, turn: int) -> dict[str, float]:
    """The CPU time of three profiled redis servers for the same load, while one is being read."""
    service, done = redis(bench, requests=15_000), Event()
    ports = {name: free_port() for name in rotated(("unread", "control", "read"), turn)}
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving(bench, service, on_port(bench, port)))
            for name, port in ports.items()
        }
        pool = stack.enter_context(ThreadPoolExecutor(READERS))
        stack.callback(done.set)
        get(ports["read"], "heap")
        readers = [pool.submit(read_until, done, ports["read"]) for _ in range(READERS)]
        hosts = {name: job.host_pid() for name, (job, _) in servers.items()}
        before = {name: process_cpu(pid) for name, pid in hosts.items()}
        clients = [
            stack.enter_context(Job(service.client(port), CLIENT_CORE))
            for _, port in servers.values()
        ]
        for client in clients:
            client.wait()
        cost = {name: process_cpu(pid) - before[name] for name, pid in hosts.items()}
        done.set()
        for reader in readers:
            reader.result()
        for job, _ in servers.values():
            job.stop()
    return cost


def many_readers(bench: Bench) -> None:
    rounds = [host_cost(bench, turn) for turn in range(bench.rounds)]
    read, control = (
        Spread.of(r[name] / r["unread"] for r in rounds) for name in ("read", "control")
    )
    noise = max(control.high, 1 / control.low)
    bench.row(
        f"redis's own CPU time with {READERS} readers, against none",
        f"{read:.3f}×",
        "within the control's range",
        read.median <= noise,
        f"control {control:.3f}×",
    )


def run(bench: Bench) -> None:
    heap_answer(bench)
    many_readers(bench)
