"""Where the checkout, the build and the outside programs are."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("BUILD_DIR", "build")).resolve()
SONDE = BUILD / "bin/sonde"
AGENT = BUILD / "lib/libsonde.so"


def _is_sanitized() -> bool:
    cache = BUILD / "CMakeCache.txt"
    return cache.exists() and "SONDE_SANITIZE:STRING=\n" not in cache.read_text()


SANITIZED = _is_sanitized()


def program(name: str) -> Path:
    """A program built by `sonde_test_program`; with TEST_LIBC set, for that libc."""
    if (libc_name := os.environ.get("TEST_LIBC")) and not name.startswith("trace_check"):
        from support.libc import libc

        return libc(libc_name).program(name)
    path = BUILD / "programs" / name
    assert path.exists(), f"{path} is not built; build the target program_{name}"
    return path


def shared(relative: str = "") -> Path:
    """A path in the folder of outside test data. Skips the test when that is absent."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"the outside test data is absent: no {folder}", allow_module_level=True)
    return folder / relative


def tool(name: str) -> Path:
    """An installed program. A missing one fails the test, since a skip would go unnoticed.
    The exception is one that scripts/test found this release of the system to lack."""
    if name in os.environ.get("LACKING_TOOLS", "").split():
        pytest.skip(f"this system's packages give no usable {name}")
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    assert found, f"{name} is not installed; scripts/test installs what the tests need"
    return Path(found)
