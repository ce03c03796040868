"""Other people's programs, each with a job that takes about a second of CPU time."""

import hashlib
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support import Background, Runner, tool, wait_for_port

SOURCES = Path(__file__).with_name("sources")


def postgres_folder() -> Path:
    return max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))


@dataclass(frozen=True)
class RealProgram:
    """`command` is a program's name and its arguments, where PORT stands for a free port. It runs
    in a folder that holds `files`. A server also has a `client`, which loads it and returns what
    it answered; that stands for its output, and the server is then sent `stop`."""

    command: list[str]
    files: dict[str, str | Path] | None = None
    client: Callable[[Runner, int], str] | None = None
    stop: int = signal.SIGTERM
    status: int = 0

    def prepare(self, folder: Path, port: int) -> list:
        for name, content in (self.files or {}).items():
            text = content.read_text() if isinstance(content, Path) else content
            (folder / name).write_text(text.replace("PORT", str(port)))
        return [word.replace("PORT", str(port)) for word in self.command]

    def finish(self, started: Background, runner: Runner, port: int) -> str:
        """Sees the job through, checks its status, and returns its output."""
        if self.client is None:
            return started.wait(self.status).stdout
        wait_for_port(port)
        answers = self.client(runner, port)
        started.stop(self.stop, self.status)
        return answers


def use_redis(runner, port):
    load = ["-n", 500_000, "-P", 50, "-t", "incr,lpush"]
    runner.run(tool("redis-benchmark"), "-q", "-p", port, *load)
    questions = "get counter:__rand_int__\nllen mylist\n"
    return runner.run(tool("redis-cli"), "-p", port, input=questions).stdout


def use_memcached(runner, port):
    batch = "".join(
        f"set k{i} 0 0 1 noreply\r\n0\r\nincr total {i} noreply\r\n" for i in range(999)
    )
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"set total 0 0 1\r\n0\r\n" + batch.encode() * 500)
        connection.sendall(b"get total k7\r\nquit\r\n")
        return connection.makefile().read()


def use_nginx(runner, port):
    url = f"http://127.0.0.1:{port}/page?[1-100]"
    pages = runner.run(tool("curl"), "-sSf", "--compressed", url, text=False).stdout
    return hashlib.sha256(pages).hexdigest()


NGINX = """daemon off; worker_processes 2; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; gzip on; gzip_comp_level 9; gzip_types *;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server { listen 127.0.0.1:PORT; root .; }
}"""
NUMBERS = "".join(f"{i * i % 100003}\n" for i in range(20000))
FUNCTIONS = "".join(
    f"int f{i}(int *a, int n) {{ int s = 0; while (n--) s += a[n] * {i} % (s | 1); return s; }}\n"
    for i in range(300)
)
TEMPLATES = "#include <future>\nint main() { return std::async([] { return 1; }).get(); }"
PYTHON = """import json, re
rows = [{"id": i, "tags": [str(j) for j in range(8)]} for i in range(20000)]
print(sum(len(re.findall("7", json.dumps(json.loads(json.dumps(rows))))) for _ in range(12)))"""
PERL = 'my %n; $n{$_ * $_ % 100003}++ for 1 .. 3e6; print scalar(keys %n), "\\n"; exit 3'
BASH = "for ((i = 0; i < 300000; i++)); do ((sum += i % 7)); done; echo $sum"
PIPELINE = "seq 1000000 | sed s/1/x/g | sort | gzip | sha256sum"

PROGRAMS = {
    "redis": RealProgram(
        ["redis-server", "--bind", "127.0.0.1", "--port", "PORT", "--save", ""], client=use_redis
    ),
    "memcached": RealProgram(["memcached", "-l", "127.0.0.1", "-p", "PORT"], client=use_memcached),
    "nginx": RealProgram(
        ["nginx", "-p", ".", "-c", "nginx.conf"],
        {"nginx.conf": NGINX, "page": NUMBERS},
        client=use_nginx,
    ),
    "gcc": RealProgram(["gcc", "-O2", "-S", "-o", "-", "a.c"], {"a.c": FUNCTIONS}),
    "clang": RealProgram(["clang++", "-S", "-o", "-", "a.cc"], {"a.cc": TEMPLATES}),
    "javac": RealProgram(["javac", "-Xprint", "Busy.java"], {"Busy.java": SOURCES / "Busy.java"}),
    "python": RealProgram(["python3", "-c", PYTHON]),
    "perl": RealProgram(["perl", "-e", PERL], status=3),
    "node": RealProgram(["node", "busy.cjs"], {"busy.cjs": SOURCES / "busy.cjs"}),
    "bash": RealProgram(["bash", "-c", BASH]),
    "xz": RealProgram(["xz", "-T2", "--block-size=1M", "-c", "text"], {"text": NUMBERS * 20}),
    "pipeline": RealProgram(["sh", "-c", PIPELINE]),
}
