"""Drives programs/hoard.c, and reads what the kernel says of it."""

import re
import subprocess
from pathlib import Path

from support import program

MIB = 1 << 20
PARTS = ["heap", "allocator", "mmap", "stacks", "files", "shared", "sonde", "unknown"]
LIBRARIES = {
    "glibc": None,
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}


def kernel_figure(pid: int, field: str = "Rss") -> int:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{field}: +(\d+) kB", text, re.M)[1]) * 1024


def parts_of(table: dict) -> dict[str, int]:
    """Also checks what holds for every table."""
    parts = {part["id"]: part["bytes"] for part in table["parts"]}
    assert list(parts) == PARTS and min(parts.values()) >= 0
    assert sum(parts.values()) == table["resident_bytes"] > 0
    return parts


def rows_of(table: dict, part: str) -> dict[str, int]:
    return {row["name"]: row["bytes"] for row in table["parts"][PARTS.index(part)]["rows"]}


class Hoard:
    """The program, once it has carried out its first orders. With `settings` of None it runs
    without Sonde."""

    def __init__(self, sonde, *orders, settings=(), allocator="glibc", env=(), path=None):
        self.sonde, self.count = sonde, len(orders)
        preload = [f"LD_PRELOAD={LIBRARIES[allocator]}"] if LIBRARIES[allocator] else []
        command = ["env", *preload, *env, path or program("hoard"), *orders]
        if settings is None:
            self.run = sonde.runner.start(*command, stdin=subprocess.PIPE)
        else:
            self.run, self.folder = sonde.start_recording(
                *command, settings=settings, stdin=subprocess.PIPE
            )
        self.run.wait_for_output(f"done {self.count} ")
        self.pid = int(self.run.stdout.split()[2])

    def do(self, *orders: str) -> None:
        for order in orders:
            self.run.send(order)
        self.count += len(orders)
        self.run.wait_for_output(f"done {self.count} ")

    def table(self) -> dict:
        return self.sonde.json("memory", f"pid:{self.pid}")
