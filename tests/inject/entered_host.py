"""Drives the programs in programs/, and `sonde attach` with the agent on them."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from support import program, wait_until
from support.clocks import own_clocks
from support.commands import Recording

EXACT = ("--cpu-hz", 200, "--heap-rate", 1, "--mutex-fraction", 1)
PERIOD_NS = 5_000_000


def repeats(usual, full):
    """ATTACH_REPEATS=full asks for the long run."""
    return full if os.environ.get("ATTACH_REPEATS") == "full" else usual


class Host:
    """The program, once it runs. `through` is a command that runs it."""

    def __init__(self, sonde, name, *arguments, through=()):
        for file in (name, "entered_plugin.so"):
            shutil.copy(program(file), sonde.folder)
        command = (*through, f"./{name}", *arguments)
        self.running = sonde.runner.start(*command, stdin=subprocess.PIPE)
        self.running.wait_for_output("did start")
        self.pid = self.running.pid

    def do(self, word):
        """Returns what it printed for that."""
        before = len(self.running.stdout)
        self.running.send(word)

        def is_done():
            assert self.running.process.poll() is None, self.running.stderr
            return f"did {word}\n" in self.running.stdout[before:]

        wait_until(is_done, word)
        return self.running.stdout[before:].replace(f"did {word}\n", "")

    def figures(self, word):
        return own_clocks(self.do(word))


class Attached:
    """`sonde attach`, once it records."""

    def __init__(self, sonde, pid, *settings):
        self.folder = sonde.folder / "attached.out"
        self.running = sonde.start("attach", "--force", "-o", self.folder, *settings, pid)
        self.running.wait_for_output("Ctrl-C stops")
        self.has_agent = "with the agent" in self.running.stderr

    def leave(self):
        done = self.running.stop(signal.SIGINT, status=0)
        return Recording(self.folder, 0, done.stdout, done.stderr)


def visit(sonde, pid, *settings):
    """Attaches for a moment. Returns whether that was with the agent."""
    said = sonde("attach", "--for", "10ms", "-o", "none", *settings, pid).stderr
    assert "keeps its hooks" not in said
    return "with the agent" in said


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(word) for path in lists for word in path.read_text().split()]


def kernel_view(pid):
    """What the kernel has of a process whose threads all sleep, and attaching must put back."""
    statuses = sorted(Path(f"/proc/{pid}/task").glob("*/status"))
    return {
        "signals": [re.findall(r"(?:Sig[BICP]|Shd|Tracer).*", s.read_text()) for s in statuses],
        "timers": Path(f"/proc/{pid}/timers").read_text(),
        "descriptors": sorted(os.listdir(f"/proc/{pid}/fd")),
    }


def await_sleep(pid):
    def states():
        return {
            s.read_text().rpartition(") ")[2][0] for s in Path(f"/proc/{pid}").glob("task/*/stat")
        }

    wait_until(lambda: states() == {"S"}, "its threads to sleep")
