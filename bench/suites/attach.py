"""Attaching to a running program, beside perf and samply."""

import contextlib
import itertools
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import (
    CLIENT_CORE,
    SERVER_CORE,
    Bench,
    Command,
    Job,
    Spread,
    free_port,
    wait_for_port,
    wait_until,
)
from harness.bench import BUILD

THREADS = 1000
PERIOD_MS = 10
STEPS, STEP_SECONDS = 6, 0.5

Profiler = Callable[[int], Command]  # For a pid.


def find_samply() -> Path | None:
    folder = BUILD / "samply"
    if found := shutil.which("samply"):
        return Path(found)
    if not folder.exists() and shutil.which("micromamba"):
        install = ["micromamba", "create", "-qy", "-p", str(folder), "-c", "conda-forge", "samply"]
        subprocess.run(install, check=False, capture_output=True)
    return folder / "bin/samply" if folder.exists() else None


def find_peers(bench: Bench) -> tuple[dict[str, Profiler], str]:
    """Those that can run here, and a remark on any that cannot."""
    perf = [bench.tool("perf"), "record", "-q", "-F", 100, "-e", "cpu-clock", "--call-graph=dwarf"]
    peers: dict[str, Profiler] = {"perf": lambda pid: Command([*perf, "-p", pid])}
    if (level := int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())) > 1:
        return peers, f"; samply refuses to run at perf_event_paranoid {level}, even as root"
    if (samply := find_samply()) is None:
        return peers, "; samply is not installed"
    peers["samply"] = lambda pid: Command([samply, "record", "-s", "-r", 100, "-p", pid])
    return peers, ""


def sonde(bench: Bench, *options: str, through: tuple[object, ...] = ()) -> Profiler:
    return lambda pid: Command([*through, bench.sonde, "attach", *options, "-o", "none", pid])


def holds_events(pid: int, threads: int) -> bool:
    """A peer has then opened an event for each thread, and may have more to do."""
    numbers = sorted(os.listdir(f"/proc/{pid}/fd"), key=int)
    with contextlib.suppress(FileNotFoundError):
        return any("perf_event" in os.readlink(f"/proc/{pid}/fd/{n}") for n in numbers[threads:])
    return False


def first_sample_ms(bench: Bench, profiler: Profiler, threads: int, is_peer: bool) -> float:
    """Until every thread is being sampled, and then a period for the sample."""
    with Job(Command([bench.program("sleepers"), threads])) as host:
        wait_until(lambda: "parked" in host.stdout, "the threads")
        start = time.monotonic()
        with Job(profiler(host.pid)) as job:
            wait_until(
                lambda: holds_events(job.pid, threads) if is_peer else "recording" in job.stderr,
                "attaching",
            )
            return 1000 * (time.monotonic() - start) + PERIOD_MS


@dataclass
class Cost:
    """In percent of a core, each in its median step. That leaves out the reading of symbols."""

    lost: float  # By the program.
    own: float
    longest_ms: float


def watch(host: Job, own_cpu: Callable[[], float]) -> Cost:
    time.sleep(STEP_SECONDS)
    earlier = host.stdout.count("\n")
    readings = [own_cpu()]
    for _ in range(STEPS):
        time.sleep(STEP_SECONDS)
        readings.append(own_cpu())
    windows = [
        [float(word) for word in line.split()] for line in host.stdout.splitlines()[earlier:]
    ]
    return Cost(
        100 * statistics.median(lost for lost, _ in windows),
        100 * statistics.median(b - a for a, b in itertools.pairwise(readings)) / STEP_SECONDS,
        1000 * max(longest for _, longest in windows),
    )


def cost_of(bench: Bench, profiler: Profiler | None) -> Cost:
    with Job(Command([bench.program("gaps")]), SERVER_CORE) as host:
        wait_until(lambda: host.stdout, "the program")
        if profiler is None:
            return watch(host, lambda: 0)
        with Job(profiler(host.pid), CLIENT_CORE) as job:
            return watch(host, job.cpu)


