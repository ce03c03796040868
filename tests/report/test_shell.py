"""`sonde FILE`, from a script and at a terminal."""

import re
from pathlib import Path

import pytest

from support import Terminal
from support.writer import write_cpu_profile

PROMPT = "(sonde) "


@pytest.fixture
def profile():
    counts = {f"main;step{n:02}": 100 - n for n in range(15)}
    return write_cpu_profile("cpu.pb.gz", {**counts, "main;Größe<int *>::operator()": 50})


def tables(text):
    return [re.findall(r"%  (\S+)$", part, re.M) for part in text.split("cum%\n")[1:]]


def test_arguments_hold_for_one_report_and_settings_for_all(sonde, profile):
    script = "top\ntop2 -cum\ntop step01 step1 -step1[1-4]\nfocus = step0[12]\ntop\n:\ntop 1\n"
    first, *rest = tables(sonde(profile, input=script).stdout)
    assert len(first) == 10
    assert rest == [
        ["main", "step00"],
        ["step01", "step10", "main"],
        ["step01", "step02", "main"],
        ["step00"],
    ]


def test_a_script_with_any_line_endings(sonde, profile):
    done = sonde(profile, input="\ufeffsamples \r\n\r\n# Counts.\rtop1\r\nquit\r\ntop\r\n")
    assert done.stderr == ""
    assert tables(done.stdout) == [["step00"]]
    assert "accounting for 100," in done.stdout


def test_mistakes_change_nothing_and_the_shell_goes_on(sonde, profile):
    script = "tpo\nfocus=(\nfocsu=a\nsample_index=x\nfocus main\nlist\ntop >cpu.pb.gz\ntop1\n"
    done = sonde(profile, input=script)
    expected = [
        "top?",
        "focus",
        "focus?",
        "samples, cpu",
        "focus=main?",
        "pattern",
        "also an input",
    ]
    complaints = done.stderr.splitlines()
    assert [part for part, line in zip(expected, complaints, strict=True) if part not in line] == []
    assert tables(done.stdout) == [["step00"]]


def test_reports_to_files(sonde, profile):
    sonde(profile, input="top1 > top.txt\nsvg\nflame >flame.svg\npeek step03 >peek.json\n")
    assert tables(Path("top.txt").read_text()) == [["step00"]]
    assert "step00" in Path("profile001.svg").read_text()
    assert "step00" in Path("flame.svg").read_text()
    assert '"name":"step03"' in Path("peek.json").read_text()


def test_help_and_options(sonde, profile):
    text = sonde(profile, input="help\nhelp peek\nlines\nnodecount=7\no\n").stdout
    assert text.count("peek RE") == 2
    assert "focus=RE" in text
    assert re.search(r"granularity += lines\n(.*\n)* +nodecount += 7\n", text)


@pytest.fixture
def open_terminal(sonde, background, profile, tmp_path):
    def start():
        settings = f"XDG_STATE_HOME={tmp_path}/state", "EDITRC=/dev/null", "LC_ALL=C"
        terminal = Terminal(background, "env", *settings, sonde.path, profile)
        ask(terminal, "", "`help`.")
        return terminal

    return start


def ask(terminal, keys, answer):
    """Types, and waits until the shell has answered and listens again."""
    terminal.type(keys, then=answer)
    terminal.type("", then=PROMPT)
    terminal.wait_until_foreground_is("sonde")


def test_tab_completes_commands_and_functions(open_terminal):
    terminal = open_terminal()
    ask(terminal, "pee\t ep14\t\n", "| step14")
    ask(terminal, "peek Gr\t\n", "| Größe<int *>::operator()")
    terminal.type("list step1\t", then="step13\r\nstep14")


def test_history_outlives_the_shell_and_ctrl_c_does_not_end_it(open_terminal):
    terminal = open_terminal()
    ask(terminal, "peek step07\n", "| step07")
    terminal.type("half a line", then="line")
    terminal.wait_until_foreground_is("sonde")
    ask(terminal, "\x03", "\n")
    terminal.type("\x04")
    assert terminal.program.wait().returncode == 0
    ask(open_terminal(), "\x10\n", "| step07")


def test_a_piped_profile_leaves_the_keyboard_to_the_shell(sonde, background, profile, tmp_path):
    line = f'cat "$1" | XDG_STATE_HOME="{tmp_path}" "$0" -'
    terminal = Terminal(background, "sh", "-c", line, sonde.path, profile)
    terminal.type("", then=PROMPT)
    terminal.type("top1\n", then="%  step00")
