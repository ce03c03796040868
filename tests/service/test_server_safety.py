"""Who may use the server, and its limits."""

import base64
import contextlib
import http.client
import os
import socket
import stat

import pytest

from support import Profile, tool, wait_until
from support.shop import Shop, ask

CMDLINE = "/debug/pprof/cmdline"
MAX_BODY, MAX_REQUESTS, MAX_CONNECTIONS = 4 << 20, 128, 256


@pytest.fixture(scope="module")
def shop(module_sonde):
    return Shop(module_sonde, "--http", ":0")


def basic(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def send(port, data):
    client = socket.create_connection(("127.0.0.1", port), timeout=100)
    client.sendall(data)
    return client


def status_of(client):
    return int(client.recv(4096).split()[1])


def test_a_port_alone_means_loopback(shop):
    assert f"serving http://127.0.0.1:{shop.port}/debug/pprof/" in shop.run.stderr


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(h, 200) for h in ["localhost", "LocalHost:9", "127.0.0.1:80", "[::1]:6060", ":6060"]],
        *[
            (h, 403)
            for h in ["example.com", "localhost.example.com", "127.0.0.1.example.com:80", "[::2]"]
        ],
        ("localhost:80@example.com", 403),
    ],
)
def test_foreign_host_header_is_refused_on_loopback(shop, host, status):
    assert shop.ask(CMDLINE, headers={"Host": host}).status == status


def test_another_sites_page_may_only_link(shop):
    for mode, status in [("no-cors", 403), ("navigate", 200)]:
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": mode}
        assert shop.ask(CMDLINE, headers=headers).status == status


@pytest.mark.parametrize(("token", "statuses"), [("abc", "401 200 "), ("none", "200 200 ")])
def test_any_address_can_be_served_with_a_token_or_the_opt_out(sonde, token, statuses):
    """In a network namespace of its own, so that nothing else can reach the port."""
    alone = ["unshare", "--map-root-user", "--net"]
    if sonde.runner.run(*alone, "true", status=None).returncode != 0:
        pytest.skip("network namespaces are not allowed here")
    curl = f"curl -so /dev/null -w '%{{http_code}} ' -H 'Host: db1' 127.0.0.1:6060{CMDLINE}"
    served = sonde.runner.run(
        *[*alone, sonde.path, "run", "--http", "0.0.0.0:6060", "--http-token", token, "sh", "-c"],
        f"{tool('ip')} link set lo up && {curl} && {curl} -u any:abc",
    )
    assert served.stdout == statuses


def test_token_is_taken_as_bearer_or_basic_and_stays_out_of_sight(sonde):
    guarded = Shop(sonde, "--http", ":0", "--http-token", "s3cret-é", "--verbose")
    bearer = "Bearer s3cret-é".encode()
    for headers in [{"Authorization": bearer}, basic("anyone:s3cret-é"), basic("s3cret-é:")]:
        assert guarded.ask(CMDLINE, headers={**headers, "Host": "example.com"}).status == 200
    for headers in [
        {},
        {"Authorization": "Bearer "},
        {"Authorization": "Bearer s3cret"},
        {"Authorization": bearer + b"x"},
        {"Authorization": "Basic !"},
        basic(":"),
        basic("s3cret-é:wrong"),
    ]:
        for target in [CMDLINE, "/debug/pprof/ui/", "/nothing"]:
            reply = guarded.ask(target, headers=headers)
            assert reply.status == 401
            assert reply.headers["WWW-Authenticate"].startswith("Basic ")
    heap = guarded.ask("/debug/pprof/heap", headers={"Authorization": bearer})
    assert "s3cret" not in str(Profile(heap.body).comments) + guarded.run.wait().stderr


