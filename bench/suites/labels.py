"""Labels."""

from harness import Bench, Command, Spread, measure
from suites._peers import printed


def run(bench: Bench) -> None:
    command = bench.profiled(Command([bench.program("label_pairs")]))
    cost = Spread.of(printed(measure(command)) for _ in range(bench.rounds))
    bench.row("A push and a pop", f"{cost:.1f} ns", "20 ns", cost.median <= 20)
