"""What a process gains: start-up time, memory, and CPU while it idles."""

import time

from harness import Bench, Command, Job, in_turns
from suites._peers import gperftools, printed

EXECS = 300
THREADS = 1000
IDLE_SECONDS = 20  # One interval between saves.


def start_up(bench: Bench) -> None:
    bare = Command([bench.program("crowd"), "execs", EXECS])
    others = {"sonde": bench.profiled(bare), "gperftools": gperftools(bare)}
    result = in_turns(bare, others, bench.rounds)
    wall = {n: result.added(n, lambda u: u.wall) * (1e3 / EXECS) for n in ["control", *others]}
    beside = f"control {wall['control']:+.2f} ms; gperftools {wall['gperftools']:+.2f} ms"
    met = wall["sonde"].median <= 1
    bench.row("Start and exit of a process", f"{wall['sonde']:+.2f} ms", "+1 ms", met, beside)
    cpu = result.added("sonde") * (1e3 / EXECS)
    bench.row("The same in CPU time, collector included", f"{cpu:+.2f} ms")


def memory(bench: Bench) -> None:
    def gained(threads: int, steps: int) -> float:
        bare = Command([bench.program("crowd"), "threads", threads, steps])
        result = in_turns(bare, {"sonde": bench.profiled(bare)}, 3, control=False)
        return result.added("sonde", printed).median

    base = gained(1, 200_000_000)
    bench.row("Resident memory of the host", f"{base / 1024:+.2f} MB", "+2 MB", base <= 2048)
    each = (gained(THREADS, 1_000_000) - base) / (THREADS - 1)
    bench.row(f"For each of {THREADS:,} threads", f"{each:+.1f} KB", "+32 KB", each <= 32)


def idle(bench: Bench) -> None:
    with Job(bench.profiled(Command(["sleep", 10 * IDLE_SECONDS]))) as job:
        time.sleep(IDLE_SECONDS + 1)  # Past the first save, which loads symbols.
        before = job.cpu()
        time.sleep(IDLE_SECONDS)
        share = (job.cpu() - before) / IDLE_SECONDS
        job.stop()
    bench.row("An idle host and its collector", f"{share:.3%} of a core", "0.1%", share < 0.001)


def run(bench: Bench) -> None:
    start_up(bench)
    memory(bench)
    idle(bench)
