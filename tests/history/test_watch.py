"""`sonde watch`, on a pseudo-terminal that the emulator pyte draws, and without a terminal."""

import fcntl
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import termios
from struct import pack
from types import SimpleNamespace

import pyte
import pytest

from support import free_port, program, wait_until
from support.puppet import collector_of

LISTS = ("compute_計算", "leak < main", "hold_lock < main")
ALTERNATE_SCREEN = 1049 << 5  # As pyte numbers the private modes.


class Window:
    """A terminal's window, with a program that has it as its controlling terminal."""

    def __init__(self, start, *command, columns=80, lines=24):
        self.fd, self.device = pty.openpty()
        self.modes = termios.tcgetattr(self.device)
        self.screen = pyte.Screen(columns, lines)
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.resize(columns, lines)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        env = {"PS1": "ready> ", "TERM": "xterm", "HISTFILE": "/dev/null", "ENV": None}
        self.program = start("sh", "-c", 'exec "$@" <>"$(tty)"', "sh", *command, env=env, **streams)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, pack("HHHH", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def text(self):
        while select.select([self.fd], [], [], 0)[0]:
            data = os.read(self.fd, 65536)
            self.received += data
            self.stream.feed(data)
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        cells = range(self.screen.columns)
        return "\n".join("".join(row[x].data for x in cells).rstrip() for row in rows)

    def until(self, condition):
        try:
            return wait_until(lambda: condition(text := self.text()) and text)
        except AssertionError:
            raise AssertionError(f"the screen stayed at:\n{self.text()}") from None

    def shows(self, *texts):
        return self.until(lambda text: all(each in text for each in texts))

    def is_restored(self):
        self.text()
        return (
            termios.tcgetattr(self.device) == self.modes
            and ALTERNATE_SCREEN not in self.screen.mode
            and pyte.modes.DECAWM in self.screen.mode
            and not self.screen.cursor.hidden
        )

    def ends(self, status=0):
        self.until(lambda _: self.program.process.poll() is not None)
        self.program.wait(status)
        self.until(lambda _: self.is_restored())


@pytest.fixture
def window(background):
    opened = []

    def open_window(*command, **size):
        opened.append(Window(background, *command, **size))
        return opened[-1]

    yield open_window
    for each in opened:
        os.close(each.fd)
        os.close(each.device)


def start_watched(sonde, *settings):
    address = f"127.0.0.1:{free_port()}"
    run, folder = sonde.start_recording(
        program("watched"), "\033]0;title\a",
        settings=["--http", address, *settings], stdin=subprocess.PIPE,
    )  # fmt: skip
    pid = f"pid:{run.pid}"
    for source in (pid, f"{address}/debug/pprof/cpu"):
        wait_until(lambda s=source: sonde("top", s, status=None).returncode == 0, "the collector")
    return SimpleNamespace(run=run, folder=folder, pid=pid, address=address)


@pytest.fixture(scope="module")
def watched(module_sonde):
    started = start_watched(module_sonde)
    wait_until((started.folder / "history.sonde").exists, "the history")
    return started


@pytest.mark.parametrize("source", ["pid", "address", "folder"])
def test_it_shows_the_curves_and_the_three_lists(sonde, watched, window, source):
    shown = window(sonde.path, "watch", getattr(watched, source))
    shown.shows(*LISTS, "q quits")
    for curve in ("CPU", "Heap", "Resident", "Allocating", "Lock delay", "Threads"):
        shown.until(re.compile(rf"^{curve} +\d.* [_▁-█]+", re.M).search)
    shown.until(re.compile(r"^Threads +2 ", re.M).search)
    assert b"\033]" not in shown.received and b"\a" not in shown.received
    assert not shown.is_restored()
    shown.type("q")
    shown.ends()


def test_the_lists_are_those_of_top_for_the_last_seconds(sonde, watched):
    printing = sonde.start("watch", "--seconds=2", watched.pid)
    pattern = r"(?s)up 0:(\d\d):(\d\d) (.*?Worst locks.*?\n\n)"

    def live(at):
        rows = sonde.top("--profile=heap", f"{watched.pid}@..{at}s")["by_name"]
        return rows["leak"]["flat"] if "leak" in rows else 0

    def newest_picture_agrees():
        """A starved collector may still add to a second after it was drawn."""
        for minutes, seconds, text in re.findall(pattern, printing.stdout)[-1:]:
            end = int(minutes) * 60 + int(seconds)
            grown = re.search(r"\+([\d.]+) MiB  leak < main", text)
            if end >= 4 and grown and "keep_once" not in text:
                expected = (live(end) - live(end - 2)) / (1 << 20)
                return float(grown[1]) == pytest.approx(expected, rel=0.01)
        return False

    wait_until(newest_picture_agrees, "the growth that `top` finds")
    assert "\033" not in printing.stdout


def test_it_fits_each_size(sonde, watched, window):
    shown = window(sonde.path, "watch", watched.pid, columns=120, lines=40)
    shown.shows(*LISTS, "計算" * 12)
    # The cut falls once on each half of a wide character.
    for columns, lines, name in [(31, 12, "計算" * 2 + "…"), (32, 9, "計算" * 2 + "計…")]:
        shown.resize(columns - 1, lines)
        shown.until(re.compile(rf"(?s)[\d:]{{8}}  up.*Hottest.*compute_{name}\n.*q quits").match)
    shown.resize(1, 1)
    shown.until(lambda text: text == "…")
    shown.resize(100, 30)
    shown.shows(*LISTS, "Threads", "計算" * 12)


@pytest.mark.parametrize(("how", "status"), [("\x03", 0), (signal.SIGTERM, -signal.SIGTERM)])
def test_the_terminal_is_restored(sonde, watched, window, how, status):
    shown = window(sonde.path, "watch", watched.pid)
    shown.shows("q quits")
    (shown.type if isinstance(how, str) else shown.program.send_signal)(how)
    shown.ends(status)


def test_ctrl_z_gives_the_terminal_to_the_shell_until_fg(sonde, watched, window):
    shown = window("dash", "-i")  # It sets no modes of its own, which would hide ours.
    shown.type(f"{sonde.path} watch {watched.pid}\n")
    shown.shows("q quits")
    shown.type("\x1a")
    shown.until(lambda text: "Stopped" in text and shown.is_restored())
    shown.type("fg\n")
    shown.until(lambda text: "Stopped" not in text and not shown.is_restored())
    shown.type("q")
    shown.until(lambda text: "ready>" in text and shown.is_restored())


def test_a_closed_pipe_ends_it_quietly(sonde, watched):
    printing = sonde.start("watch", watched.pid, stdout=subprocess.PIPE)
    assert b" up 0:" in printing.process.stdout.readline()
    printing.process.stdout.close()
    assert printing.wait().stderr.count("\n") == printing.stderr.count("No answer")


@pytest.mark.slow
def test_a_collector_that_does_not_answer(sonde, window):
    started = start_watched(sonde)
    windows = [window(sonde.path, "watch", source) for source in (started.pid, started.address)]
    for shown in windows:
        shown.shows(*LISTS)
    collector = collector_of(started.run.pid)
    os.kill(collector, signal.SIGSTOP)
    try:
        for shown in windows:
            shown.shows("No answer for", "Hottest functions")
        windows[0].type("q")
        windows[0].ends()
    finally:
        os.kill(collector, signal.SIGCONT)
    windows[1].shows("q quits")


def test_the_last_picture_stays_when_the_program_ends(sonde, window):
    started = start_watched(sonde)
    wait_until((started.folder / "history.sonde").exists, "the history")
    sources = (started.pid, started.address, started.folder)
    windows = [window(sonde.path, "watch", source, columns=200, lines=30) for source in sources]
    for shown in windows:
        shown.shows("Hottest functions")
    started.run.wait()
    for shown, folder in zip(windows, (started.folder, "FOLDER", started.folder), strict=True):
        shown.ends()
        last = shown.received.rpartition(b"\033[?1049l")[2].decode()
        assert "Hottest functions" in last and "The program has ended" in last
        assert f"sonde history {folder}, or" in last

    shutil.copy(started.folder / "history.sonde", "copy")
    for source in (started.folder, "copy"):
        said = sonde("watch", source).stdout
        assert said.count("Hottest functions") == 1
        assert "This recording is finished" in said and "with status 0" in said


def test_what_cannot_be_watched_is_refused(sonde, watched):
    started = start_watched(sonde, "--history=0")
    for source in (started.pid, started.address, started.folder):
        assert re.search("history (is )?0", sonde("watch", source, status=1).stderr)
    assert "no process" in sonde("watch", "pid:4194305", status=1).stderr
    assert "No such file" in sonde("watch", "missing", status=1).stderr
    assert "takes a range" in sonde("watch", f"{watched.pid}@1s..", status=2).stderr
    assert "from 1 to" in sonde("watch", "--seconds=0", watched.pid, status=2).stderr
