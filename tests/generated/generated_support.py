"""What the tests of generated code share."""

import json
import signal
import subprocess
from pathlib import Path

from support.commands import Recording
from support.profile import Profile

PROGRAMS = Path(__file__).parent / "programs"
FAST = ("--cpu-hz", "250")


def is_generated(frame) -> bool:
    return frame.mapping is not None and frame.mapping.file == "[generated]"


def named_share(cpu: Profile) -> float:
    def is_named(sample):
        return not sample.stack[0].startswith("[") and "+0x" not in sample.stack[0]

    return cpu.total(where=is_named) / cpu.total()


def frames_named(profile: Profile, name: str) -> list:
    return [frame for sample in profile.samples for frame in sample.frames if frame.name == name]


def findings(sonde, folder) -> dict:
    report = json.loads(sonde("report", "--format", "json", folder).stdout)
    return {finding["id"]: finding for finding in report["findings"]}


def attached(sonde, command, ready, done, *how) -> Recording:
    """Attaches once the program prints `ready`, lets it go on, and leaves when it prints `done`."""
    running = sonde.runner.start(*command, stdin=subprocess.PIPE)
    running.wait_for_output(ready)
    folder = sonde.folder / "attached"
    attach = sonde.start("attach", *how, *FAST, "-o", folder, running.pid)
    attach.wait_for_output("Ctrl-C stops")
    running.send("")
    running.wait_for_output(done)
    attach.send_signal(signal.SIGINT)
    report = attach.wait()
    running.send("")
    ended = running.wait(status=None)
    return Recording(folder, ended.returncode, ended.stdout, report.stderr)
