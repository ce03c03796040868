"""Measures programs side by side. A suite is bench/suites/NAME.py: a docstring, which becomes
its heading, and `def run(bench: Bench) -> None`, which calls `bench.row` for each figure."""

from harness.bench import Bench, Skip
from harness.compare import Comparison, Spread, in_turns, side_by_side
from harness.jobs import (
    CLIENT_CORE,
    SERVER_CORE,
    Command,
    Job,
    Usage,
    free_port,
    measure,
    wait_for_port,
    wait_until,
)

__all__ = [
    "CLIENT_CORE",
    "SERVER_CORE",
    "Bench",
    "Command",
    "Comparison",
    "Job",
    "Skip",
    "Spread",
    "Usage",
    "free_port",
    "in_turns",
    "measure",
    "side_by_side",
    "wait_for_port",
    "wait_until",
]
