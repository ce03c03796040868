"""A root that holds only what a test puts there, with a network of its own and an ordinary user."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from support import Runner, Sonde, run, tool

USER = 1000
ALONE = ["unshare", f"--map-user={USER}", f"--map-group={USER}", "--net", "--mount", "--keep-caps"]

# What a container's runtime supplies. The home has one path inside and outside.
PREPARE = """
set -e
busybox ip link set lo up
busybox mount --rbind /proc "$0/proc"
busybox mount --bind /dev/null "$0/dev/null"
busybox mount -t tmpfs shm "$0/dev/shm"
busybox mount --bind "$1" "$0$1"
echo prepared
while read -r command; do eval "$command" & done
"""


class Inside(Runner):
    def __init__(self, enter, **defaults):
        super().__init__(**defaults)
        self.enter = enter

    def run(self, *command, **options):
        return super().run(*self.enter, *command, **options)

    def start(self, *command, **options):
        return super().start(*self.enter, *command, **options)


class Container:
    """`folder` must be empty. `sonde` runs in the root, from a copy of the unpacked tree at
    `place`. `beside` runs this machine's programs on the container's network."""

    def __init__(self, folder: Path, unpacked: Path, place: Path):
        self.root, self.home, self.prefix = folder / "root", folder / "home", place
        folder.chmod(0o755)
        self.home.mkdir()
        options = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.home, nobody.pw_uid, nobody.pw_gid)
        if run(*ALONE, "true", status=None, cwd="/", **options).returncode != 0:
            pytest.skip("user namespaces are not allowed here")
        for name in ("/proc", "/dev/shm", self.home):
            self.path(name).mkdir(parents=True)
        self.write("/dev/null", "")
        shutil.copytree(unpacked, self.path(place), symlinks=True, copy_function=os.link)

        self._outside = Runner(cwd=self.home, **options)
        self._keeper = self._outside.start(
            *ALONE, "sh", "-c", PREPARE, self.root, self.home, stdin=subprocess.PIPE
        )
        self._keeper.wait_for_output("prepared")
        options["env"] = {**dict.fromkeys(os.environ), "HOME": self.home}
        join = [tool("nsenter"), "-t", self._keeper.pid, "-U", "-n", "--preserve-credentials"]
        mounted = f"/proc/{self._keeper.pid}/root{self.root}"
        enter = [*join, "-m", f"--root={mounted}", f"--wd={mounted}{self.home}"]
        self.beside = Inside(join, cwd=self.home, **options)
        self.sonde = Sonde(place, self.home)
        self.sonde.runner = self.inside = Inside(enter, cwd=self.home, **options)

    def path(self, inside) -> Path:
        return self.root / Path(inside).relative_to("/")

    def write(self, inside, content: str | bytes) -> None:
        """Replaces the file, which may be a link that other containers share."""
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o755)

    def add(self, source, inside=None) -> str:
        inside = inside or f"/bin/{Path(source).name}"
        self.write(inside, Path(source).read_bytes())
        return inside

    def start_privileged(self, command: str, ready: str) -> None:
        """One of this machine's programs, which may listen on a low port of the container's."""
        self._keeper.send(command)
        self._keeper.wait_for_output(ready)

    def close(self) -> None:
        for runner in (self.inside, self.beside, self._outside):
            runner.close()
