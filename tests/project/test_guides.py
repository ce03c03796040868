"""Runs the manual's commands as they are printed, and looks for the answers that it shows.

A `console` block is part of a session: the blocks of a page run in order in one shell, in a folder
with a copy of examples/. Every other `sonde` command of these pages, in an `sh` block or in the
text, then runs with its placeholders filled in.
"""

import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import ROOT, SONDE, wait_until

pytestmark = pytest.mark.slow

FIRST_ROW = r"cum%\n.*% +"

# What each session is meant to show. Every output in the manual must have one of these patterns,
# and the real output must have each one that the manual's has. Figures vary, so they hold none.
ANSWERS = {
    "docs/guide-slow.md docs/reading.md": [
        r"^served 40000 requests \(checksum 184319d0\)$",
        r"^served 40000 requests \(checksum 77bc05c7\)$",
        r"^CPU .* sampled of (.*\n){1,2}.*% +checksum ← handle_request$",
        r"^Live heap (.*\n){1,3}.*% +remember_session ← handle_request$",
        r"^Next +sonde top -cum before ",
        FIRST_ROW + "checksum$",
        r"\|   main\n.*\| handle_request\n.*\|   checksum$",
        r"\ds +51: +sum = checksum\(body, sum\);$",
        r"^Shrank:\n.*\n.*s  checksum$",
        r"^sonde: cpu grew from .*: more than the 10% allowed, and more than noise\nstatus 3$",
        r'"total":\d+,"rows":\[\{"name":"checksum","flat":\d+,"cum":\d+\}\]\}$',
    ],
    "docs/guide-locks.md": [
        r"^Locks +threads waited .* in all",
        r"^Idle +.* waiting for work",
        r"cum%\n(.*\n)*?.*% +rocksdb::",
    ],
    "docs/guide-memory.md": [
        r"^\d{8}T\d{6}Z$",
        r"^Grew:\n.*\n.*MiB  lpInsert$",
        FIRST_ROW + "lpInsert$",
    ],
    "docs/guide-killed.md": [
        r"killed by signal 9 \(SIGKILL\)$",
        r"^Resident .* at its peak.*\n(.*\n)?.*% +heap$",
        r"^Largest .*\n.*% +remember_session ← handle_request \(heap\)$",
        r"^status 137$",
        FIRST_ROW + "remember_session$",
        r"as it ended: 1 thread \(1 running\)\n\n.*\n  at its latest CPU sample, "
        r"which need not be where it ended$",
    ],
    "docs/guide-stuck.md": [
        r"\Adeadlock: 2 threads of bank \(pid \d+\) wait for each other$",
        r'ledger_lock, held by thread \d+ "auditor"\n(    .*\n)* +transfer .*bank\.c:23$',
        r'accounts_lock, held by thread \d+ "teller"\n(    .*\n)* +audit .*bank\.c:34$',
        r'left running\n\nDeadlock +thread \d+ "\w+" in \w+ \(bank\.c:\d+\) waits for mutex',
    ],
    "docs/tracing.md": [
        r"^ +total +exec +sched +io +sync +sleep +syscall +unknown$",
        r"  transform: 2 threads$",
        r"^ +0 +- +\d+ \(consumer\) in consume\n +1 +\d+ +\d+ \(worker\) in transform$",
        r"^Longest busy stretches\n.* --from \S+ --to (.*\n)+Longest waits$",
        r"^The path to \d+ \(consumer\) .*\n\nWhat to speed up$",
    ],
}

# A reader is slow enough for a background program to get going. The test waits for these.
READY = {
    "redis-server": "redis-cli -s redis.sock ping",
    "sonde attach": "ls redis/snapshots/*/heap.pb.gz",
    "./demo": "grep demo /proc/$!/maps && grep heap /proc/$!/maps",
    "db_bench": "test $(ls /proc/$!/task | wc -l) -gt 10",
    "./bank": "sonde threads pid:$! | grep ^deadlock",
}

# `./server` is the pipeline example, and these are its recordings.
RECORDINGS = ["DIR", "old", "new"]
PLACEHOLDERS = {
    r"pid:(N|1234)\b": "pid:$LIVE",
    r"seconds \d+": "seconds 1",
    r"--for \d+s": "--for 1s",
    r"\bPID\b": "$PLAIN",
    r":6060": ":0",
    r"thread=NAME": "thread=worker",
}

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(text, language):
    return [body for name, body in FENCE.findall(text) if name == language]


