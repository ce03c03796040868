"""The Pythons that the tests profile, and the marks in their programs."""

from pathlib import Path

import pytest

from support import BUILD, ROOT, run

PROGRAMS = Path(__file__).parent / "programs"
DEBIAN = Path("/usr/bin/python3")
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
UNAVAILABLE = 77


def fetched(name: str) -> Path:
    """The prefix of one of those that scripts/other-python knows. The first use fetches it."""
    done = run(ROOT / "scripts/other-python", name, env={"BUILD_DIR": BUILD}, status=None)
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    return BUILD / "python" / name


def python(version: str) -> Path:
    return DEBIAN if version == "debian" else fetched(version) / "bin/python3"


def line_of(program: str, mark: str) -> int:
    """The number of the one line that has this comment."""
    lines = (PROGRAMS / program).read_text().splitlines()
    (number,) = [i for i, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return number


def python_frames(sample) -> list:
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.file == "[python]"]


def python_stack(sample) -> list[str]:
    return [frame.name for frame in python_frames(sample)]


def at_line(function: str, line: int):
    """For a profile's `where`: the innermost Python frame is that."""
    return lambda sample: (
        [(f.name, f.line) for f in python_frames(sample)[:1]] == [(function, line)]
    )
