"""Runs programs so that none outlives its test."""

import contextlib
import os
import random
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PATIENCE = 120  # Seconds. Only a hang takes this long, even on a loaded machine.


def wait_until(condition, what="the condition", timeout=60):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def free_port() -> int:
    """A free loopback port, below those that the kernel gives to outgoing connections."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_for_port(port: int) -> None:
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listening, f"a listener on port {port}")


class Background:
    """A running program, in a session of its own. Its output goes to files, so neither a full
    pipe nor a daemon that keeps one open can hang the test. `env` adds to the environment; a
    value of None removes the name. Other keywords are those of `subprocess.Popen`."""

    def __init__(self, *command, env=None, **popen):
        self.command = [os.fsdecode(w) if isinstance(w, bytes) else str(w) for w in command]
        self._output = [os.memfd_create(name) for name in ("stdout", "stderr")]
        merged = {**os.environ, **(env or {})}
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": self._appender(0),
            "stderr": self._appender(1),
        }
        try:
            self.process = subprocess.Popen(
                self.command,
                env={name: str(value) for name, value in merged.items() if value is not None},
                start_new_session=True,
                **{**streams, **popen},
            )
        finally:
            os.close(streams["stdout"])
            os.close(streams["stderr"])
        self.pid = self.process.pid

    def _appender(self, index):
        return os.open(f"/proc/self/fd/{self._output[index]}", os.O_WRONLY | os.O_APPEND)

    def _read(self, index, text=True):
        data = Path(f"/proc/self/fd/{self._output[index]}").read_bytes()
        return data.decode(errors="replace") if text else data

    def __del__(self):
        for fd in self._output:
            os.close(fd)

    @property
    def stdout(self) -> str:
        """Everything printed so far."""
        return self._read(0)

    @property
    def stderr(self) -> str:
        return self._read(1)

    def wait_for_output(self, text: str) -> None:
        """Waits until `text` appears on either stream."""

        def printed():
            ended = self.process.poll() is not None
            found = text in self.stdout or text in self.stderr
            assert found or not ended, f"ended without printing {text!r}: {self._describe()}"
            return found

        wait_until(printed, f"{text!r} from {shlex.join(self.command)}")

    def send(self, line: str) -> None:
        """Writes a line to a program that was started with `stdin=subprocess.PIPE`."""
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def send_signal(self, number: int) -> None:
        self.process.send_signal(number)

    def wait(self, status=0, timeout=PATIENCE, text=True) -> subprocess.CompletedProcess:
        """Closes stdin, waits for the end and checks the status, unless that is None."""
        if self.process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()
        try:
            code = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"still ran after {timeout} s: {self._describe()}") from None
        assert status in (None, code), f"status {code}, not {status}: {self._describe()}"
        return subprocess.CompletedProcess(self.command, code, self._read(0, text), self.stderr)

    def stop(self, number=signal.SIGTERM, status=None) -> subprocess.CompletedProcess:
        """Asks the program to end, and waits for that."""
        self.send_signal(number)
        return self.wait(status)

    def kill(self) -> None:
        """Ends the program and what is left of its process group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()

    def _describe(self):
        return (
            f"{shlex.join(self.command)}\n"
            f"--- stdout\n{self.stdout[-3000:]}\n--- stderr\n{self.stderr[-6000:]}"
        )


def run(*command, status=0, timeout=PATIENCE, input=None, text=True, **options):
    """Runs a program to its end and checks its status, unless that is None. With `text=False`,
    stdout is bytes. The other options are those of `Background`."""
    with tempfile.TemporaryFile() as source:
        if input is not None:
            source.write(input.encode() if isinstance(input, str) else input)
            source.seek(0)
            options["stdin"] = source
        started = Background(*command, **options)
    try:
        return started.wait(status, timeout, text)
    except BaseException:
        started.kill()
        raise


class Runner:
    """`run` and `Background` with common options, such as the folder or the user."""

    def __init__(self, **defaults):
        self._defaults = defaults
        self._started = []

    def _options(self, options):
        env = {**self._defaults.get("env", {}), **(options.get("env") or {})}
        return {**self._defaults, **options, "env": env}

    def run(self, *command, **options) -> subprocess.CompletedProcess:
        return run(*command, **self._options(options))

    def start(self, *command, **options) -> Background:
        self._started.append(Background(*command, **self._options(options)))
        return self._started[-1]

    def close(self) -> None:
        """Ends whatever `start` started."""
        for started in self._started:
            started.kill()
