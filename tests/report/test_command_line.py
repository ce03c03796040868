"""Options, help, exit statuses, pipes and terminals."""

import os
import re
import socket
import urllib.request
from pathlib import Path

import pytest

from support import Terminal, free_port, wait_for_port
from support.writer import write_cpu_profile


@pytest.fixture
def profile():
    return write_cpu_profile("cpu.pb.gz", {"main;parse": 3, "main;emit": 1})


@pytest.mark.parametrize(
    "line",
    [
        "top --sample_index samples --cum cpu.pb.gz",
        "top cpu.pb.gz --sample-index=samples -sort cum",
        "top -cum=true -sample-index 0 -- cpu.pb.gz",
        "-top -cum -sample_index=samples cpu.pb.gz",
        "cpu.pb.gz --text --cum -sample_index samples",
    ],
)
def test_every_spelling_of_an_option(sonde, profile, line):
    expected = sonde("top", "-cum", "-sample_index=samples", profile).stdout
    assert re.findall(r"(\d+) +\S+%  (\w+)", expected) == [
        ("4", "main"),
        ("3", "parse"),
        ("1", "emit"),
    ]
    assert sonde(*line.split()).stdout == expected


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("tpo cpu.pb.gz", 2, "did you mean top"),
        ("top -focsu=main cpu.pb.gz", 2, "did you mean --focus?"),
        ("top -zzzzzz cpu.pb.gz", 2, "--nodecount, --nodefraction"),
        ("top cpu.pb.gz -focus", 2, "focus: a value is needed"),
        ("top -nodecount=many cpu.pb.gz", 2, "'many' is not a whole number"),
        ("top -granularity=words cpu.pb.gz", 2, "functions, filefunctions"),
        ("top -divide_by=0 cpu.pb.gz", 2, "divide by zero"),
        ("top --format=yaml cpu.pb.gz", 2, "text, json"),
        ("top -focus=( missing.pb.gz", 2, "focus"),
        ("top -sample_index=cpus cpu.pb.gz", 2, "samples, cpu"),
        ("top -normalize cpu.pb.gz", 2, "needs -base"),
        ("top -base=a -diff_base=b cpu.pb.gz", 2, "together"),
        ("-top -tree cpu.pb.gz", 2, "only one report"),
        ("top", 2, "name a profile"),
        ("list cpu.pb.gz", 2, "name the functions"),
        ("top missing.pb.gz", 1, "missing.pb.gz"),
        ("missing.pb.gz", 1, "missing.pb.gz"),
        ("peek nothing cpu.pb.gz", 1, "no matches"),
        ("list nothing cpu.pb.gz", 1, "no matches"),
        ("top -o missing/top.txt cpu.pb.gz", 1, "cannot write missing/top.txt"),
        ("top -o /dev/full cpu.pb.gz", 1, "No space left"),
    ],
)
def test_mistakes(sonde, profile, line, status, complaint):
    failed = sonde(*line.split(), status=status)
    assert complaint in failed.stderr
    assert failed.stdout == ""
    assert profile.exists()


def test_a_filter_that_matches_nothing_is_a_warning(sonde, profile):
    done = sonde("top", "-focus=absent", profile)
    assert "focus" in done.stderr.lower()
    assert "Showing nodes accounting for 0, 0% of 40ms total" in done.stdout


def test_help_covers_every_command_and_option(sonde):
    overview = sonde("help").stdout
    assert sonde("--help").stdout == sonde(status=2).stderr == overview
    assert re.fullmatch(r"sonde \d+\.\d+\.\d+\n", sonde("--version").stdout)
    for command in sonde.json("help")["commands"]:
        if command["summary"]:
            assert f"  {command['name']} " in overview
            text = sonde(*command["name"].split(), "--help").stdout
            assert text == sonde("help", command["name"]).stdout
            assert all(f"--{o['name']}" in text for o in command["options"] if o["help"])


def test_pprof_flags_that_write_files(sonde, profile):
    sonde("-proto", "-output", "copy", profile)
    assert sonde.top("copy") == sonde.top(profile)
    sonde("-png", "-output=graph.png", profile)
    assert Path("graph.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["top", "traces"])
def test_a_closed_pipe_ends_quietly(sonde, command):
    profile = write_cpu_profile("a.pb.gz", {f"main;function{n}": 1 for n in range(3000)})
    reader, writer = os.pipe()
    os.close(reader)
    assert sonde(command, profile, stdout=writer).stderr == ""
    os.close(writer)


@pytest.mark.parametrize(
    ("setting", "coloured"), [("NO_COLOR=", True), ("NO_COLOR=1", False), ("TERM=dumb", False)]
)
def test_colour_only_where_it_is_wanted(sonde, background, profile, setting, coloured):
    assert "\x1b" not in sonde("top", profile, env={"TERM": "xterm"}).stdout
    terminal = Terminal(background, "env", "TERM=xterm", setting, sonde.path, "top", profile)
    terminal.type("", then="total\r\n\x1b[1m      flat" if coloured else "total\r\n      flat")


def test_a_binary_report_is_not_poured_on_the_screen(sonde, background, profile):
    Path("profile001.pb.gz").write_text("taken")
    Terminal(background, sonde.path, "-proto", profile).type("", then="wrote profile002.pb.gz")
    assert sonde.top("profile002.pb.gz") == sonde.top(profile)


def test_progress_shows_on_a_terminal_and_is_wiped(sonde, background, profile):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/profile?seconds=30"
        terminal = Terminal(background, "env", "TERM=xterm", "NO_COLOR=1", sonde.path, "top", url)
        client, _ = server.accept()
    with client:
        client.recv(65536)
        terminal.type("", then="\r\x1b[K[")
        body = profile.read_bytes()
        client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        terminal.type("", then="\rsonde: saved a copy")
        terminal.type("", then="\r\x1b[KFile: app")
        terminal.type("", then="%  parse")


def test_pprofs_http_flag_starts_the_web_pages(sonde, profile):
    port = free_port()
    sonde.start(f"-http=127.0.0.1:{port}", "-no_browser", "-sample_index=samples", profile)
    wait_for_port(port)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/") as page:
        assert page.headers.get_content_type() == "text/html"
