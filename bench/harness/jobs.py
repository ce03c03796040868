"""Starts programs and accounts for their time and memory."""

import contextlib
import ctypes
import os
import select
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

SERVER_CORE, CLIENT_CORE = max(os.sched_getaffinity(0)), min(os.sched_getaffinity(0))
RUN_CHILDREN = 3  # The host, the signal probe, and the collector.


@dataclass(frozen=True)
class Command:
    words: Sequence[object]
    env: Mapping[str, object] = field(default_factory=dict)  # Added to the environment.
    collector: bool = False  # The process is `sonde run`.


@dataclass(frozen=True)
class Usage:
    """Times are in seconds."""

    cpu: float  # Of the whole process tree, collector included, up to the host's exit.
    wall: float
    max_rss: int  # Bytes, in the largest process. Never less than this harness's own 15 MB.
    stdout: str
    stderr: str
    collector_cpu: float  # The collector's part of `cpu`.
    finish_cpu: float  # The collector's work after the host's exit: symbols and files.
    finish_wall: float


def wait_until(condition: Callable[[], object], what: str, timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s in vain for {what}")
        time.sleep(0.002)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for_port(port: int) -> None:
    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listening, f"port {port}")


def process_cpu(pid: int) -> float:
    """CPU seconds of all the threads of one process, living or ended."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def reaped_cpu(pid: int) -> float:
    """CPU seconds of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def children(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def process_tree(pid: int) -> Iterator[int]:
    yield pid
    for child in children(pid):
        yield from process_tree(child)


def wait_for_exit(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        handle = os.pidfd_open(pid)
        select.select([handle], [], [])
        os.close(handle)


def follow_to_exit(pid: int) -> tuple[float, float]:
    """The CPU seconds of another's child: those so far, and those from now to its end."""
    readings = []
    with contextlib.suppress(OSError):
        while True:
            readings.append(process_cpu(pid))
            time.sleep(0.001)
    return (readings[0], readings[-1] - readings[0]) if readings else (0.0, 0.0)


def _contents(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


class Job:
    """A running command, pinned to `core` if one is given. Leaving a `with` block ends it."""

    def __init__(self, command: Command, core: int | None = None, cwd: Path | None = None) -> None:
        self.command = command
        self._words = [str(word) for word in command.words]
        self._stdout, self._stderr = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, allowed if core is None else {core})
        self._start = time.monotonic()
        try:
            # Not a session each: the kernel may share a core by session before it does by thread.
            self._process = subprocess.Popen(
                self._words,
                env=os.environ | {name: str(value) for name, value in command.env.items()},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                stderr=self._stderr,
                process_group=0,
            )
        finally:
            os.sched_setaffinity(0, allowed)
        self.pid = self._process.pid

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.returncode is None:
            halves = self._halves() if self.command.collector else []
            os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
            for pid in halves:  # The collector still writes its files.
                wait_for_exit(pid)
        self._stdout.close()
        self._stderr.close()

    @property
    def stdout(self) -> str:
        """Everything printed so far."""
        return _contents(self._stdout)

    @property
    def stderr(self) -> str:
        return _contents(self._stderr)

    def _ended(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG) is not None

    def _halves(self) -> list[int]:
        """The host and the collector, the first and last of `sonde run`'s. Empty if it ended."""
        while not self._ended():
            if len(started := children(self.pid)) >= RUN_CHILDREN:
                return [started[0], started[RUN_CHILDREN - 1]]
            time.sleep(0.001)
        return []

    def host_pid(self) -> int:
        """The program itself, also where the command is `sonde run`."""
        return self._halves()[0] if self.command.collector else self.pid

    def collector_cpu(self) -> float:
        """CPU seconds so far of its collector, if it has one."""
        return process_cpu(self._halves()[1]) if self.command.collector else 0.0

    def cpu(self) -> float:
        """CPU seconds so far of its processes, collector included."""
        while True:
            tree = list(process_tree(self.pid))
            with contextlib.suppress(OSError):
                total = sum(process_cpu(pid) + reaped_cpu(pid) for pid in tree)
                if tree == list(process_tree(self.pid)):
                    return total

    def wait(self, check: bool = True) -> Usage:
        return self._finish(0, check)

    def _finish(self, signal_number: int, check: bool) -> Usage:
        halves = self._halves() if self.command.collector else []
        os.kill(self.pid, signal_number)
        wait_for_exit(halves[0] if halves else self.pid)
        host_end = time.monotonic()
        collector_cpu, finish_cpu = follow_to_exit(halves[1]) if halves else (0.0, 0.0)
        wait_for_exit(self.pid)
        end = time.monotonic()
        _, status, used = os.wait4(self.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        if check and status != 0:
            raise RuntimeError(
                f"status {self._process.returncode}: {shlex.join(self._words)}\n"
                + self.stderr[-2000:]
            )
        return Usage(
            cpu=used.ru_utime + used.ru_stime - finish_cpu,
            wall=host_end - self._start,
            max_rss=used.ru_maxrss * 1024,
            stdout=self.stdout,
            stderr=self.stderr,
            collector_cpu=collector_cpu,
            finish_cpu=finish_cpu,
            finish_wall=end - host_end,
        )

    def stop(self) -> Usage:
        return self._finish(signal.SIGTERM, check=False)


def measure(command: Command, core: int | None = None, cwd: Path | None = None) -> Usage:
    """Runs a command to its end."""
    with Job(command, core, cwd) as job:
        return job.wait()
