"""A parallel build: configuring this project, and compiling its agent."""

from harness import Bench, Command, side_by_side
from suites._peers import cpu_row


def run(bench: Bench) -> None:
    script = 'cmake -S "$0" -B . && make -j 4 sonde_agent'
    build = Command(["sh", "-c", script, bench.root])
    result = side_by_side(build, {"sonde": bench.profiled(build)}, min(bench.rounds, 3))
    cpu_row(bench, "CPU", result, 1.04)
