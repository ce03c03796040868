"""Input that is large and no profile, or small and stands for too much."""

import contextlib
import gzip
import http.server
import random
import shlex
import threading
from pathlib import Path

import pytest

from support import SANITIZED, run
from support.writer import Line, Place, write_profile

ENDLESS = {
    "zeros": "cat /dev/zero",
    "noise": "cat /dev/urandom",
    "yes": "yes",
    "blank lines": "yes ''",
    "comments": "yes '# nothing'",
    "a log": "yes '2024-05-01 12:00:01 INFO: served /index in 3 ms'",
    "one line": "tr '\\0' a </dev/zero",
    "JSON": "yes '{\"a\": 1}'",
    "gzipped": "seq inf | gzip -1",
    "gzipped noise": "gzip -1 </dev/urandom",
}


def in_little_memory(sonde, command, status=1):
    limit = "" if SANITIZED else "ulimit -v 400000;"  # A sanitizer reserves terabytes.
    script = f'{limit} sonde() {{ {shlex.quote(str(sonde.path))} "$@"; }}; {command}'
    return run("sh", "-c", script, status=status).stderr


@pytest.mark.parametrize("kind", ENDLESS)
def test_an_endless_stream_is_refused_from_its_start(sonde, kind):
    assert "not a profile" in in_little_memory(sonde, f"{ENDLESS[kind]} | sonde top -")
    assert "not a Sonde trace" in in_little_memory(
        sonde, f"{ENDLESS[kind]} | sonde trace threads -"
    )


class EndlessLog(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            while True:
                self.wfile.write(b"another line of the log\n" * 4096)


def test_an_endless_answer_is_refused_from_its_start(sonde):
    with http.server.HTTPServer(("127.0.0.1", 0), EndlessLog) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/debug/pprof"
        try:
            assert "not a profile" in in_little_memory(sonde, f"sonde top {url}/heap")
            assert "not a Sonde trace" in in_little_memory(
                sonde, f"sonde trace threads {url}/trace"
            )
        finally:
            server.shutdown()


def test_a_large_file_is_refused_from_its_start(sonde):
    with Path("sparse").open("wb") as sparse:
        sparse.truncate(900 << 20)
    words = random.Random(1).choices([b"some words\n" * 9, b"other words\n" * 9], k=10_000)
    Path("packed").write_bytes(gzip.compress(b"".join(words), 1) * 800)
    for path in "sparse", "packed", "/dev/zero":
        assert f"{path}: not a profile" in in_little_memory(sonde, f"sonde top {path}")
        assert "not a Sonde trace" in in_little_memory(sonde, f"sonde trace threads {path}")


@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode(), 1)],
    ids=["plain", "utf-16", "gzip"],
)
def test_a_large_profile_is_read_though_it_starts_with_something_else(sonde, save):
    Path("large").write_bytes(save("# a comment\n" * 20_000 + f"main;{'é' * 50} 1\n" * 90_000))
    assert sonde.top("large")["total"] == 90_000


def numbered(count, function):
    return [Place((Line(function, line=n + 1),)) for n in range(count)]


class Inlined(Place):
    """Hashed by identity, which is quick however many lines it has."""

    __hash__ = object.__hash__


LONG = "n" * 2**20
VAST = {
    "inlining": lambda: [([Inlined((Line("f"),) * 30_000)] * 30_000, (1, 1))],
    "a long name in a deep stack": lambda: [([LONG] * 30_000, (1, 1))],
    "a long name in many places": lambda: [([place], (1, 1)) for place in numbered(5000, LONG)],
    "a long label": lambda: [("f", (1, 1), {"key": LONG})] * 30_000,
    "many labels": lambda: [("f", (1, 1), {f"{n}": "v" for n in range(50_000)})],
}


@pytest.mark.parametrize("kind", VAST)
def test_a_small_file_that_stands_for_too_much_is_refused(sonde, kind):
    path = write_profile("vast", VAST[kind]())
    assert "too large" in in_little_memory(sonde, f"sonde traces {path}")


def test_folded_stacks_past_the_limit_are_not_written(sonde):
    deep = [Inlined((Line("n" * 1000),) * 1000)] * 20
    path = write_profile("deep", [([f"{n}", *deep], (1, 1)) for n in range(55)])
    assert "limit of 1.00 GiB" in in_little_memory(sonde, f"sonde convert -o out.folded {path}")


def test_a_flame_graph_says_when_it_leaves_levels_out(sonde):
    sonde("flame", "-o", "out.svg", "-", input=";".join(["f"] * 600_000) + " 1\n")
    with Path("out.svg").open() as picture:
        assert "only the first" in picture.read(1000)
