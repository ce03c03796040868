"""Entries that are patched, and restored, while other threads call them."""

import signal
import subprocess
from pathlib import Path

import pytest

from support import Profile, program, wait_until
from support.puppet import EXACT

pytestmark = pytest.mark.unsanitized("a sanitizer replaces the allocator")


class Server:
    def __init__(self, sonde, *command):
        self.running = sonde.runner.start(*command, "serves", stdin=subprocess.PIPE)
        self.running.wait_for_output("ready")
        self.pid = self.running.pid

    def do(self, letter):
        before = self.running.stdout.count("ready")
        self.running.send(letter)
        wait_until(lambda: self.running.stdout.count("ready") > before, letter)

    def changed_bytes(self):
        """How many bytes of the code in its memory differ from their files."""
        changed = 0
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
                span, rights, offset, _, inode, *path = line.split()
                if rights != "r-xp" or inode == "0" or "sonde" in Path(path[0]).name:
                    continue
                start, end = (int(edge, 16) for edge in span.split("-"))
                memory.seek(start)
                loaded = memory.read(end - start)
                stored = Path(path[0]).read_bytes()[int(offset, 16) :][: end - start]
                for at in range(0, len(stored), 4096):
                    ours, theirs = loaded[at : at + 4096], stored[at : at + 4096]
                    if ours != theirs:
                        changed += sum(a != b for a, b in zip(ours, theirs, strict=False))
        return changed


def can_read_filters():
    """A process that has a filter itself may not."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["CapEff"], 16) >> 21 & 1 and int(status["Seccomp"]) == 0


def attach(sonde, server, *settings):
    running = sonde.start("attach", "--force", "-o", "out", *settings, server.pid)
    running.wait_for_output("Ctrl-C stops")
    return running


def leave(sonde, running):
    running.send_signal(signal.SIGINT)
    said = " ".join(running.wait().stderr.split())
    return Profile(sonde.folder / "out/heap.pb.gz"), said


@pytest.mark.parametrize(
    "allocator",
    [
        "glibc",
        "jemalloc",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("tcmalloc", "shared_mimalloc")),
    ],
)
def test_attaching_sees_every_block_and_every_free_and_restores_the_code(sonde, allocator):
    """The threads free through a pointer that was copied before."""
    server = Server(sonde, program(f"own_calls_{allocator}"))
    left = []
    for _ in range(2):
        server.do("c")
        running = attach(sonde, server, "--heap-rate", 1)
        patched = server.changed_bytes()
        server.do("c")
        server.do("c")
        server.do("c")
        server.do("l")
        server.do("c")
        heap, said = leave(sonde, running)
        server.do("c")
        assert "heap profiles miss" not in said
        assert heap.flat("leaks_on_request", "inuse_space") == 1_000_000
        assert heap.flat("churns", "alloc_objects") >= 10
        assert heap.flat("churns", "inuse_objects") <= 8, "each of two threads holds four at most"
        left.append(server.changed_bytes())
        assert left[-1] < patched
    assert left[0] == left[1], "only jumps in padding stay"


@pytest.mark.skipif(not can_read_filters(), reason="reading a filter takes CAP_SYS_ADMIN")
def test_attaching_without_the_right_to_make_code_shows_no_live_heap(sonde):
    server = Server(sonde, program("forbids_code"), "refuse", program("own_calls_glibc"))
    running = attach(sonde, server, *EXACT)
    server.do("l")
    heap, said = leave(sonde, running)
    assert heap.flat("leaks_on_request", "alloc_space") == 1_000_000
    assert heap.total("inuse_space") == 0
    assert "may not make executable memory" in said
