"""Types at a program, as a person at a terminal would."""

import contextlib
import os
import pty
import select
from pathlib import Path

from support.process import wait_until


class Terminal:
    """The keyboard and screen of a program that has a controlling terminal."""

    def __init__(self, background, *command):
        self.fd, device = pty.openpty()
        self.unread = ""
        streams = {"stdin": device, "stdout": device, "stderr": device}
        env = {"PS1": "ready> ", "TERM": "dumb", "HISTFILE": "/dev/null"}
        self.program = background(
            "sh", "-c", 'exec "$@" <>"$(tty)"', "sh", *command, env=env, **streams
        )
        os.close(device)

    def type(self, keys, then=""):
        """Types the keys, and reads the screen up to the text `then`."""
        os.write(self.fd, keys.encode())

        def shown():
            if then not in self.unread and select.select([self.fd], [], [], 0)[0]:
                self.unread += os.read(self.fd, 65536).decode(errors="replace")
            return then in self.unread

        try:
            wait_until(shown, f"{then!r} after {keys!r}")
        except AssertionError as failure:
            raise AssertionError(f"{failure}; the screen has {self.unread!r}") from None
        self.unread = self.unread.partition(then)[2] if then else self.unread

    def wait_until_foreground_is(self, name):
        def in_front():
            leader = Path(f"/proc/{os.tcgetpgrp(self.fd)}/stat")
            with contextlib.suppress(OSError):  # It may have ended.
                return f"({name}) S" in leader.read_text()

        wait_until(in_front, f"{name} to have the terminal")
