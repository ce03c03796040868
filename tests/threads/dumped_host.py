"""Starts a program that prints its pid, and asks Sonde about its threads."""

import subprocess
import urllib.request
from pathlib import Path

from support import free_port, wait_until


class Host:
    def __init__(self, sonde, *command, settings=(), **options):
        self.sonde = sonde
        self.url = f"http://127.0.0.1:{free_port()}"
        self.run, self.folder = sonde.start_recording(
            *command, settings=["--http", self.url[7:], *settings], stdin=subprocess.PIPE, **options
        )
        wait_until(lambda: "\n" in self.run.stdout, "the program's pid")
        self.pid = int(self.run.stdout.split()[0])

    def get(self, route) -> bytes:
        with urllib.request.urlopen(f"{self.url}/debug/pprof/{route}") as response:
            return response.read()

    def dump(self) -> dict:
        dump = self.sonde.json("threads", self.url)
        return {**dump, "by_name": {thread["name"]: thread for thread in dump["threads"]}}

    def dump_when(self, condition, what) -> dict:
        return wait_until(lambda: condition(dump := self.dump()) and dump, what)

    def deadlocked(self) -> dict:
        return self.dump_when(lambda dump: dump["deadlocks"], "a deadlock")

    def text(self) -> str:
        return self.sonde("threads", self.url).stdout


def functions(stack) -> list[str]:
    return [frame["function"] for frame in stack]


def sleeping_calls(pid) -> dict[Path, list[str]]:
    """For each thread that sleeps, by its folder in /proc: the system call and its arguments."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    calls = {task: (task / "syscall").read_text().split() for task in tasks}
    return {task: call for task, call in calls.items() if call[0].isdigit()}


def is_timed_futex_wait(call: list[str]) -> bool:
    return call[0] == "202" and call[4] != "0x0"
