"""The regression gate at 10%, over 100 seeded trials of each kind."""

import random
import subprocess
from collections import Counter

from harness import Bench, Command, measure

TRIALS = 100
STEPS = 150_000_000
POOL = 40  # Real recordings of each program, from which the trials draw.
PASSED, UNDECIDED, FAILED = 0, 1, 3


def record(bench: Bench, chance: random.Random) -> None:
    """In a shuffled order, so that the machine's drift favours neither program."""
    runs = [(name, n) for name in ("same", "slower") for n in range(POOL)]
    for name, n in chance.sample(runs, len(runs)):
        steps = STEPS * 120 // 100 if name == "slower" else STEPS
        measure(bench.profiled(Command([bench.program("deep_stack"), 1, steps]), f"-o={name}{n}"))


def trial(bench: Bench, chance: random.Random, name: str, runs: int, *options: str) -> int:
    drawn = chance.sample(range(POOL), 2 * runs)
    sources = [f"-base=same{n}" for n in drawn[:runs]] + [f"{name}{n}" for n in drawn[runs:]]
    words = [str(bench.sonde), "diff", "--fail-above=10%", *options, *sources]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if not any(said in done.stderr for said in ("10% allowed", "too little to decide")):
        raise RuntimeError(done.stderr)
    return done.returncode


def run(bench: Bench) -> None:
    chance = random.Random(1)
    record(bench, chance)
    for title, runs, options in (
        ("1 run a side", 1, ()),
        ("3 runs a side", 3, ()),
        ("5 runs a side", 5, ()),
        ("10 runs a side", 10, ()),
        ("5 runs a side, samples alone (`-focus`)", 5, ("-focus=.",)),
    ):
        for name, kind, wrong, right in (
            ("same", "Unchanged", FAILED, PASSED),
            ("slower", "20% slower", PASSED, FAILED),
        ):
            seen = Counter(trial(bench, chance, name, runs, *options) for _ in range(TRIALS))
            verbs = {PASSED: "pass", FAILED: "fail"}
            bench.row(
                f"{kind}, {title}",
                f"{seen[wrong]} {verbs[wrong]}",
                "at most 5" if runs > 1 else "",
                runs == 1 or seen[wrong] <= 5,
                f"{seen[right]} {verbs[right]}, {seen[UNDECIDED]} undecided",
            )
