"""Starts programs that wait to be checked, and asks other leak checkers about them."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import Background, Profile, program, run, tool, wait_until
from support.system_calls import READ

EXACT = ("--heap-rate", "1")


@dataclass
class Waiting:
    """A program that has printed "ready PID.", and ends at its next line of input."""

    running: Background
    pid: int

    @property
    def source(self):
        return f"pid:{self.pid}"

    def finish(self):
        self.running.send("")
        return self.running.wait()


def await_ready(running) -> Waiting:
    running.wait_for_output("ready ")
    pid = int(wait_until(lambda: re.search(r"ready (\d+)\.", running.stdout))[1])
    # Its first thread is then in read(), and has nothing left to do.
    call = Path(f"/proc/{pid}/syscall")
    wait_until(lambda: call.read_text().startswith(f"{READ} 0x0 "), "the program to read")
    return Waiting(running, pid)


def start_bare(sonde, *command, **options) -> Waiting:
    return await_ready(sonde.runner.start(*command, stdin=subprocess.PIPE, **options))


def start_recorded(sonde, *command, settings=(), **options) -> Waiting:
    running, _ = sonde.start_recording(
        *command, settings=settings, stdin=subprocess.PIPE, **options
    )
    return await_ready(running)


def fetch(sonde, name, source) -> Profile:
    sonde("convert", "--profile", name, "-o", f"{name}.pb.gz", source)
    return Profile(sonde.folder / f"{name}.pb.gz")


def by_site(rows) -> dict:
    """Objects and bytes, by the first function above clean_block."""
    totals = {}
    for row in rows:
        name = re.sub(r"^clean_block \S+ < ", "", row["allocated_by"] or "?").split()[0]
        objects, size = totals.get(name, (0, 0))
        totals[name] = (objects + row["objects"], size + row["bytes"])
    return totals


def owner(report, name) -> dict:
    (found,) = (each for each in report["kept"]["owners"] if each["name"] == name)
    return found


def planted(scale):
    """What programs/planted.c loses, but for its one mapped block."""
    return {
        "lose_singly": (100 * scale, 10000 * scale),
        "lose_list": (50 * scale, 2000 * scale),
        "lose_cycle": (2, 400),
        "lose_in_thread": (10, 30000),
        "lose_by_free": (1, 700),
    }


def library(name) -> str:
    return run(tool("gcc"), f"-print-file-name={name}").stdout.strip()


PLANTED = program("planted")
