"""The work that a viewer starts ends with its reader. Graphviz is played by a script where it has
to be slow."""

import os
import re
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from web_support import serve, write_folded

from support import run, tool, wait_until
from support.shop import Shop


def send(url, request):
    client = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=100)
    client.sendall(f"{request} HTTP/1.0\r\n\r\n".encode())
    return client


def with_dot(script):
    Path("dot").write_text(script)
    Path("dot").chmod(0o755)
    return {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}


@pytest.fixture
def endless_dot():
    return with_dot(
        "#!/usr/bin/python3\nimport os, signal\n"
        "print(os.getpid(), file=(pids := open('pids', 'a')), flush=True)\nsignal.pause()\n"
    )


def dots(count):
    def started():
        pids = Path("pids").read_text().split() if Path("pids").exists() else []
        return len(pids) >= count and [Path("/proc", pid) for pid in pids]

    return wait_until(started, "dot")


def test_graphs_are_drawn_one_at_a_time_and_only_for_a_reader(sonde, endless_dot):
    profile = write_folded("small.folded", {"main;work": 3})
    server = sonde.start("web", "-no_browser", profile, env=endless_dot)
    server.wait_for_output("Ctrl-C")
    url = re.search(r"http://\S+", server.stderr)[0]
    with send(url, "GET /api/graph") as leaver:
        (first,) = dots(1)
        assert re.search(r"SigBlk:\s*0+\n", (first / "status").read_text())
        with send(url, "GET /api/graph"):
            leaver.close()
            second = dots(2)[1]
            assert not first.exists()
            server.stop(signal.SIGTERM, status=0)
            assert not second.exists()


def test_a_reader_who_leaves_frees_the_programs_window(sonde, endless_dot):
    shop = Shop(sonde, "--http", ":0", "--verbose")
    url = serve(sonde, shop.url(), env=endless_dot)
    with send(url, "POST /api/capture?name=threads") as client:
        assert b" 200 " in client.recv(4096)
    with send(url, "POST /api/capture?name=cpu&seconds=3600"):
        shop.run.wait_for_output("opened a window")
        with send(url, "GET /api/graph"):
            (dot,) = dots(1)
            held = [os.path.realpath(fd) for fd in (dot / "fd").iterdir()]
            assert not [name for name in held if "socket:" in name]
    shop.run.wait_for_output("profile?seconds=3600: 400")


def test_a_failure_of_graphviz_is_seen_though_children_are_ignored(sonde):
    profile = write_folded("small.folded", {"main;work": 3})
    ignoring = [tool("env"), "--ignore-signal=CHLD", sonde.path, "graph", profile, "-o"]
    run(*ignoring, "good.svg")
    assert "work" in Path("good.svg").read_text()
    broken = with_dot("#!/bin/sh\necho no fonts >&2; exit 1\n")
    assert "no fonts" in run(*ignoring, "bad.svg", env=broken, status=1).stderr
