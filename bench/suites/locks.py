"""Locks, and calls that could wait but do not."""

from harness import Bench, Command, in_turns, side_by_side
from suites._peers import printed


def added_time(bench: Bench, measure: str, bare: Command, limit: float) -> None:
    result = side_by_side(bare, {"sonde": bench.profiled(bare)}, bench.rounds)
    added = result.added("sonde", printed)
    beside = (
        f"bare {result.value('bare', printed).median:.1f} ns; "
        f"control {result.added('control', printed):+.1f} ns"
    )
    bench.row(measure, f"{added:+.1f} ns", f"+{limit} ns", added.median <= limit, beside)


def throughput(bench: Bench, measure: str, work: int) -> None:
    bare = Command([bench.program("fought_lock"), work])
    result = in_turns(bare, {"sonde": bench.profiled(bare)}, 2 * bench.rounds)
    kept, control = result.ratio("sonde", printed), result.ratio("control", printed)
    bench.row(measure, f"{kept:.2f}×", "0.95×", kept.median >= 0.95, f"control {control:.2f}×")


def run(bench: Bench) -> None:
    program = bench.program("fast_paths")
    added_time(bench, "Uncontended lock and unlock", Command([program, "lock", 20_000_000]), 3.5)
    added_time(bench, "A `read` that does not block", Command([program, "read", 1_000_000]), 50)
    throughput(bench, "Throughput of 8 threads on one lock, held for 200 steps", 200)
    throughput(bench, "The same with an empty critical section", 0)
