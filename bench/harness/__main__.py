"""Finds the suites and runs them. Missing a goal is reported; only a broken suite fails."""

import argparse
import contextlib
import importlib
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import ModuleType

from harness.bench import ROOT, Bench, Skip


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, Linux {platform.release().split('-')[0]}, "
        f"{' '.join(platform.libc_ver())}. Each figure is a median, with the range of its rounds."
    )


def title(suite: ModuleType) -> str:
    return (suite.__doc__ or suite.__name__).splitlines()[0].rstrip(".")


def run_suite(name: str, suite: ModuleType, rounds: int) -> bool:
    """Prints the suite's table, and returns whether it ran without an error."""
    print(f"\n### {title(suite)} (`bench/run {name}`)\n")
    print("| Measure | Sonde | Goal | Beside it |\n|---|---|---|---|", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="sonde-bench-") as folder, contextlib.chdir(folder):
        bench = Bench(Path(folder), rounds)
        try:
            suite.run(bench)
        except Skip as reason:
            print(f"\nSkipped: {reason}.")
        except Exception:
            traceback.print_exc()
            return False
    seconds = time.monotonic() - start
    print(f"{name}: {seconds:.0f} s, {bench.missed} goals missed", file=sys.stderr)
    return True


def main() -> int:
    known = sorted(path.stem for path in (ROOT / "bench/suites").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(prog="bench/run")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--no-build", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    for name in set(options.names) - set(known):
        parser.error(f"no suite {name!r}; there are: {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    suites = {name: importlib.import_module(f"suites.{name}") for name in options.names or known}
    if options.list:
        for name, suite in suites.items():
            print(f"{name:14}{title(suite)}")
        return 0
    print(describe_machine())
    broken = [name for name, suite in suites.items() if not run_suite(name, suite, options.rounds)]
    if broken:
        print(f"bench/run: broken: {', '.join(broken)}", file=sys.stderr)
    return 1 if broken else 0


sys.exit(main())
