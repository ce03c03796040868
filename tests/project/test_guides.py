"""Runs the manual's commands as they are printed, and looks for the answers that it shows.

A `console` block is part of a session: the blocks of a page run in order in one shell, in a folder
with a copy of examples/. Every line of an `sh` block, and every `sonde` command in the text, runs
with its placeholders filled in, unless NOT_RUN gives a reason.
"""

import contextlib
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import BUILD, ROOT, SONDE, free_port, wait_for_port, wait_until
from support.pyroscope import Pyroscope

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]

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
        r"^Shrank:\n.*\n.*s  rocksdb::.*LRUCache",
    ],
    "docs/guide-incident.md": [
        r"^CPU +[_▁-█]+ max \d+%$",
        r"cum%\n(.*\n){0,2}.*% +(dictNext|keysCommand)$",
    ],
    "docs/guide-memory.md": [
        r"^Resident +\d{3} MiB .*\n.*% +heap +live blocks\n.* MiB  lpInsert",
        r"^Grew:\n.*\n.*MiB  lpInsert$",
        r"^Kept: .*\n.* MiB  global server .*\n.* MiB  server > ",
        r"^Resident +[1-4]\d\.\d MiB at \S+ s from the start$",
    ],
    "docs/guide-killed.md": [
        r"killed by signal 9 \(SIGKILL\)$",
        r"^Resident .* at its peak.*\n(.*\n)?.*% +heap$",
        r"^Largest .*\n.*% +remember_session ← handle_request \(heap\)$",
        r"^status 137$",
        FIRST_ROW + "remember_session$",
        r"as it ended: 1 thread \(1 running\)\n\n.*\n  at its latest CPU sample, "
        r"which need not be where it ended$",
        r"^Lost: 19\.5 MiB in .*\n.*\n +allocated by remember_session \(demo\.c:40\)",
        r"^Lost: nothing$",
    ],
    "docs/guide-stuck.md": [
        r"\Adeadlock: 2 threads of bank \(pid \d+\) wait for each other$",
        r'ledger_lock, held by thread \d+ "auditor"\n(    .*\n)* +transfer .*bank\.c:23$',
        r'accounts_lock, held by thread \d+ "teller"\n(    .*\n)* +audit .*bank\.c:34$',
        r'left running\n\nDeadlock +thread \d+ "\w+" in \w+ \(bank\.c:\d+\) waits for mutex',
        r"^\./bank: .*, exit status 0$",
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
    "sonde attach": "sonde history --format json redis | grep 'at_ns.:1000000000'",
    "./demo": "grep demo /proc/$!/maps && grep heap /proc/$!/maps",
    "db_bench": "test $(ls /proc/$!/task | wc -l) -gt 10",
    "./bank": "sonde threads pid:$! | grep ^deadlock",
}

# The first column is how a command begins.
NOT_RUN = {
    r"sudo (apt-get|cmake) ": "It changes the machine. tests/packaging installs into a folder.",
    r"scripts/|bench/|/usr/bin/python3 -m pytest |ctest |npm ": "It builds or tests the project.",
    r"cmake |\(cd build |cc .*pkg-config ": "tests/packaging/test_install.py does the same.",
    r"tar xf sonde-|PATH=|ln -s ": "tests/packaging/test_standalone.py makes and unpacks that.",
    r"ssh ": "It needs another machine.",
    r"DEBUGINFOD_URLS=https:": "It needs the network. tests/symbols runs a server of its own.",
    r"perf ": "perf is installed only for the benchmarks.",
}

# A test's recordings last seconds, so each range becomes the whole of one.
SHORTER = {
    r"\b(redis|DIR|pid:N)@\S+": r"\1@0s..",
    r"\bsleep \d+": "sleep 1",
}

# `./server` is a short run of the pipeline example, and DIR, old and new are its recordings. The
# running programs are the bank example: pid:N under Sonde, and PID without.
PLACEHOLDERS = {
    **SHORTER,
    r"^sudo ": "",
    r"pid:N\b": "pid:$LIVE",
    r"\bPID\b": "$PLAIN",
    r"seconds \d+": "seconds 1",
    r"--for \d+s": "--for 1s",
    r"1 2 3 4 5": "1 2",
    r"1\.\.5": "1..2",
    r"(-o |SONDE_OUTPUT=)DIR": r"\1$(mktemp -d -p .)",
    r"\bPREFIX\b": str(BUILD),
    r"(0\.0\.0\.0|db1):6060": "127.0.0.1:6060",
    r"pyroscope:4040": "127.0.0.1:$PYROSCOPE",
}

JOB = """
def remember(n):
    return sum(i * i for i in range(n))

for _ in range(300):
    remember(10000)
"""

