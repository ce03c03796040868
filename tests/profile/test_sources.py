"""Standard input, folders, URLs and processes. The servers here are stand-ins that can play
faults; test_runtime_frames.py reads a real Go server."""

import base64
import contextlib
import http.server
import os
import ssl
import threading
from pathlib import Path

import pytest

from support import ROOT, Profile, free_port, run, tool, wait_until
from support.writer import write_cpu_profile

COUNTS = (ROOT / "tests/fuzz/legacy_text/count.txt").read_bytes()
NAMES = {0x401100: "_ZN4shop4waitEv", 0x401300: "main"}


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, body=b""):
        self.server.requests.append((self.command, self.path, self.headers))
        path, _, query = self.path.partition("?")
        reply = self.server.routes.get(f"{self.command} {path}") or self.server.routes.get(path)
        status, content, *headers = (
            reply(body.decode() or query) if callable(reply) else reply or (404, b"Unknown profile")
        )
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()
            self.wfile.write(content)

    def do_GET(self):
        self.answer()

    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers["Content-Length"])))

    def log_message(self, *_):
        pass


def symbols(question):
    asked = (int(word, 16) for word in question.split("+"))
    return 200, "".join(f"{a:#x}\t{NAMES[a]}\n" for a in asked if a in NAMES).encode()


