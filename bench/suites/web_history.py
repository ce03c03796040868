"""A week of history in the browser, in Chromium without a GPU."""

import statistics

from harness import Bench, Command, Spread, measure
from suites.web import check_tools, visit

WEEK = 7 * 24 * 3600
CORES, SECONDS_IN_FULL = 1, 600


def run(bench: Bench) -> None:
    check_tools(bench)
    synth = bench.program("history").with_name("history_synth")
    folder = bench.folder / "browsed-week"
    measure(Command([synth, f"output={folder}", CORES, WEEK, SECONDS_IN_FULL]))
    size = (folder / "history.sonde").stat().st_size / 2**20
    visits = [visit(bench, "history", folder) for _ in range(min(bench.rounds, 3))]
    shown = Spread.of(each.shown for each in visits)
    job = "A week's curves and flame graph on screen, from starting `sonde web`"
    bench.row(job, f"{shown:.2f} s", "1 s", shown.median <= 1, f"the history has {size:.0f} MiB")
    found = Spread.of(visit(bench, "overview", folder).shown for _ in visits)
    job = "Its curves and findings on screen, while episodes are still looked for"
    bench.row(job, f"{found:.2f} s", "1 s", found.median <= 1)
    drags = [step for each in visits for step in each.steps]
    usual = statistics.median(drags)
    result = f"{usual:.0f} ms, at worst {max(drags):.0f}"
    bench.row("A dragged range, from release to its flame graph", result, "200 ms", usual <= 200)