def test_token_file_may_come_from_windows(sonde, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfabc123 \r\n\r\n")
    guarded = Shop(sonde, "--http", ":0", "--http-token", "@token")
    assert guarded.ask(CMDLINE, headers={"Authorization": "Bearer abc123"}).status == 200
    assert guarded.ask(CMDLINE, headers={"Authorization": "Bearer @token"}).status == 401


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["--http", "0.0.0.0:0"], "needs a token"),
        (["--http", "[::]:0"], "needs a token"),
        (["--http", "6060"], "expected :PORT"),
        (["--http", ":65536"], "expected :PORT"),
        (["--http", "http://localhost:6060"], "expected :PORT"),
        (["--http", "unix:missing/socket"], "No such file"),
        (["--http", "unix:" + "x" * 200], "1 to 107 bytes"),
        (["--http", "unix:empty"], "is not a socket"),
        (["--http", ":0", "--http-token", "@missing"], "missing"),
        (["--http", ":0", "--http-token", "@empty"], "it is empty"),
        (["--http", ":{port}"], "in use"),
    ],
)
def test_mistake_fails_before_the_program_starts(sonde, shop, tmp_path, settings, reason):
    (tmp_path / "empty").touch()
    settings = [word.format(port=shop.port) for word in settings]
    assert reason in sonde("run", *settings, "--", "touch", "started", status=125).stderr
    assert os.listdir(tmp_path) == ["empty"]


def test_unix_socket_is_the_owners_and_is_removed_at_the_end(sonde, tmp_path):
    with socket.socket(socket.AF_UNIX) as left_by_a_killed_server:
        left_by_a_killed_server.bind("pprof")
    served = Shop(sonde, "--http", "unix:pprof", umask=0)
    assert stat.S_IMODE(os.stat("pprof").st_mode) == 0o600
    assert "in use" in sonde("run", "--http", "unix:pprof", "true", status=125).stderr
    assert ask("pprof", CMDLINE, headers={"Host": "any"}).text == str(served.path)
    served.run.wait()
    wait_until(lambda: not (tmp_path / "pprof").exists())


def test_large_body_is_refused_before_it_is_sent(shop):
    head = "POST /pprof/symbol HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"
    with send(shop.port, head.format(MAX_BODY + 1).encode()) as client:
        assert status_of(client) == 413
    assert shop.ask("/pprof/symbol", "POST", b"+" * MAX_BODY).status == 200


def test_chunked_body_is_cut_off_at_the_limit(shop):
    head = b"POST /pprof/symbol HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    with send(shop.port, head + b"%x\r\n" % (2 * MAX_BODY) + b"+" * (MAX_BODY + 1)) as client:
        assert status_of(client) == 413


def test_slow_and_broken_clients_delay_nobody(shop):
    beginnings = [
        b"",
        b"GET /debug/pp",
        b"\x16\x03\x01\x00\x00\r\n\r\n",
        b"GET\r\n\r\n",
        b"POST /pprof/symbol HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n0x1",
        b"GET /debug/pprof/heap HTTP/1.1\r\nHost: localhost\r\n\r\n" * 50,
    ]
    with contextlib.ExitStack() as stack:
        for beginning in beginnings * 4:
            stack.enter_context(send(shop.port, beginning))
        assert shop.ask(CMDLINE).status == 200


def test_limits_on_requests_and_connections_refuse_at_once_and_pass(sonde):
    full = Shop(sonde, "--http", ":0")
    window = b"GET /debug/pprof/profile?seconds=3600 HTTP/1.1\r\nHost: localhost\r\n\r\n"

    def status():
        with contextlib.suppress(ConnectionError):
            return full.ask(CMDLINE).status

    with contextlib.ExitStack() as stack:
        for _ in range(MAX_REQUESTS):
            stack.enter_context(send(full.port, window))
        # Asking takes a place too, and may have turned a window away: so send another each time.
        wait_until(lambda: stack.enter_context(send(full.port, window)) and status() == 503)
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(send(full.port, b""))
        wait_until(lambda: status() is None)
    wait_until(lambda: status() == 200)


def test_open_window_is_answered_when_the_program_ends(sonde):
    ending = Shop(sonde, "--http", ":0", "--verbose")
    client = http.client.HTTPConnection("127.0.0.1", ending.port, timeout=100)
    client.request("GET", "/pprof/contention?seconds=3600")
    ending.run.wait_for_output("opened a window")
    ending.run.wait()
    assert client.getresponse().read().startswith(b"--- contention")
