"""Starts a program that prints its pid, and asks Sonde about its threads."""

import subprocess
import urllib.request

from support import free_port, wait_until


class Host:
    def __init__(self, sonde, *command, settings=()):
        self.sonde = sonde
        self.url = f"http://127.0.0.1:{free_port()}"
        self.run, self.folder = sonde.start_recording(
            *command, settings=["--http", self.url[7:], *settings], stdin=subprocess.PIPE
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