@contextlib.contextmanager
def serving(context=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.requests, server.host = [], f"127.0.0.1:{server.server_port}"
        server.routes = {"/cpu": (200, write_cpu_profile("served", {"main;a": 3}).read_bytes())}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server():
    with serving() as started:
        yield started


def test_standard_input_and_pipes(sonde):
    assert sonde.top("-", input="main;a 2\n")["total"] == 2
    assert "standard input" in sonde("top", "-", input="", status=1).stderr
    merge = '"$0" convert -o sum.folded <(echo a 1) <(echo a 2)'
    run(tool("bash"), "-c", merge, sonde.path)
    assert Path("sum.folded").read_text() == "a 3\n"


def test_a_folder_gives_the_profile_that_is_asked_for(sonde):
    Path("run").mkdir()
    assert "not a recording" in sonde("top", "run", status=1).stderr
    write_cpu_profile("run/cpu.pb.gz", {"a": 1})
    write_cpu_profile("run/wall.pb.gz", {"b": 1})
    assert list(sonde.top("run")["by_name"]) == ["a"]
    assert list(sonde.top("--profile", "wall", "run/")["by_name"]) == ["b"]
    assert "cpu, wall" in sonde("top", "--profile", "wal", "run", status=1).stderr


def test_a_missing_source_fails_the_whole_merge(sonde):
    write_cpu_profile("cpu", {"a": 1})
    done = sonde("top", "cpu", "absent", *["cpu"] * 5, status=1)
    assert "absent: No such file" in done.stderr


def test_a_file_named_like_an_address_is_a_file(sonde):
    Path("host:80").write_text("a 2\n")
    assert sonde.top("host:80")["total"] == 2


@pytest.mark.parametrize(
    ("source", "options", "asked"),
    [
        ("{}", [], "/debug/pprof/profile"),
        ("http://{}/", ["-seconds=7"], "/debug/pprof/profile?seconds=7"),
        ("{}/debug/pprof/", ["--profile", "heap"], "/debug/pprof/heap"),
        ("{}/debug/pprof/heap?seconds=1&gc=1", ["-seconds=2"], "/debug/pprof/heap?gc=1&seconds=2"),
    ],
)
def test_an_address_is_completed(sonde, server, source, options, asked):
    server.routes[asked.partition("?")[0]] = server.routes["/cpu"]
    assert sonde.top(*options, source.format(server.host))["total"] == 3 * 10**7
    assert [path for _, path, _ in server.requests] == [asked]


@pytest.mark.parametrize(
    ("path", "lookup"),
    [("/a/pprof/growth", "/a/pprof/symbol"), ("/threadz", "/symbolz")],
)
def test_the_server_names_its_addresses_and_the_copy_keeps_them(sonde, server, path, lookup):
    server.routes |= {path: (200, COUNTS), f"POST {lookup}": symbols}
    for _ in range(2):
        assert sonde.top(server.host + path)["by_name"]["shop::wait"]["flat"] == 3
    copies = list(Path(os.environ["PPROF_TMPDIR"]).iterdir())
    assert [Profile(copy).flat("shop::wait") for copy in copies] == [3, 3]


def test_a_server_that_refuses_post_is_asked_by_get(sonde, server):
    server.routes |= {
        "/debug/pprof/goroutine": (200, COUNTS),
        "POST /debug/pprof/symbol": (405, b""),
        "GET /debug/pprof/symbol": symbols,
    }
    assert sonde.top(f"{server.host}/debug/pprof/goroutine")["by_name"]["main"]["cum"] == 5


def test_a_failed_lookup_is_only_a_warning(sonde, server):
    server.routes["/threadz"] = 200, COUNTS
    assert "cannot look up symbols" in sonde("top", f"{server.host}/threadz").stderr


def test_credentials_are_sent_and_never_shown(sonde, server):
    Path(".netrc").write_text("machine 127.0.0.1 login me password s3cret\n")
    shown = sonde("top", f"http://me:s3cret@{server.host}/cpu").stderr
    shown += sonde("top", f"{server.host}/cpu", env={"HOME": str(Path.cwd())}).stderr
    basic = "Basic " + base64.b64encode(b"me:s3cret").decode()
    assert [headers["Authorization"] for *_, headers in server.requests] == [basic] * 2
    for url in f"http://me:s3cret@{server.host}/absent", f"http://me:s3cret/x@{server.host}/cpu":
        shown += sonde("top", url, status=1).stderr
    assert "s3cret" not in shown


def test_several_servers_are_profiled_at_the_same_time(sonde, server):
    together = threading.Barrier(5, timeout=60)
    server.routes["/slow"] = lambda _: (200, b"a %d\n" % together.wait())
    assert sonde.top(*[f"{server.host}/slow"] * 5)["total"] == sum(range(5))


def test_a_failed_merge_does_not_wait_for_the_other_servers(sonde, server):
    released = threading.Event()
    server.routes["/silent"] = lambda _: released.wait() and (200, b"")
    sonde("top", "-timeout=3600", "absent", f"{server.host}/silent", status=1, timeout=60)
    released.set()


def test_credentials_do_not_follow_a_redirect_to_another_server(sonde, server):
    with serving() as other:
        server.routes["/moved"] = 302, b"", ("Location", f"http://{other.host}/cpu")
        sonde("top", f"http://me:s3cret@{server.host}/moved")
        assert [headers["Authorization"] for *_, headers in other.requests] == [None]


def test_a_proxy_is_used(sonde, server):
    url = f"http://127.0.0.1:{free_port()}/cpu"
    server.routes[url] = server.routes["/cpu"]
    assert sonde.top(url, env={"http_proxy": f"http://{server.host}"})["total"] == 3 * 10**7


def test_a_redirect_is_followed_but_never_to_a_file(sonde, server):
    server.routes["/moved"] = 302, b"", ("Location", "/cpu")
    server.routes["/local"] = 302, b"", ("Location", Path("served").resolve().as_uri())
    assert sonde.top(f"{server.host}/moved")["total"] == 3 * 10**7
    assert "file" in sonde("top", f"{server.host}/local", status=1).stderr


def test_faults_of_the_server_are_named(sonde, server):
    released = threading.Event()
    server.routes |= {
        "/page": (200, b"<html>Please log in</html>"),
        "/short": (200, b"a 1\n", ("Content-Length", 100)),
        "/huge": (200, b"", ("Content-Length", 2**31)),
        "/silent": lambda _: released.wait() and (200, b""),
    }
    for path, cause in {
        "/absent": "status 404: Unknown profile",
        "/page": "HTML",
        "/short": "96 bytes",
        "/huge": "limit",
    }.items():
        message = sonde("top", server.host + path, status=1).stderr
        assert f"{server.host}{path}: " in message
        assert cause in message
    assert "timed out" in sonde("top", "-timeout=1", f"{server.host}/silent", status=1).stderr
    released.set()
    assert "connect" in sonde("top", f"127.0.0.1:{free_port()}", status=1).stderr


def test_tls_checks_both_ends(sonde):
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"
    name = "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"
    run(tool("openssl"), "req", "-x509", *key, *name, "-out", "cert.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    context.load_verify_locations("cert.pem")
    with serving(context) as server:
        url = f"https://{server.host}/cpu"
        assert "certificate" in sonde("top", url, status=1).stderr
        sonde("top", "-tls_ca=cert.pem", url)
        sonde("top", url, env={"SSL_CERT_FILE": "cert.pem"})
        sonde("top", url.replace("https", "https+insecure"))
        context.verify_mode = ssl.CERT_REQUIRED
        sonde("top", "-tls_ca=cert.pem", url, status=1)
        sonde("top", "-tls_ca=cert.pem", "-tls_cert=cert.pem", "-tls_key=key.pem", url)


def test_named_certificates_replace_the_systems(sonde):
    """In a mount namespace of its own, where the system trusts the server."""
    alone = ["unshare", "--map-root-user", "--mount"]
    if run(*alone, "true", status=None).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    Path("system").mkdir()
    for name, file in ("server", "system/ca-certificates.crt"), ("other", "other.pem"):
        run(
            *[tool("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-out", file],
            *["-keyout", f"{name}.key", "-subj", f"/CN={name}"],
            *["-addext", "subjectAltName=IP:127.0.0.1"],
        )
    run(tool("openssl"), "rehash", "system")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("system/ca-certificates.crt", "server.key")
    with serving(context) as server:
        script = 'mount --bind system /etc/ssl/certs && exec "$@"'
        top = [*alone, "sh", "-c", script, "sh", sonde.path, "top", f"https://{server.host}/cpu"]
        run(*top)
        assert "certificate" in run(*top, "-tls_ca=other.pem", status=1).stderr


def test_a_process_is_a_source(sonde):
    recorder, _ = sonde.start_recording(tool("sleep"), "600")
    source = f"pid:{recorder.process.pid}"
    unusable_proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
    wait_until(lambda: sonde("top", source, status=None).returncode == 0, "the collector")
    assert sonde.top("--profile=heap", source, env=unusable_proxy)["sample_type"] == "inuse_space"
    assert "404" in sonde("top", "--profile=absent", source, status=1).stderr
    recorder.stop()
    assert "not a process id" in sonde("top", "pid:me", status=1).stderr
    assert str(os.getpid()) in sonde("top", f"pid:{os.getpid()}@-1s..", status=1).stderr