def compare_with_run(bench: Bench, agent: Profiler) -> None:
    """A server that is attached to, one under `sonde run`, and two bare ones share a core."""
    ports = {name: free_port() for name in ("bare", "control", "run", "attach")}
    with contextlib.ExitStack() as stack:
        jobs: dict[str, list[Job]] = {}
        for name, port in ports.items():
            options = ["--port", port, "--bind", "127.0.0.1", "--save", ""]
            server = Command([bench.tool("redis-server"), *options])
            server = bench.profiled(server) if name == "run" else server
            jobs[name] = [stack.enter_context(Job(server, SERVER_CORE))]
            wait_for_port(port)
        attached = stack.enter_context(Job(agent(jobs["attach"][0].pid), SERVER_CORE))
        wait_until(lambda: "with the agent" in attached.stderr, "attaching")
        jobs["attach"].append(attached)

        def load() -> dict[str, float]:
            before = {name: sum(job.cpu() for job in each) for name, each in jobs.items()}
            client = [bench.tool("redis-benchmark"), "-q", "-n", 50_000, "-t", "set,get", "-p"]
            clients = [Job(Command([*client, port]), CLIENT_CORE) for port in ports.values()]
            for job in clients:
                stack.enter_context(job).wait()
            return {n: sum(job.cpu() for job in each) - before[n] for n, each in jobs.items()}

        load()  # Symbols are read meanwhile.
        used = [load() for _ in range(min(bench.rounds, 3))]
    ratio = {name: Spread.of(turn[name] / turn["bare"] for turn in used) for name in ports}
    noise = max(abs(ratio["control"].median - 1), 0.01)
    bench.row(
        "CPU time of redis with the agent attached, against bare",
        f"{ratio['attach']:.3f}×",
        "that of `sonde run`",
        ratio["attach"].median <= ratio["run"].median + noise,
        f"run {ratio['run']:.3f}×, control {ratio['control']:.3f}×",
    )


def describe(cost: Cost, alone: Cost) -> str:
    lost = cost.lost - alone.lost
    return f"{lost + cost.own:.2f}% ({lost:.2f}% in the program)"


def run(bench: Bench) -> None:
    peers, absent = find_peers(bench)
    means = {
        "perf events": sonde(bench, "--outside"),
        "ptrace": sonde(bench, "--outside", through=(BUILD / "programs/forbid", "perf_event_open")),
    }

    agent = sonde(bench)

    def first_sample(profiler: Profiler, threads: int, is_peer: bool = False) -> Spread:
        rounds = range(min(bench.rounds, 3))
        return Spread.of(first_sample_ms(bench, profiler, threads, is_peer) for _ in rounds)

    for threads, limit in ((0, 100), (THREADS, 1000)):
        theirs = [f"{n} {first_sample(peer, threads, True):.0f} ms" for n, peer in peers.items()]
        for name, profiler in {"the agent": agent, **means}.items():
            taken = first_sample(profiler, threads)
            measure = f"First sample by {name}, with {threads:,} more threads"
            goal, met = f"under {limit:,} ms", taken.median < limit
            bench.row(measure, f"{taken:.0f} ms", goal, met, ", ".join(theirs) + absent)

    alone = cost_of(bench, None)
    theirs = [f"{name} {describe(cost_of(bench, peer), alone)}" for name, peer in peers.items()]
    for name, profiler in means.items():
        cost = cost_of(bench, profiler)
        measure = f"Cost of {name} at 100 Hz, with Sonde's own CPU"
        met = cost.lost - alone.lost + cost.own <= 1
        bench.row(measure, describe(cost, alone), "at most 1%", met, ", ".join(theirs) + absent)
        bench.row(
            f"Longest pause of the program, with {name}",
            f"{cost.longest_ms:.2f} ms",
            "under 10 ms",
            cost.longest_ms < 10,
            f"alone {alone.longest_ms:.2f} ms",
        )
    compare_with_run(bench, agent)
