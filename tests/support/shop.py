"""tests/service/programs/shop.cc running under Sonde, and an HTTP client for it."""

import http.client
import re
import socket
import subprocess
from dataclasses import dataclass

from support.paths import program
from support.process import PATIENCE
from support.profile import Profile


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()


def ask(address, target, method="GET", body=None, headers=None) -> Reply:
    """One request to a loopback port, or to the path of a Unix socket."""
    is_port = isinstance(address, int)
    connection = http.client.HTTPConnection("127.0.0.1", address if is_port else 80, PATIENCE)
    try:
        if not is_port:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(address))
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


class Shop:
    """`port` is that of `--http :0`, if the settings have it."""

    def __init__(self, sonde, *settings, arguments=(), path=None, **options):
        self.path = path or program("shop")
        self.run, self.folder = sonde.start_recording(
            self.path, *arguments, settings=settings, stdin=subprocess.PIPE, **options
        )
        self.run.wait_for_output("ready ")
        self.pid, self.child = map(int, self.run.stdout.split()[1:3])
        served = re.search(r"serving http://[\d.]+:(\d+)", self.run.stderr)
        self.port = int(served[1]) if served else None
        self._orders = 0

    def do(self, order: str) -> None:
        self._orders += 1
        self.run.send(order)
        self.run.wait_for_output(f"done {self._orders}\n")

    def url(self, target: str = "") -> str:
        return f"http://127.0.0.1:{self.port}{target}"

    def ask(self, target: str, *args, **options) -> Reply:
        return ask(self.port, target, *args, **options)

    def profile(self, name: str) -> Profile:
        reply = self.ask(f"/debug/pprof/{name}")
        assert reply.status == 200, reply.text
        return Profile(reply.body)
