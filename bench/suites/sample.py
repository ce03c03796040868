"""One CPU sample, 30 frames deep, without frame pointers."""

import time

from harness import Bench, Command, Spread, in_turns
from suites._peers import gperftools, printed

CLOCK_MONOTONIC_COARSE = 6  # It moves once a tick.
EMPTY = "an empty handler"


def run(bench: Bench) -> None:
    hz = round(1 / time.clock_getres(CLOCK_MONOTONIC_COARSE) / 2)
    bare = Command([bench.program("interruptions"), 200])
    others = {
        "sonde": bench.profiled(bare, "--cpu-hz", hz),
        "gperftools": gperftools(bare, hz),
        EMPTY: Command([*bare.words, "signal"]),
    }
    result = in_turns(bare, others, bench.rounds, control=False)
    cost = {name: result.value(name, printed) * 1e-3 for name in [*others, "bare"]}
    beside = "; ".join(f"{name} {cost[name]:.1f} µs" for name in cost if name != "sonde")
    bench.row("Added to a kernel tick", f"{cost['sonde']:.1f} µs", beside=beside)
    dearer = Spread.of(printed(each["sonde"]) / printed(each[EMPTY]) for each in result.rounds)
    bench.row(f"Against {EMPTY}", f"{dearer:.1f}×", "1.3×", dearer.median <= 1.3)
    cheaper = Spread.of(printed(r["gperftools"]) / printed(r["sonde"]) for r in result.rounds)
    bench.row("Cheaper than gperftools by", f"{cheaper:.1f}×", "5×", cheaper.median >= 5)
