"""Other releases of glibc, and programs that run on them. The first use of each fetches it, so a
test that uses one is a slow test."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import BUILD, ROOT
from support.process import run

CURRENT = "2.41"
UNAVAILABLE = 77


@dataclass
class Glibc:
    root: Path
    libraries: Path

    @property
    def loader(self) -> Path:
        return self.libraries / "ld-linux-x86-64.so.2"

    @property
    def debug_files(self) -> Path:
        """Only the current release has them."""
        return self.root / "usr/lib/debug"

    def command(self, *command) -> list:
        """Runs one of this machine's programs on this release, which must be no older."""
        return [self.loader, "--library-path", self.libraries, *command]

    def compile(self, output, *arguments) -> Path:
        """`cc ARGUMENTS`, for a program that names this release's loader and libraries."""
        folders = [self.root / "usr/lib64", self.root / "usr/lib/x86_64-linux-gnu", self.libraries]
        run(
            *("cc", f"--sysroot={self.root}", "-o", output, *arguments),
            *("-idirafter", "/usr/include", "-idirafter", "/usr/include/x86_64-linux-gnu"),
            *(f"-{option}{folder}" for folder in folders for option in "BL"),
            f"-Wl,--dynamic-linker={self.loader},--disable-new-dtags,-rpath={self.libraries}",
        )
        return Path(output).resolve()


def glibc(version: str = CURRENT) -> Glibc:
    """One of those that scripts/other-libc knows. Skips the test if it cannot be had here."""
    done = run(ROOT / "scripts/other-libc", version, env={"BUILD_DIR": BUILD}, status=None)
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    root = BUILD / "libc" / version
    debian = root / "lib/x86_64-linux-gnu"
    return Glibc(root, debian if debian.exists() else root / "lib64")
