"""One CPU sample, 30 frames deep, without frame pointers."""

from harness import Bench, Command, Spread, in_turns
from suites._peers import gperftools, printed

EVERY_TICK = 1000  # Hz. No kernel ticks faster.


def run(bench: Bench) -> None:
    bare = Command([bench.program("interruptions"), 150])
    others = {
        "sonde": bench.profiled(bare, "--cpu-hz", EVERY_TICK),
        "gperftools": gperftools(bare, EVERY_TICK),
        "an empty handler": Command([*bare.words, "signal"]),
    }
    result = in_turns(bare, others, bench.rounds)
    cost = {name: result.added(name, printed) * 1e-3 for name in [*others, "control"]}
    beside = "; ".join(f"{name} {cost[name]:.1f} µs" for name in cost if name != "sonde")
    bench.row("Added to a kernel tick", f"{cost['sonde']:.1f} µs", beside=beside)
    cheaper = Spread.of(
        (printed(r["gperftools"]) - printed(r["bare"])) / (printed(r["sonde"]) - printed(r["bare"]))
        for r in result.rounds
    )
    bench.row("Cheaper than gperftools by", f"{cheaper:.1f}×", "5×", cheaper.median >= 5)
