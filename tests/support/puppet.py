"""Drives tests/recording/programs/puppet.c under `sonde run`, and reads what was recorded."""

import os
import re
import select
import signal
import subprocess
from pathlib import Path

from support.paths import program
from support.process import PATIENCE, run, wait_until
from support.profile import Profile

EXACT = ["--heap-rate", "1"]


def fact(profile: Profile, key: str) -> int:
    """One of the numbers that a recording keeps in hidden comments."""
    prefix = f"#sonde:{key}="
    return next((int(c.removeprefix(prefix)) for c in profile.comments if c.startswith(prefix)), 0)


def visible_comments(profile: Profile) -> str:
    return "\n".join(comment for comment in profile.comments if not comment.startswith("#"))


def wait_for_saved(folder: Path, name: str, condition) -> Profile:
    """Waits until the profile of that name in the folder meets the condition."""
    path = folder / f"{name}.pb.gz"

    def saved():
        profile = Profile(path) if path.exists() else None
        return profile if profile and condition(profile) else None

    return wait_until(saved, f"{path} to be saved")


def wait_for_the_end(folder: Path) -> None:
    """Waits until the collector that writes to the folder has ended, and so unlocked it."""
    assert subprocess.run(["flock", "-w", str(PATIENCE), folder, "true"]).returncode == 0


def wait_for_exit(pid: int) -> None:
    """For a process that is not our child."""
    try:
        pidfd = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    assert select.select([pidfd], [], [], PATIENCE)[0], f"process {pid} did not end"
    os.close(pidfd)


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def stop(pid: int) -> None:
    """A process's other threads run on until its first has had a CPU and taken the signal."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) == "T", f"process {pid} to stop")


def resident_bytes(pid: int) -> int:
    """Leaves out the pages of files."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def children_named(parent: int, name: str) -> list[int]:
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return [int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n"]


def collector_of(run: int) -> int:
    """The collector that this `sonde run` started, once its command runs."""

    def only_one():
        # The other children have the same name until they first get a CPU.
        named = children_named(run, "sonde")
        return named[0] if len(named) == 1 else None

    return wait_until(only_one, "the collector")


def open_files(pid: int) -> set[str]:
    """Unlike readlink, find passes over a descriptor that has just been closed."""
    return set(run("find", f"/proc/{pid}/fd", "-printf", "%l\n", status=None).stdout.splitlines())


def agent_socket_of(collector: int) -> str:
    """The abstract socket on which this collector, and no other, hears agents."""
    own = open_files(collector)
    sockets = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    names = [row[7] for row in sockets if len(row) > 7 and f"socket:[{row[6]}]" in own]
    (name,) = {name for name in names if "agent" in name}
    return "\0" + name[1:]


class Puppet:
    """A puppet that is listening for orders. `through` is a command that starts `sonde`, and
    `within` one that starts the puppet."""

    def __init__(self, sonde, *first_orders, settings=(), through=(), within=(), folder=None):
        self.folder = folder or sonde.folder / "puppet"
        command = ["run", "-o", self.folder, *settings, "--", *within, program("puppet")]
        self.run = sonde.runner.start(
            *through, sonde.path, *command, *first_orders, "pid", "listen", stdin=subprocess.PIPE
        )
        wait_until(lambda: "listening" in self.run.stdout or self.run.process.poll(), "its start")
        assert "listening" in self.run.stdout, self.run.stderr
        self.pid = int(re.search(r"pid (\d+)", self.run.stdout)[1])
        self._orders = 0

    @property
    def collector(self) -> int:
        return collector_of(self.run.pid)

    def do(self, *orders: str) -> None:
        """Gives each order, and waits until it is carried out."""
        for order in orders:
            self._orders += 1
            numbered = f"{order} #{self._orders}"
            self.run.send(numbered)
            wait_until(lambda done=f"done {numbered}\n": done in self.run.stdout, numbered)

    def profile(self, name: str) -> Profile:
        return Profile(self.folder / f"{name}.pb.gz")