def session(text):
    """Each command of the `console` blocks, with the output that is shown for it."""
    for block in blocks(text, "console"):
        assert block.startswith("$ ")
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, shown = re.split(r"(?<!\\)\n", step, maxsplit=1)
            yield command, shown


def other_commands(text):
    """The commands of `sh` blocks, and those in the text that are more than a command's name."""
    lines = [line for block in blocks(text, "sh") for line in block.splitlines()]
    lines += re.findall(r"`(sonde (?!trace \w+`)\w+ [^`]+)`", FENCE.sub("", text))
    return list(dict.fromkeys(line for line in lines if line.startswith("sonde ")))


class Shell:
    """One bash, which keeps its jobs and variables from command to command."""

    def __init__(self, background):
        shutil.copytree(ROOT / "examples", "examples")
        self.bash = background("bash", stdin=subprocess.PIPE, env={"BROWSER": "true"})
        self.bash.send(f"exec 2>&1; set -o pipefail; PATH='{SONDE.parent}':$PATH")
        self.count = 0

    def __call__(self, command):
        """Runs a command, which must succeed, and returns what was printed meanwhile."""
        self.count += 1
        start, end = len(self.bash.stdout), f"command {self.count} gave "
        self.bash.send(f'{{ {command}\n}} </dev/null; echo "{end}$?"')
        self.bash.wait_for_output(end)
        output, _, status = self.bash.stdout[start:].partition(end)
        assert status.startswith("0\n"), f"{command}\n{output}{end}{status}"
        return output

    def wait_until(self, condition):
        self(f"until {{ {condition}; }} >/dev/null 2>&1; do sleep 0.05; done")


def run_session(shell, text, answers):
    unused = set(answers)
    for command, shown in session(text):
        output = shell(command)
        if command.endswith("&"):
            (condition,) = (READY[program] for program in READY if program in command)
            shell.wait_until(condition)
        patterns = [pattern for pattern in answers if re.search(pattern, shown, re.M)]
        assert patterns or not shown, f"no pattern checks the output of: {command}"
        for pattern in patterns:
            assert re.search(pattern, output, re.M), f"{command}\nlacks {pattern}:\n{output}"
        unused -= set(patterns)
    assert unused == set()


def visit(shell, command):
    """`sonde web` serves until it is stopped."""
    shell(f"{command.partition('#')[0]} >web.log 2>&1 &")
    log = Path("web.log")
    address = wait_until(lambda: log.exists() and re.search(r"(http://\S+) ", log.read_text()))
    with urllib.request.urlopen(address[1]) as page:
        assert b"<title>" in page.read()
    shell("kill $!; wait $!; rm web.log")


def run_other_commands(shell, commands):
    shell("cc -O2 -g -pthread examples/pipeline/pipeline.c -o server")
    if any(set(RECORDINGS) & set(command.split()) for command in commands):
        shell("sonde run -q --wall --trace -o DIR -- ./server; cp -r DIR old; cp -r DIR new")
    shell("cc -g -pthread examples/bank/bank.c -o bank")
    shell("./bank & PLAIN=$!")
    shell.wait_until(READY["./bank"])
    shell("sonde run -q -o none -- ./bank & LIVE=$!")
    shell.wait_until(READY["./bank"])
    for command in commands:
        for placeholder, value in PLACEHOLDERS.items():
            command = re.sub(placeholder, value, command)
        if command.startswith("sonde web "):
            visit(shell, command)
        elif command.startswith("sonde watch "):  # It ends when its reader leaves.
            assert "Hottest functions" in shell(f"{command.partition('#')[0]} | head -n 30")
        else:
            shell(command)
    shell("kill $LIVE $PLAIN; wait")


@pytest.mark.parametrize("pages", ANSWERS)
def test_guide_leads_to_its_answer(pages, background):
    texts = [(ROOT / page).read_text() for page in pages.split()]
    shell = Shell(background)
    run_session(shell, "\n".join(texts), ANSWERS[pages])
    run_other_commands(shell, other_commands(texts[0]))


def test_quick_start(background):
    commands = other_commands((ROOT / "README.md").read_text())
    assert commands[0].startswith("sonde attach ")
    run_other_commands(Shell(background), commands)


def test_every_session_is_run():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    with_sessions = {page for page in pages if blocks(page.read_text(), "console")}
    assert with_sessions == {ROOT / page for key in ANSWERS for page in key.split()}
