"""Real servers under load. The servers share one core, and their clients the other."""

import contextlib
import dataclasses
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from harness import (
    CLIENT_CORE,
    SERVER_CORE,
    Bench,
    Command,
    Comparison,
    Job,
    free_port,
    wait_for_port,
)
from harness.compare import rotated

Variant = Callable[[Command], Command]

NGINX_CONFIG = """
daemon off; worker_processes 2; pid nginx.pid; events {{}}
http {{
  access_log off; keepalive_requests 1000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {{ listen 127.0.0.1:{port} reuseport; root {folder}; }}
}}
"""


@dataclasses.dataclass(frozen=True)
class Service:
    server: Callable[[int, Path], Command]  # From its port and its folder.
    client: Callable[[int], Command]
    requests: Callable[[str], float]  # How many were served, from the client's output.


def redis(bench: Bench, requests: int = 40_000) -> Service:
    def server(port: int, _folder: Path) -> Command:
        options = ["--bind", "127.0.0.1", "--port", port, "--save", ""]
        return Command([bench.tool("redis-server"), *options])

    def client(port: int) -> Command:
        options = ["-p", port, "-n", requests, "-r", 100_000, "-t", "set,get", "--csv"]
        return Command([bench.tool("redis-benchmark"), *options])

    return Service(server, client, lambda _output: 2 * requests)


def nginx(bench: Bench) -> Service:
    def server(port: int, folder: Path) -> Command:
        for public in (bench.folder, folder):  # For workers that drop root.
            public.chmod(0o755)
        (folder / "index.html").write_text("x" * 1000)
        (folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, folder=folder))
        return Command([bench.tool("nginx"), "-e", "error.log", "-p", folder, "-c", "nginx.conf"])

    def client(port: int) -> Command:
        return Command([bench.tool("wrk"), "-t1", "-c32", "-d2s", f"http://127.0.0.1:{port}/"])

    return Service(server, client, lambda text: float(re.findall(r"(\d+) requests in", text)[0]))


@contextlib.contextmanager
def serving(
    bench: Bench, service: Service, variant: Variant, core: int | None = SERVER_CORE
) -> Iterator[tuple[Job, int]]:
    """A running server, and its port."""
    port, folder = free_port(), Path(tempfile.mkdtemp(dir=bench.folder))
    with Job(variant(service.server(port, folder)), core, folder) as job:
        wait_for_port(port)
        yield job, port


def _load(service: Service, ports: Mapping[str, int]) -> dict[str, float]:
    """Loads the servers all at once, and returns how many requests each served."""
    with contextlib.ExitStack() as stack:
        clients = {
            name: stack.enter_context(Job(service.client(port), CLIENT_CORE))
            for name, port in ports.items()
        }
        outputs = {name: client.wait().stdout for name, client in clients.items()}
    return {name: service.requests(output) for name, output in outputs.items()}


def _one_round(bench: Bench, service: Service, variants: Mapping[str, Variant]) -> Comparison:
    """The collector loads symbols after one second, so the first load is not measured."""
    with contextlib.ExitStack() as stack:
        servers = {n: stack.enter_context(serving(bench, service, v)) for n, v in variants.items()}
        jobs = {name: job for name, (job, _) in servers.items()}
        ports = {name: port for name, (_, port) in servers.items()}
        _load(service, ports)
        before = {name: (job.cpu(), job.collector_cpu()) for name, job in jobs.items()}
        served = _load(service, ports)
        cost = {name: (job.cpu() - before[name][0]) / served[name] for name, job in jobs.items()}
        usages = {}
        for name, job in jobs.items():
            usage = job.stop()
            once = before[name][1] + usage.finish_cpu
            usages[name] = dataclasses.replace(usage, cpu=cost[name], finish_cpu=once)
    return Comparison([usages])


def under_load(bench: Bench, service: Service, others: Mapping[str, Variant]) -> Comparison:
    """Loads new servers all at once in each round. `cpu` is that of the server's whole process
    tree for one request."""
    variants: dict[str, Variant] = {"bare": lambda c: c, "control": lambda c: c, **others}
    rounds = []
    for turn in range(bench.rounds):
        ordered = {name: variants[name] for name in rotated(variants, turn)}
        rounds += _one_round(bench, service, ordered).rounds
    return Comparison(rounds)
