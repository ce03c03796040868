"""`sonde web` as a command and as a server, without a browser."""

import gzip
import json
import socket
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from web_support import serve, write_folded

from support import free_port, wait_until


@pytest.fixture
def profile():
    return write_folded("small.folded", {"main;work": 3})


def get(url, **headers):
    try:
        with urlopen(Request(url, headers=headers)) as answer:
            return answer.status, answer.headers, answer.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.headers, refusal.read().decode()


def proto_with_files(files: list[str]) -> bytes:
    """A profile whose one function, `f`, claims line 1 of each file."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        return varint(number << 3 | 2) + varint(len(value)) + value

    parts = [field(1, field(1, 1) + field(2, 1))]
    for i in range(1, len(files) + 1):
        parts.append(field(2, field(1, i) + field(2, 1)))
        parts.append(field(4, field(1, i) + field(4, field(1, i) + field(2, 1))))
        parts.append(field(5, field(1, i) + field(2, 2) + field(4, 2 + i)))
    parts += [field(6, text.encode()) for text in ["", "count", "f", *files]]
    return gzip.compress(b"".join(parts))


def test_a_strangers_profile_shows_no_file_outside_the_source_path(sonde):
    Path("src").mkdir()
    Path("src/fine.c").write_text("allowed\n")
    Path("private.txt").write_text("private\n")
    Path("src/link.c").symlink_to("../private.txt")
    private = str(sonde.folder / "private.txt")
    claimed = ["fine.c", private, "private.txt", "../private.txt", "src/../private.txt", "link.c"]
    Path("stranger.pb.gz").write_bytes(proto_with_files(claimed))

    def texts(site, query=""):
        files = json.loads(get(f"{site}api/source?function=f{query}")[2])["files"]
        assert len(files) >= 4
        return {line["text"] for file in files for line in file["lines"]} - {None}

    site = serve(sonde, "-source_path", "src", "stranger.pb.gz")
    assert texts(site) == {"allowed"}
    assert texts(site, f"&source_path={sonde.folder}") == {"allowed"}
    assert texts(serve(sonde, "stranger.pb.gz")) == set()


def test_it_listens_on_loopback_under_a_strict_policy(sonde, profile):
    site = serve(sonde, profile)
    assert site.startswith("http://127.0.0.1:")
    status, headers, _ = get(site)
    assert status == 200
    assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert get(site, Host="elsewhere.example")[0] == 403
    assert get(f"{site}missing.js")[0] == 404
    assert get(f"{site}api/capture")[0] == 405


def test_a_token_is_needed_beyond_loopback_and_is_then_checked(sonde, profile):
    assert "token" in sonde("web", "-http=0.0.0.0:0", profile, status=1).stderr
    site = serve(sonde, "--http-token", "s3cret", profile)
    assert get(f"{site}api/top")[0] == 401
    assert get(f"{site}api/top", Authorization="Bearer s3cret")[0] == 200


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("top?profile=absent", "absent"),
        ("top?sample_index=absent", "absent"),
        ("top?rows=many", "rows"),
        ("flame?pixels=0", "pixels"),
        ("flame?granularity=atoms", "atoms"),
        ("compare?diff_base=absent", "absent"),
        ("lanes", "trace"),
        ("threads", "no thread dump"),
    ],
)
def test_a_bad_parameter_is_refused_with_its_cause(sonde, profile, query, cause):
    status, _, text = get(f"{serve(sonde, profile)}api/{query}")
    assert status == 400
    assert cause in text


def test_bad_input_and_a_port_in_use_fail_at_once(sonde, profile):
    Path("page.html").write_text("<html>Not found</html>")
    assert "page.html" in sonde("web", "page.html", status=1).stderr
    assert "absent" in sonde("web", "absent", status=1).stderr
    assert "absent" in sonde("web", "-diff_base", "absent", profile, status=1).stderr
    assert "(" in sonde("web", "-focus=(", profile, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"-http=:{taken.getsockname()[1]}"
        assert "in use" in sonde("web", address, profile, status=1).stderr


def test_one_damaged_file_does_not_hide_a_recordings_others(sonde, profile):
    Path("recording").mkdir()
    sonde("convert", "-o", "recording/heap.pb.gz", profile)
    Path("recording/cpu.pb.gz").write_bytes(b"\x1f\x8b cut")
    session = json.loads(get(f"{serve(sonde, 'recording')}api/session")[2])
    assert [loaded["id"] for loaded in session["loaded_profiles"]] == ["heap"]
    assert "cpu.pb.gz" in session["warnings"][0]


def test_pprofs_command_line_opens_the_browser_and_ends_cleanly(sonde, profile):
    browser = Path("browser").resolve()
    browser.write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    browser.chmod(0o755)
    port = free_port()
    server = sonde.start(f"-http=:{port}", profile, env={"BROWSER": browser})
    wait_until(Path("opened").exists, "the browser")
    assert Path("opened").read_text() == f"http://127.0.0.1:{port}\n"
    server.stop(status=0)


def test_a_recordings_snapshots_are_bases(sonde, profile):
    Path("recording/snapshots/20260101T000000Z").mkdir(parents=True)
    sonde("convert", "-o", "recording/snapshots/20260101T000000Z/heap.pb.gz", profile)
    sonde("convert", "-o", "recording/heap.pb.gz", write_folded("later.folded", {"main;work": 8}))
    site = serve(sonde, "recording")
    _, snapshot = json.loads(get(f"{site}api/session")[2])["loaded_profiles"]
    change = json.loads(get(f"{site}api/compare?diff_base={snapshot['id']}")[2])["sum"]
    assert (change["base"], change["value"]) == (3, 8)
