"""The table of resident memory for 1 GB, and the record of a mapping."""

from harness import Bench, Command, Job, Spread, measure, wait_until
from suites._peers import printed

LIBRARIES = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}
GOAL_MS = 100


def time_table(bench: Bench, title: str, command: Command) -> None:
    with Job(command) as job:
        wait_until(lambda: "ready" in job.stdout, "the heap to be filled")
        pid = job.host_pid()
        table = Command([bench.sonde, "memory", f"pid:{pid}"])
        ours = Spread.of(measure(table).wall for _ in range(bench.rounds)) * 1000
        totals = Command(["cat", f"/proc/{pid}/smaps"])
        kernels = Spread.of(measure(totals).wall for _ in range(bench.rounds)) * 1000
    beside = f"reading smaps: {kernels:.0f} ms"
    bench.row(title, f"{ours:.0f} ms", f"{GOAL_MS} ms", ours.median <= GOAL_MS, beside)


def run(bench: Bench) -> None:
    program = bench.program("gigabyte")
    for name, library in LIBRARIES.items():
        filled = Command(["env", f"LD_PRELOAD={library}", program, 256, 0])
        time_table(bench, f"{name}, blocks of 256 bytes", bench.profiled(filled))
    time_table(bench, "glibc, without the agent", Command([program, 256, 0]))
    time_table(
        bench, "glibc, with a hole in every 64 KB", bench.profiled(Command([program, 1000, 64]))
    )
    time_table(
        bench, "glibc, with a hole in every page", bench.profiled(Command([program, 1000, 4]))
    )

    pairs = Command([program])
    bare = Spread.of(printed(measure(pairs)) for _ in range(bench.rounds))
    ours = Spread.of(printed(measure(bench.profiled(pairs))) for _ in range(bench.rounds))
    bench.row("An mmap and a munmap", f"{ours:.0f} ns", beside=f"bare: {bare:.0f} ns")
