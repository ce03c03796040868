"""Real programs' clients see no error while Sonde comes and goes, and their profiles are theirs."""

import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from entered_host import Attached, repeats, visit

from support import ROOT, free_port, tool, wait_for_port, wait_until

sys.path.append(str(ROOT / "tests/programs"))
from real_programs import NGINX, NUMBERS, postgres_folder

pytestmark = [pytest.mark.slow, pytest.mark.timeout(repeats(180, 1800))]
PROGRAMS = Path(__file__).with_name("programs")


def come_and_go(sonde, pid, function):
    """The last time, it stays until `function` has a CPU sample."""
    for _ in range(repeats(2, 99)):
        assert visit(sonde, pid)
    attached = Attached(sonde, pid)
    wait_until(lambda: function in sonde.top(f"pid:{pid}")["by_name"], function)
    recording = attached.leave()
    assert recording.profile().cum(function) > 0 and "from outside" not in recording.stderr


def under_load(sonde, pid, function, port, question, answer):
    """Two clients ask without a pause, and check every answer."""
    is_over = threading.Event()

    def ask():
        count = 0
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            answers = connection.makefile("rb")
            while not is_over.is_set():
                connection.sendall(question)
                while not (line := answers.readline()).startswith(answer):
                    assert line and b"rror" not in line.lower()
                count += 1
        return count

    wait_for_port(port)
    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(ask) for _ in range(2)]
        try:
            come_and_go(sonde, pid, function)
        finally:
            is_over.set()
    assert all(client.result() > 0 for client in clients)


def test_redis(user_sonde):
    port = free_port()
    options = ["--port", port, "--bind", "127.0.0.1", "--save", ""]
    server = user_sonde.runner.start(tool("redis-server"), *options)
    under_load(user_sonde, server.pid, "aeMain", port, b"set key value\r\n", b"+OK")
    server.stop(status=0)


def test_memcached(user_sonde):
    port = free_port()
    server = user_sonde.runner.start(tool("memcached"), "-l", "127.0.0.1", "-p", port)
    under_load(user_sonde, server.pid, "event_base_loop", port, b"set k 0 0 1\r\nv\r\n", b"STORED")
    assert server.stop(status=0).stderr == ""


def test_nginx_and_its_workers(user_sonde):
    port = free_port()
    settings = NGINX.replace("access_log off;", "access_log off; keepalive_requests 1000000000;")
    (user_sonde.folder / "nginx.conf").write_text(settings.replace("PORT", str(port)))
    (user_sonde.folder / "page").write_text(NUMBERS[:200] + "\nend\n")
    server = user_sonde.runner.start(tool("nginx"), "-p", ".", "-c", "nginx.conf")
    question = b"GET /page HTTP/1.1\r\nHost: x\r\n\r\n"
    under_load(user_sonde, server.pid, "ngx_process_events_and_timers", port, question, b"end")
    assert server.stop(status=0).stderr == ""


@pytest.mark.parametrize(
    ("command", "function"),
    [
        (["python3", "echo_server.py"], "start_thread"),
        (["java", "EchoServer.java"], "start_thread"),
    ],
    ids=["python", "java"],
)
def test_a_runtime(sonde, command, function):
    port = free_port()
    server = sonde.runner.start(tool(command[0]), PROGRAMS / command[1], port)
    under_load(sonde, server.pid, function, port, b"hello\n", b"HELLO")
    assert server.process.poll() is None
    assert server.stop().stdout + server.stderr == ""


def test_postgresql_and_its_backends(user_sonde):
    folder, address = postgres_folder(), ["-h", "127.0.0.1", "-p", free_port()]
    as_user = user_sonde.runner
    as_user.run(folder / "initdb", "--no-sync", "--no-locale", "-A", "trust", "data")
    server = as_user.start(folder / "postgres", "-D", "data", "-k", "", "-F", *address)
    server.wait_for_output("ready to accept connections")
    as_user.run(folder / "pgbench", *address, "-i", "-q", "postgres")
    pgbench = [folder / "pgbench", *address, "-n", "-T", 3600, "postgres"]
    loads = [as_user.start(*pgbench, "-c", 2), as_user.start(*pgbench, "--connect", "--rate", 20)]
    come_and_go(user_sonde, server.pid, "PostgresMain")
    for load in loads:
        assert load.process.poll() is None and load.stderr == ""
        load.stop()
    balance = (
        "select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history"
    )
    assert as_user.run(folder / "psql", *address, "-Atc", balance, "postgres").stdout == "t\n"
    log = server.stop(signal.SIGINT, status=0).stderr
    assert "terminated by signal" not in log and "ERROR" not in log


def test_db_bench(sonde):
    options = ["--benchmarks=readrandomwriterandom", "--threads=2", "--num=100000", "--db=db"]
    bench = sonde.runner.start(tool("db_bench"), *options, "--duration=3600")
    wait_until(lambda: os.path.exists("db/CURRENT"), "the database")
    come_and_go(sonde, bench.pid, "rocksdb::DBImpl::WriteImpl")
    assert bench.process.poll() is None and "rror" not in bench.stop().stderr
