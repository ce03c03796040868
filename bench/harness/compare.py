"""Compares commands with the bare program, and the bare program with itself."""

import contextlib
import statistics
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.jobs import SERVER_CORE, Command, Job, Usage, measure

Metric = Callable[[Usage], float]


def cpu(usage: Usage) -> float:
    return usage.cpu


@dataclass(frozen=True)
class Spread:
    """The median of several rounds, and their range. `f"{spread:.2f}×"` is "1.01 (0.99–1.02)×"."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        return cls(statistics.median(ordered), ordered[0], ordered[-1])

    def __mul__(self, factor: float) -> "Spread":
        return Spread(self.median * factor, self.low * factor, self.high * factor)

    def __format__(self, spec: str) -> str:
        if self.low == self.high:
            return format(self.median, spec)
        dash = " to " if self.low < 0 or "+" in spec else "–"
        return f"{self.median:{spec}} ({self.low:{spec}}{dash}{self.high:{spec}})"


@dataclass(frozen=True)
class Comparison:
    """Each round's results by name. "bare" is the base, and "control" is the same command."""

    rounds: list[dict[str, Usage]]

    def value(self, name: str, metric: Metric = cpu) -> Spread:
        return Spread.of(metric(usages[name]) for usages in self.rounds)

    def ratio(self, name: str, metric: Metric = cpu) -> Spread:
        return Spread.of(metric(usages[name]) / metric(usages["bare"]) for usages in self.rounds)

    def added(self, name: str, metric: Metric = cpu) -> Spread:
        return Spread.of(metric(usages[name]) - metric(usages["bare"]) for usages in self.rounds)


def rotated(names: Iterable[str], turn: int) -> list[str]:
    """A different order for each round, so that going first favours nobody."""
    order = list(names)
    return order[turn % len(order) :] + order[: turn % len(order)]


def _compare(
    commands: Mapping[str, Command],
    rounds: int,
    one_round: Callable[[dict[str, tuple[Command, Path]]], dict[str, Usage]],
) -> Comparison:
    results = []
    for turn in range(rounds):
        with tempfile.TemporaryDirectory(dir=".") as parent:
            order = rotated(commands, turn)
            folders = {name: Path(tempfile.mkdtemp(dir=parent)).resolve() for name in order}
            results.append(one_round({name: (commands[name], folders[name]) for name in order}))
    return Comparison(results)


def side_by_side(bare: Command, others: Mapping[str, Command], rounds: int) -> Comparison:
    """Runs all at once on one core, each in an empty folder. Whatever slows the machine then
    slows them alike, so CPU times compare to about 1%. Elapsed times mean nothing."""

    def one_round(runs: dict[str, tuple[Command, Path]]) -> dict[str, Usage]:
        with ThreadPoolExecutor(len(runs)) as pool, contextlib.ExitStack() as stack:
            jobs = [stack.enter_context(Job(c, SERVER_CORE, cwd)) for c, cwd in runs.values()]
            usages = list(pool.map(Job.wait, jobs))
        return dict(zip(runs, usages, strict=True))

    return _compare({"bare": bare, "control": bare, **others}, rounds, one_round)


def in_turns(
    bare: Command, others: Mapping[str, Command], rounds: int, control: bool = True
) -> Comparison:
    """Runs one at a time on all cores: for elapsed time and throughput, and noisier."""

    def one_round(runs: dict[str, tuple[Command, Path]]) -> dict[str, Usage]:
        return {name: measure(command, cwd=cwd) for name, (command, cwd) in runs.items()}

    bases = {"bare": bare, "control": bare} if control else {"bare": bare}
    return _compare({**bases, **others}, rounds, one_round)
