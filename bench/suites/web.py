"""The browser interface on large inputs, in Chromium without a GPU."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, Command, Skip, Spread, measure
from suites.reading import made_profile

TRACE_EVENTS = 10_000_000
TRACE_THREADS = 16


@dataclass
class Visit:
    shown: float  # Seconds from starting `sonde web` to the painted view.
    steps: list[float]  # Milliseconds for each zoom, or between frames.


def visit(bench: Bench, view: str, file: Path) -> Visit:
    script = bench.root / "bench/web/measure.js"
    figures = json.loads(
        measure(Command([bench.tool("node"), script, view, bench.sonde, file])).stdout
    )
    return Visit(figures["shown"] / 1000, figures["steps"])


def flame_graph(bench: Bench) -> None:
    files = made_profile(bench, 100, 1), made_profile(bench, 500_000, 1)
    rounds = [[visit(bench, "flame", file) for file in files] for _ in range(min(bench.rounds, 3))]
    later = Spread.of(large.shown - tiny.shown for tiny, large in rounds)
    beside = f"100 stacks: {Spread.of(tiny.shown for tiny, _ in rounds):.2f} s in all"
    job = "500,000 stacks on screen, after a tiny profile"
    bench.row(job, f"{later:.2f} s", "2.5 s", later.median <= 2.5, beside)
    zooms = [step for _, large in rounds for step in large.steps]
    result = f"{statistics.median(zooms):.0f} ms, at worst {max(zooms):.0f}"
    beside = f"100 stacks: {statistics.median(s for tiny, _ in rounds for s in tiny.steps):.0f} ms"
    met = statistics.median(zooms) < 100
    bench.row("A zoom in it, click to finer boxes painted", result, "100 ms", met, beside)


def timeline(bench: Bench) -> None:
    trace = bench.folder / "large.sonde"
    maker = bench.sonde.parents[1] / "programs/trace_synth"
    measure(Command([maker, trace, TRACE_EVENTS, TRACE_THREADS, 1]))
    panning = visit(bench, "timeline", trace)
    bench.row("Timeline of 10 million events on screen", f"{panning.shown:.2f} s")
    rate = 1000 / statistics.mean(panning.steps)
    slow = statistics.quantiles(panning.steps, n=20)[-1]
    result = f"{rate:.0f} frames a second, 95% within {slow:.0f} ms"
    bench.row("Panning it, at three scales", result, "95% within 34 ms", slow <= 34)


def check_tools(bench: Bench) -> None:
    bench.tool("chromium")
    if not (bench.root / "node_modules/playwright-core").is_dir():
        raise Skip("playwright-core is not installed; run `npm ci`")


def run(bench: Bench) -> None:
    check_tools(bench)
    flame_graph(bench)
    timeline(bench)
