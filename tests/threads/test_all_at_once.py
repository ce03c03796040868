"""Every thread of the collector at work together, which is what ThreadSanitizer needs to see."""

import contextlib
import http.server
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import free_port, wait_until
from support.puppet import EXACT, Puppet

ROUTES = [
    ["heap", "allocs", "peak", "growth?seconds=1", "mutex", "block", "threadcreate?debug=1"],
    ["threads", "threads?debug=2", "threads?format=json", "processes", "cmdline"],
    ["profile?seconds=1", "wall?seconds=1"],
    ["trace?seconds=1", "flight"],
    ["heap", "threads?debug=2", "flight"],
]


@contextlib.contextmanager
def store():
    """Stands in for a profile store, as only the sending matters here."""
    uploads = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            uploads.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", uploads
        server.shutdown()


@pytest.mark.slow
def test_readers_pushes_saves_and_dumps_at_once_leave_the_totals_right(sonde):
    address = f"127.0.0.1:{free_port()}"
    is_over = threading.Event()
    turns = [0] * len(ROUTES)

    def read(index):
        while not is_over.is_set():
            for route in ROUTES[index]:
                with urllib.request.urlopen(f"http://{address}/debug/pprof/{route}") as response:
                    assert response.read()
            turns[index] += 1

    with store() as (url, uploads), ThreadPoolExecutor(len(ROUTES)) as pool:
        settings = ["--http", address, "--push", url, "--push-every", "1s", "--every", "1s"]
        settings += ["--keep", 2, "--trace", "--flight", "2s", "--memory-limit", "64M", *EXACT]
        puppet = Puppet(sonde, settings=settings)
        readers = [pool.submit(read, index) for index in range(len(ROUTES))]

        def has_done_everything():
            puppet.do("threads 20", "forks 5", "crowd 5", "branch 2000", "spin 50")
            return any(reader.done() for reader in readers) or (min(turns) >= 2 and uploads)

        try:
            wait_until(has_done_everything, "two turns of each reader, and a push", timeout=120)
        finally:
            is_over.set()
        for reader in readers:
            reader.result()
        puppet.run.wait()
    stacks = 2000 * puppet.run.stdout.count("done branch")
    assert puppet.profile("allocs").flat("descend") == 100 * stacks
