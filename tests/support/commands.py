"""Sonde's commands, and pprof's, as the tests call them."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.paths import tool
from support.process import Background, Runner, run
from support.profile import Profile


@dataclass
class Recording:
    """What `sonde run` left behind."""

    folder: Path
    returncode: int
    stdout: str
    stderr: str

    def profile(self, name: str = "cpu") -> Profile:
        return Profile(self.folder / f"{name}.pb.gz")


class Sonde:
    """A `sonde` program, and a folder to work in. Keywords go to `support.run`."""

    def __init__(self, prefix: Path, folder: Path, **defaults):
        self.path = prefix / "bin/sonde"
        self.agent = prefix / "lib/libsonde.so"
        self.folder = folder
        self.runner = Runner(cwd=folder, **defaults)  # Runs other programs in the same way.
        self._recordings = 0

    def __call__(self, *args, **options) -> subprocess.CompletedProcess:
        return self.runner.run(self.path, *args, **options)

    def start(self, *args, **options) -> Background:
        return self.runner.start(self.path, *args, **options)

    def json(self, *args, **options):
        """The output of a command that is given `--format json`."""
        return json.loads(self(*args, "--format", "json", **options).stdout)

    def top(self, *args, **options) -> dict:
        """`top --format json`, with the rows also under "by_name"."""
        table = json.loads(self("top", "--format", "json", *args, **options).stdout)
        return {**table, "by_name": {row["name"]: row for row in table["rows"]}}

    def start_recording(self, *command, settings=(), **options) -> tuple[Background, Path]:
        """Starts `sonde run SETTINGS -- COMMAND`, and returns it with its output folder."""
        folder = self._new_folder()
        return self.start("run", "-o", folder, *settings, "--", *command, **options), folder

    def record(self, *command, settings=(), **options) -> Recording:
        """`sonde run SETTINGS -- COMMAND`, to its end."""
        folder = self._new_folder()
        done = self("run", "-o", folder, *settings, "--", *command, **options)
        return Recording(folder, done.returncode, done.stdout, done.stderr)

    def _new_folder(self):
        self._recordings += 1
        return self.folder / f"recording{self._recordings}"


def go_pprof(*args, **options) -> subprocess.CompletedProcess:
    """`go tool pprof ARGS`."""
    return run(tool("go"), "tool", "pprof", *args, **options)