LINE_END = re.compile(r"(?<!\\)\n")
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def read(page):
    return (ROOT / page).read_text()


def blocks(text, language):
    return [body for name, body in FENCE.findall(text) if name == language]


def session(text):
    """Each command of the `console` blocks, with the output that is shown for it."""
    for block in blocks(text, "console"):
        assert block.startswith("$ ")
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, shown = LINE_END.split(step, maxsplit=1)
            yield command, shown


def other_commands(text):
    """The lines of `sh` blocks, and the commands in the text that are more than a name."""
    lines = [line for block in blocks(text, "sh") for line in LINE_END.split(block)[:-1]]
    for code in re.findall(r"`([^`]+)`", FENCE.sub("", text)):
        if re.match(r"sonde (?!trace \w+$)\w+\s|LD_PRELOAD=\S+\s|flock\s", code):
            lines.append(code)
    return [" ".join(line.partition(" #")[0].split()) for line in lines]


def runnable(pages):
    """Each command once, but each page starts its own server."""
    commands = []
    for page in pages:
        for command in other_commands(read(page)):
            is_new = command not in commands or " --http " in command
            if is_new and not re.match("|".join(NOT_RUN), command):
                commands.append(command)
    return commands


def fill_in(command, placeholders):
    for placeholder, value in placeholders.items():
        command = re.sub(placeholder, value, command)
    return command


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
        output = shell(fill_in(command, SHORTER))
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
    shell(f"{command} >web.log 2>&1 &")
    log = Path("web.log")
    address = wait_until(lambda: log.exists() and re.search(r"(http://\S+) ", log.read_text()))
    with urllib.request.urlopen(address[1]) as page:
        assert b"<title>" in page.read()
    shell("kill $!; wait $!; rm web.log")


def serve(shell, command, port):
    """The commands that follow ask this server, so it runs a program that stays."""
    shell(f"{command.replace('./server', './bank')} >/dev/null 2>&1 &")
    wait_for_port(port)
    shell.wait_until(READY["./bank"])


def prepare(shell, commands):
    """Makes only what the commands name."""
    words = " ".join(commands)
    if re.search(r"\./server|DIR|\bold\b", words):
        # Fewer items end sooner, and more work for each leaves the gate enough to decide.
        shorter = "s/ITEMS = 200/ITEMS = 60/; s/compute(3000000)/compute(12000000)/"
        shell(f"sed '{shorter}' examples/pipeline/pipeline.c >server.c")
        shell("cc -O2 -g -pthread server.c -o server; cp server server.unstripped")
    if re.search(r"DIR|\bold\b", words):
        shell("sonde run -q --wall --trace -o DIR -- ./server")
        shell("for side in old new; do cp -r DIR $side; cp server $side; done")
    if re.search(r"pid:N|PID", words):
        shell("cc -g -pthread examples/bank/bank.c -o bank")
        shell("./bank & PLAIN=$!")
        shell.wait_until(READY["./bank"])
        shell("sonde run -q -o none -- ./bank & LIVE=$!")
        shell.wait_until(READY["./bank"])


def run_other_commands(shell, commands):
    prepare(shell, commands)
    port = None
    for printed in commands:
        port = free_port() if " --http " in printed else port
        command = fill_in(printed, {**PLACEHOLDERS, ":6060": f":{port}"})
        if command.startswith("sonde web "):
            visit(shell, command)
        elif " --http " in command:
            serve(shell, command, port)
        elif command.startswith("sonde watch "):  # It ends when its reader leaves.
            assert "Hottest functions" in shell(f"{command} | head -n 30")
        elif " -base=old" in command:  # The verdict on two equal programs depends on the load.
            assert "Runs: 2 base and 2 new" in shell(f"{command} || true")
        else:
            shell(command)
    shell("jobs -pr | xargs -r kill; wait")


@pytest.mark.slow
@pytest.mark.parametrize("pages", ANSWERS)
def test_guide_leads_to_its_answer(pages, background):
    shell = Shell(background)
    run_session(shell, "\n".join(map(read, pages.split())), ANSWERS[pages])
    run_other_commands(shell, runnable(pages.split()))


@pytest.mark.slow
def test_commands_of_the_other_pages(background):
    guides = " ".join(ANSWERS).split()
    Path("job.py").write_text(JOB)
    Path("token").write_text("0123456789abcdef\n")
    with contextlib.closing(Pyroscope()) as pyroscope:
        shell = Shell(background)
        shell(f"PYROSCOPE={pyroscope.server_port}")
        run_other_commands(shell, runnable(page for page in PAGES if page not in guides))
        assert pyroscope.named("process_cpu")


def test_every_session_is_run():
    with_sessions = {page for page in PAGES if blocks(read(page), "console")}
    assert with_sessions == set(" ".join(ANSWERS).split())
