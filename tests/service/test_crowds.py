"""What many clients, or clients that vanish, can cost the collector."""

import contextlib
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import Profile, run, tool, wait_until
from support.shop import Shop

MAX_BODY, MAX_HELD = 4 << 20, 32 << 20


def connect(shop, data=b""):
    client = socket.create_connection(("127.0.0.1", shop.port), timeout=100)
    client.sendall(data)
    return client


def collector_of(sonde, shop):
    (pid,) = (p["collector"] for p in sonde.json("ps")["processes"] if p["pid"] == shop.pid)
    return pid


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.slow
@pytest.mark.unsanitized("freed memory is held back")
def test_many_readers_need_little_more_memory_than_one(sonde):
    shop = Shop(sonde, "--http", ":0", "--heap-rate", 1)
    shop.do("stacks 40000")
    assert shop.ask("/debug/pprof/allocs").status == 200
    collector = collector_of(sonde, shop)
    for_one = peak_memory(collector)
    with ThreadPoolExecutor(40) as pool:
        replies = pool.map(shop.ask, ["/debug/pprof/allocs"] * 40)
        assert {reply.status for reply in replies} == {200}
    assert peak_memory(collector) < 2 * for_one


def test_unfinished_bodies_hold_only_so_much(sonde):
    shop = Shop(sonde, "--http", ":0")
    head = b"POST /pprof/symbol HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"

    def status(stack, length):
        client = stack.enter_context(connect(shop, head + length + b"\r\n\r\n"))
        return int(client.recv(4096).split()[1])

    longest = b"Content-Length: %d" % MAX_BODY
    with contextlib.ExitStack() as stack:
        assert {status(stack, longest) for _ in range(MAX_HELD // MAX_BODY)} == {100}
        assert status(stack, longest) == status(stack, b"Transfer-Encoding: chunked") == 503
        assert shop.ask("/pprof/symbol", "POST", b"0x1").status == 200
    with contextlib.ExitStack() as stack:
        wait_until(lambda: status(stack, longest) == 100)


def test_connections_leave_descriptors_for_the_recording(sonde):
    limited = sonde.runner.start(
        *[tool("prlimit"), "--nofile=64", sonde.path, "run", "-o", "out", "--http", ":0"],
        *["sh", "-c", "echo ready; read x; /bin/true"],
        stdin=subprocess.PIPE,
    )
    limited.wait_for_output("ready")
    port = int(re.search(r"127.0.0.1:(\d+)", limited.stderr)[1])
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
        assert last.recv(1) == b""
        assert "descriptors" not in limited.wait().stderr
    assert Profile(Path("out/cpu.pb.gz")).duration_ns > 0


def test_a_quiet_client_is_probed_so_that_a_vanished_one_loses_its_window(sonde):
    shop = Shop(sonde, "--http", ":0", "--verbose")
    with connect(shop, b"GET /pprof/contention?seconds=3600 HTTP/1.0\r\n\r\n"):
        shop.run.wait_for_output("opened a window")
        sockets = run(tool("ss"), "-Htno", f"sport = :{shop.port}").stdout
    assert re.search(r"timer:\(keepalive,[\d.]+(sec|ms)", sockets), sockets
