"""Real programs that have jemalloc linked in."""

import re
import signal
from pathlib import Path

import pytest

from support import BUILD, ROOT, Profile, assert_near, run, tool, wait_until
from support.puppet import EXACT

pytestmark = pytest.mark.slow

UNAVAILABLE = 77
FILL = "for i = 1, 20000 do redis.call('set', ARGV[1] .. i, string.rep('x', 200 + i % 700)) end"


class Valkey:
    def __init__(self):
        done = run(ROOT / "scripts/valkey", env={"BUILD_DIR": BUILD}, status=None)
        if done.returncode == UNAVAILABLE:
            pytest.skip(done.stderr.splitlines()[-1])
        assert done.returncode == 0, done.stderr
        self.command = [BUILD / "valkey/bin/valkey-server", "--port", "0", "--save", ""]
        self.command += ["--unixsocket", "socket"]

    def ask(self, *words):
        wait_until(Path("socket").exists, "the server's socket")
        wait_until(lambda: self._ask("ping", status=None) == "PONG\n", "an answer")
        return self._ask(*words)

    def _ask(self, *words, **options):
        return run(BUILD / "valkey/bin/valkey-cli", "-s", "socket", *words, **options).stdout

    def used(self):
        """Its own sum of the sizes that jemalloc gives for its blocks."""
        return int(re.search(r"used_memory:(\d+)", self.ask("info", "memory"))[1])

    def fill(self):
        """Keeps one set of keys, and frees another in a thread of its own."""
        self.ask("-n", "1", "eval", FILL, "0", "dropped:")
        self.ask("-n", "1", "flushdb", "async")
        self.ask("eval", FILL, "0", "kept:")
        self.ask("script", "flush", "sync")
        done = "lazyfree_pending_objects:0"
        wait_until(lambda: done in self.ask("info", "memory"), "the keys to be freed")


def test_valkeys_live_heap_is_its_used_memory(sonde):
    valkey = Valkey()
    running, folder = sonde.start_recording(*valkey.command, settings=EXACT)
    valkey.fill()
    used = valkey.used()
    valkey.ask("shutdown", "nosave")
    assert "heap profiles miss" not in " ".join(running.wait().stderr.split())
    assert_near(Profile(folder / "heap.pb.gz").total(), used, 0.02)


def test_attaching_to_valkey_finds_what_it_gains(sonde):
    valkey = Valkey()
    server = sonde.runner.start(*valkey.command)
    before = valkey.used()
    running = sonde.start("attach", "-o", "out", *EXACT, server.pid)
    running.wait_for_output("Ctrl-C stops")
    valkey.fill()
    gained = valkey.used() - before
    running.send_signal(signal.SIGINT)
    running.wait()
    assert_near(Profile("out/heap.pb.gz").total(), gained, 0.05)
    assert valkey.ask("dbsize") == "20000\n"


def test_rustc_allocates_what_valgrind_counts(sonde):
    """rustup's build has jemalloc inside it, and a distribution's uses glibc's."""
    rustc = Path(run(tool("rustc"), "--print", "sysroot").stdout.strip()) / "bin/rustc"
    command = [rustc, "--explain", "E0308"]
    counted = run(tool("valgrind"), "--tool=dhat", "--mode=heap", *command).stderr
    total, peak = (
        int(re.search(rf"{row}:\s+([\d,]+) bytes", counted)[1].replace(",", ""))
        for row in ("Total", "At t-gmax")
    )
    recording = sonde.record(*command, settings=EXACT)
    assert_near(recording.profile("allocs").total(), total, 0.05)
    assert_near(recording.profile("peak").total(), peak, 0.05)


def test_rusts_global_allocator_is_charged_to_its_caller(sonde):
    archive = run("cc", "-print-file-name=libjemalloc_pic.a").stdout.strip()
    names = re.findall(r" T (\w+)", run("nm", "--defined-only", archive).stdout)
    Path("names").write_text("".join(f"{name} _rjem_{name}\n" for name in names if name[0] != "_"))
    run("objcopy", "--redefine-syms=names", archive, "libprefixed.a")
    source = Path(__file__).parent / "programs/global_allocator.rs"
    run(tool("rustc"), "-O", "-g", source, "-L.", "-lstatic=prefixed", "-o", "rust")
    heap = sonde.record("./rust", settings=EXACT).profile("heap")
    assert heap.cum("keeps_one_in_ten", "alloc_space") == 400_000
    assert heap.cum("keeps_one_in_ten", "inuse_space") == 30_000
    assert not [
        name for name in heap.functions if re.search("_rjem_|__rust_(re)?alloc|Jemalloc", name)
    ]
