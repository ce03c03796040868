"""RocksDB's db_bench, with its default million keys."""

from harness import Bench, Command, measure, side_by_side
from suites._peers import cpu_row, gperftools


def run(bench: Bench) -> None:
    base = [bench.tool("db_bench"), "--seed=1"]
    rounds = min(bench.rounds, 3)
    fill = [*base, "--benchmarks=fillrandom"]
    measure(Command([*fill, f"--db={bench.folder}/db"]))
    read = [*base, "--benchmarks=readrandom", "--use_existing_db", "--readonly"]
    for name, command in (
        ("fillrandom", Command([*fill, "--db=db"])),
        ("readrandom", Command([*read, f"--db={bench.folder}/db"])),
    ):
        others = {"sonde": bench.profiled(command), "gperftools": gperftools(command)}
        cpu_row(bench, f"CPU of {name}", side_by_side(command, others, rounds), 1.01)
