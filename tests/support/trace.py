"""Execution traces, as the tests read and check them."""

import json
from pathlib import Path

from support.paths import SONDE, program
from support.process import run

STATES = ("exec", "sched_wait", "io", "block", "sleep", "syscall", "unknown")


def check_trace(source: Path, whole: bool = True) -> list[dict]:
    """Runs every analysis on a trace file or a recording's folder, fails if any rule is broken,
    and returns the rows of `sonde trace threads`. With `whole`, the file must not be cut."""
    run(program("trace_check"), source)
    listed = run(SONDE, "trace", "threads", "--format", "json", source)
    assert not whole or "cut short" not in listed.stderr, listed.stderr
    threads = json.loads(listed.stdout)["threads"]
    assert threads, f"{source} has no threads"
    for thread in threads:
        assert sum(thread[f"{state}_ns"] for state in STATES) == thread["total_ns"], thread
    return threads


def started_in(threads: list[dict], function: str) -> dict:
    """The one thread with that start function."""
    found = [thread for thread in threads if thread["start_function"] == function]
    assert len(found) == 1, f"{function} among {[t['start_function'] for t in threads]}"
    return found[0]
