"""Ten times the threads, processes or stacks."""

from harness import Bench, Command, Usage, in_turns


def whole_cpu(usage: Usage) -> float:
    return usage.cpu + usage.finish_cpu


def added_for_each(bench: Bench, kind: str, count: int, steps: int) -> float:
    """Microseconds of CPU that Sonde adds for one thing, writing the files included."""
    bare = Command([bench.program("crowd"), kind, count, steps])
    result = in_turns(bare, {"sonde": bench.profiled(bare)}, bench.rounds, control=False)
    return result.added("sonde", whole_cpu).median * 1e6 / count


def run(bench: Bench) -> None:
    for kind, count, steps in (
        ("threads", 5000, 20_000),
        ("processes", 500, 200_000),
        ("stacks", 200_000, 0),
    ):
        few, many = (added_for_each(bench, kind, n, steps) for n in (count // 10, count))
        bench.row(
            f"CPU added for each of {count:,} {kind}",
            f"{many:.1f} µs",
            "no more than with a tenth as many",
            many <= few,
            f"{few:.1f} µs for each of {count // 10:,}",
        )
