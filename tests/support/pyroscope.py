"""A strict stand-in for Pyroscope's POST /ingest, which Debian does not package. It enforces the
server's rules and default limits, and plays the errors that it is told to."""

import contextlib
import email.parser
import email.policy
import gzip
import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from support.profile import Profile, check_for_stores

BURST_BYTES, BYTES_PER_SECOND = 2_000_000, 4_000_000
HANG = "hang"  # In `script`: never answer.
ENDLESS = 1 << 40  # As the Content-Length in `answer_headers`: send for as long as anyone reads.
RATE_LIMITED = "rate"  # In `script`: meet the rate limit, as a release before 2.2.0 says it.
OLD_RATE_ANSWER = b"resource_exhausted: push rate limit (4.0 MiB) exceeded while adding 12 KiB"
DEFAULT_NAMES = {
    "samples": "cpu",
    "goroutine": "goroutines",
    "contentions": "mutex_count",
    "delay": "mutex_duration",
}
TELLING_WORDS = {
    "cpu": "process_cpu",
    "alloc_": "memory",
    "inuse_": "memory",
    "mutex_": "mutex",
    "block_": "block",
    "goroutines": "goroutines",
}


class Refusal(Exception):
    def __init__(self, status, reason):
        super().__init__(f"{status}: {reason}")
        self.status = status


def require(condition, status, reason):
    if not condition:
        raise Refusal(status, reason)


@dataclass
class Push:
    name: str  # As the server infers it: process_cpu, memory, mutex, block…
    service: str
    labels: dict[str, str]
    headers: dict[str, str]
    profile: Profile
    raw: bytes


def parse_name(text):
    match = re.fullmatch(r"([A-Za-z0-9_./-]+)\{([^}]*)\}", text)
    require(match, 400, f"name {text!r}")
    pairs = [pair.partition("=") for pair in match[2].split(",") if pair]
    require(all(re.fullmatch(r"[A-Za-z0-9_.]+", k) and v for k, _, v in pairs), 400, text)
    return match[1], {key: value for key, _, value in pairs}


def parse_form(content_type, body):
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + body)
    require(form.is_multipart() and not form.defects, 422, "not a multipart form")
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
        for part in form.iter_parts()
        if part.get_filename()
    }


def infer_name(types, config):
    """A config replaces all of the default names."""
    if "wall" in types:
        return "wall"
    names = DEFAULT_NAMES if config is None else {k: v["display-name"] for k, v in config.items()}
    for kind in types:
        shown = names.get(kind, kind)
        if shown in ("space", "objects"):
            return "memory"
        for word, name in TELLING_WORDS.items():
            if word in shown:
                return name
    require(re.fullmatch(r"[A-Za-z_:][A-Za-z0-9_:]*", shown), 422, "invalid metric name")
    return shown


def series_of(profile):
    """Each set of text labels is a series."""
    texts = (((k, v) for k, v in s.labels.items() if isinstance(v, str)) for s in profile.samples)
    return set(map(frozenset, texts))


def check_profile(profile, labels):
    require(len(profile.samples) <= 16000, 422, "too many samples")
    require(len(series_of(profile)) <= 5000, 429, "too many series")
    require(not any("-" in kind for kind in profile.types), 422, "'-' in a type")
    require(-600 < time.time() - profile.time_ns / 1e9 < 3600, 422, "time out of range")
    for sample in profile.samples:
        require(min(sample.values.values()) >= 0, 422, "the server would drop a negative sample")
        series = {"__name__": "", "service_name": "", **labels, **sample.labels}
        require(len(series) <= 30, 422, "too many labels")
        for key, value in series.items():
            require(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]{0,1023}", key), 422, f"label {key!r}")
            require(len(str(value).encode()) <= 2048, 422, f"value of {key}")


class Pyroscope(ThreadingHTTPServer):
    """`script` holds the statuses for the next requests, and `outage` that for all later ones.
    `violations` has the requests that were refused. The profiles themselves are checked when a test
    reads `pushes`, which then raises, since decoding is far slower here than in the real server."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.attempts, self.script, self.violations = [], [], []
        self._unchecked, self._pushes = [], []
        self.outage = None
        self.clients = set()  # The address of each connection.
        self.answer_headers = {}
        self.closing = threading.Event()
        self._allowance, self._refilled = BURST_BYTES, time.monotonic()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def pushes(self):
        while self._unchecked:
            service, labels, headers, raw, config = self._unchecked.pop(0)
            check_for_stores(raw)
            profile = Profile(raw)
            check_profile(profile, labels)
            name = infer_name(profile.types, config)
            self._pushes.append(Push(name, service, labels, headers, profile, raw))
        return self._pushes

    def named(self, name):
        return [push for push in self.pushes if push.name == name]

    def ingest(self, target, headers, body):
        url = urlsplit(target)
        query = parse_qs(url.query, errors="strict")
        require(url.path.endswith("/ingest"), 404, url.path)
        require("format" not in query, 422, "a form takes no format")
        service, labels = parse_name(query.get("name", [""])[0])
        parts = parse_form(headers["Content-Type"], body)
        require("profile" in parts, 422, "no part named profile")
        raw = gzip.decompress(parts["profile"])
        require(len(raw) <= BURST_BYTES, 413, f"{len(raw)} bytes are more than a burst")
        self._spend(len(raw))
        config = json.loads(parts.get("sample_type_config", "null"))
        self._unchecked.append((service, labels, dict(headers), raw, config))

    def _spend(self, size):
        now = time.monotonic()
        refill = (now - self._refilled) * BYTES_PER_SECOND
        self._allowance, self._refilled = min(BURST_BYTES, self._allowance + refill), now
        require(size <= self._allowance, 429, "over the rate limit")
        self._allowance -= size


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.clients.add(self.client_address)
        server.attempts.append((time.monotonic(), body))
        status = server.script.pop(0) if server.script else server.outage
        if status == HANG:
            server.closing.wait()
            self.close_connection = True
            return
        try:
            if status is None:
                server.ingest(self.path, self.headers, body)
        except (Refusal, ValueError, OSError) as refusal:
            status = getattr(refusal, "status", 422)
            if status != 429:  # A client may meet the rate limit, if it tries again.
                server.violations.append(str(refusal))
        # Proxies have been known to repeat a request's headers in their error pages.
        answer = b"" if status is None else str(self.headers).encode()
        if status == RATE_LIMITED:
            status, answer = 422, answer + OLD_RATE_ANSWER
        self.send_response(status or 200)
        for name, value in {"Content-Length": len(answer), **server.answer_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)
        with contextlib.suppress(OSError):
            while server.answer_headers.get("Content-Length") == ENDLESS:
                self.wfile.write(bytes(1 << 16))

    def log_message(self, *_):
        pass
