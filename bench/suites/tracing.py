"""Execution traces: what recording costs, and how fast they are read."""

import json
from pathlib import Path

from harness import Bench, Command, Spread, measure
from harness.bench import BUILD
from suites._peers import cpu_row
from suites._servers import Variant, redis, under_load

EVENTS = 10_000_000
THREADS = 64


def synthetic(bench: Bench, events: int) -> Path:
    path = bench.folder / f"{events}.sonde"
    measure(Command([BUILD / "programs/trace_synth", path, events, THREADS, 1]))
    return path


def bytes_row(bench: Bench, what: str, trace: Path) -> None:
    listed = measure(Command([bench.sonde, "trace", "threads", "--format", "json", trace]))
    events = json.loads(listed.stdout)["events"]
    size = trace.stat().st_size / events
    bench.row(
        f"An event on disk, {what}", f"{size:.1f} B", "16 B", size <= 16, f"{events:,} events"
    )


def recording(bench: Bench) -> None:
    variants: dict[str, Variant] = {
        "sonde": lambda command: bench.profiled(command, "--trace"),
        "without --trace": bench.profiled,
    }
    cpu_row(bench, "redis with --trace: CPU", under_load(bench, redis(bench), variants), 1.03)
    traces = bench.folder.glob("**/trace.sonde")
    bytes_row(bench, "redis, names included", max(traces, key=lambda path: path.stat().st_size))


def analysis(bench: Bench) -> None:
    small, large = synthetic(bench, EVENTS // 10), synthetic(bench, EVENTS)
    bytes_row(bench, "synthetic pipeline", large)
    commands: dict[str, list[object]] = {
        "threads": [large],
        "related": [large, 110],
        "slowest": [large],
        "profile": ["--profile", "sync", "-o", "sync.pb.gz", large],
        "path": [large, 110],
    }
    memory = {}
    for name, words in commands.items():
        command = Command([bench.sonde, "trace", name, *words])
        runs = [measure(command) for _ in range(min(bench.rounds, 3))]
        rate = Spread.of(EVENTS / usage.cpu / 1e6 for usage in runs)
        memory[name] = runs[0].max_rss
        result = f"{rate:.1f} million events/s"
        beside = f"{memory[name] / 1e6:.0f} MB"
        bench.row(f"`trace {name}`", result, "10 million", rate.median >= 10, beside)
    used = memory["path"] / 1e6
    bench.row("`trace path`: memory", f"{used:.0f} MB", "100 MB", used <= 100)
    growth = memory["threads"] / measure(Command([bench.sonde, "trace", "threads", small])).max_rss
    bench.row("`trace threads`: memory for 10× the events", f"{growth:.2f}×", "flat", growth < 1.25)


def run(bench: Bench) -> None:
    recording(bench)
    analysis(bench)
