"""What a suite is given: where things are, and a table to fill."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.jobs import Command

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("BUILD_DIR", "build")).resolve()


class Skip(Exception):
    """The suite needs something that this machine lacks."""


@dataclass
class Bench:
    folder: Path  # Empty, current, and removed after the suite.
    rounds: int
    root: Path = ROOT
    sonde: Path = BUILD / "bin/sonde"
    agent: Path = BUILD / "lib/libsonde.so"
    missed: int = 0

    def program(self, name: str) -> Path:
        """The build of bench/programs/NAME.c."""
        return BUILD / "programs" / f"bench_{name}"

    def shared(self, relative: str) -> Path:
        path = ROOT.parent / "shared" / relative
        if not path.exists():
            raise Skip(f"the outside test data has no {relative}")
        return path

    def tool(self, name: str) -> Path:
        found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
        if not found:
            raise Skip(f"{name} is not installed")
        return Path(found)

    def profiled(self, command: Command, *settings: object) -> Command:
        """The command under `sonde run`, which writes to a new folder in the current one."""
        words = [self.sonde, "run", "--quiet", *settings, "--", *command.words]
        return Command(words, command.env, collector=True)

    def row(
        self, measure: str, result: str, goal: str = "", met: bool = True, beside: str = ""
    ) -> None:
        """Prints one figure. `beside` holds the control and the peers."""
        self.missed += not met
        verdict = goal if met else f"{goal}: **missed**"
        print(f"| {measure} | {result} | {verdict} | {beside} |", flush=True)
