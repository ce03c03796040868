"""Who may ask for a check, and what a bad request is told."""

import json
import os
import shutil
import signal
import urllib.error
import urllib.request

import pytest
from leak_checks import EXACT, PLANTED, start_bare, start_recorded

from support import Profile, free_port, program


def get(port, route):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/debug/pprof/{route}") as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def test_nothing_pauses_the_program_without_the_setting(sonde):
    port = free_port()
    waiting = start_recorded(sonde, PLANTED, 1, settings=("--http", f"127.0.0.1:{port}"))
    for route in ("lost", "kept", "leaks"):
        status, body = get(port, route)
        assert status == 403 and b"only with the setting leaks" in body
    assert "lost" not in {each["id"] for each in sonde.json("report", waiting.source)["findings"]}
    waiting.finish()
    assert not list(sonde.folder.glob("recording1/lost*"))
    assert "record with --leaks" in sonde("leaks", "recording1", status=1).stderr


def test_the_setting_allows_it_over_http(sonde):
    port = free_port()
    settings = (*EXACT, "--leaks", "--http", f"127.0.0.1:{port}")
    waiting = start_recorded(sonde, PLANTED, 1, settings=settings)
    assert Profile(get(port, "kept")[1]).cum("cache", "objects") == 41
    assert "lose_singly" in str(json.loads(get(port, "leaks?format=json")[1])["lost"])
    assert "global cache" in sonde("leaks", f"127.0.0.1:{port}").stdout
    assert get(port, "lost?seconds=1")[0] == get(port, "lost?from=1s")[0] == 400
    waiting.finish()


def test_a_program_that_a_signal_ends_is_not_said_to_be_free_of_leaks(sonde):
    waiting = start_recorded(sonde, PLANTED, 1, settings=("--leaks",))
    os.kill(waiting.pid, signal.SIGKILL)
    waiting.running.wait(status=None)
    said = sonde("leaks", "recording1", status=1).stdout
    assert "No process was checked" in said and "ended by a signal" in said and "Lost" not in said


def test_attached_it_lists_older_blocks_and_checks_on_leaving(sonde):
    waiting = start_bare(sonde, PLANTED, 10)
    attached = sonde.start("attach", "--leaks", "-o", "out", waiting.pid)
    attached.wait_for_output("Ctrl-C stops")
    assert "with the agent" in attached.stderr
    live = sonde.json("leaks", waiting.source)
    attached.stop(signal.SIGINT, status=0)
    for report in (live, sonde.json("leaks", "out")):
        (singles,) = (site for site in report["lost"]["sites"] if site["type"] == "[104 B]")
        assert (
            singles["objects"] + report["undecided"]["objects"] >= 990
            and singles["objects"] <= 1000
        )
    waiting.finish()


def test_a_refusal_names_its_cure(user_sonde):
    forbid = shutil.copy(program("forbid"), user_sonde.folder)
    waiting = start_bare(user_sonde, shutil.copy(PLANTED, user_sonde.folder), 1)
    command = (forbid, "ptrace", user_sonde.path, "leaks", waiting.source)
    said = user_sonde.runner.run(*command, status=1).stderr
    assert "SYS_PTRACE" in said or "ptrace_scope" in said
    waiting.finish()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [((), 2, "give one source"), (("pid:1@1s..2s",), 2, "no range"), (("nowhere",), 1, "nowhere")],
)
def test_bad_arguments(sonde, arguments, status, words):
    assert words in sonde("leaks", *arguments, status=status).stderr
