"""The method itself: no cost, and a planted 4%."""

from harness import Bench, Command, side_by_side


def run(bench: Bench) -> None:
    def loop(steps: int) -> Command:
        return Command([bench.program("deep_stack"), 1, steps])

    steps = 200_000_000
    result = side_by_side(loop(steps), {"planted": loop(steps * 104 // 100)}, bench.rounds)
    for name, measure, truth in (("control", "The same work", 1), ("planted", "4% more", 1.04)):
        ratio = result.ratio(name)
        met = abs(ratio.median - truth) < 0.01
        bench.row(f"{measure}, without Sonde", f"{ratio:.3f}×", f"{truth:.2f}× ± 0.01", met)
