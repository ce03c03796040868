"""The manual pages, read by man, and the completion scripts, run by their shells."""

import re
import shlex

import pytest

from support import BUILD, ROOT, SONDE, Terminal, run, tool


def read_page(name):
    env = {"MANPATH": BUILD / "man", "MANWIDTH": 200, "LC_ALL": "C.UTF-8"}
    shown = run(tool("man"), "--warnings", *name.split(), env=env)
    assert shown.stderr == ""
    return shown.stdout


def test_every_command_has_a_page_with_its_options(sonde):
    overview = read_page("1 sonde")
    for command in sonde.json("help")["commands"]:
        if command["summary"]:
            name = "sonde-" + command["name"].replace(" ", "-")
            assert f"{name}(1)" in overview
            listed = set(re.findall(r"--([\w-]+)", read_page(name)))
            assert {option["name"] for option in command["options"] if option["help"]} <= listed


def test_library_page_has_every_function():
    declared = set(re.findall(r"\bsonde_\w+\(", (ROOT / "include/sonde.h").read_text()))
    page = read_page("3 sonde")
    assert "sonde_start(" in declared
    assert {function for function in declared if function not in page} == set()


SET_UP = {
    "bash": (
        ["bash", "--norc", "-i"],
        ". /usr/share/bash-completion/bash_completion; . {packaging}/sonde.bash",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        "cp {packaging}/sonde.zsh _sonde; fpath+=$PWD; autoload compinit; compinit -u -D",
    ),
}
COMPLETIONS = {
    "sonde fla": "sonde flame",
    "sonde trace rel": "sonde trace related",
    "sonde help conv": "sonde help convert",
    "sonde top --nodec": "sonde top --nodecount",
    "sonde top -nodec": "sonde top -nodecount",
    "sonde top --format j": "sonde top --format json",
    "sonde top --format=j": "sonde top --format=json",
    "sonde top -cum unu": "sonde top -cum unusual.pb.gz",
    "sonde run --heap-r": "sonde run --heap-rate",
    "sonde run --http :6060 redis-serv": "sonde run --http :6060 redis-server",
    "sonde run -q -- sonde fla": "sonde run -q -- sonde flame",
}


@pytest.mark.parametrize("shell", SET_UP)
def test_tab_completes(shell, background, tmp_path):
    (tmp_path / "unusual.pb.gz").touch()
    command, set_up = SET_UP[shell]
    terminal = Terminal(background, *command)
    terminal.type("", then="ready> ")
    set_up = set_up.format(packaging=shlex.quote(str(ROOT / "packaging")))
    terminal.type(f"PATH={shlex.quote(str(SONDE.parent))}:$PATH; bindkey -e; {set_up}\n")
    terminal.type("echo set''up\n", then="setup")
    for typed, completed in COMPLETIONS.items():
        # Control-A goes to the start of the line, to make it an `echo`.
        terminal.type("", then="ready> ")
        terminal.type(f"{typed}\t\x01echo li''ne \n", then=f"\nline {completed}\r")
