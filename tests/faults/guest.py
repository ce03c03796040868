"""A virtual machine with Debian's kernel, for tests that change cgroups and sysctls.

It is emulated, so it needs no privilege, and it has no network. Its disk holds busybox, the built
Sonde and the programs that a test names.
"""

import base64
import io
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from support import AGENT, BUILD, ROOT, SONDE, Background, run, tool, wait_until

CURL = Path("/lib/x86_64-linux-gnu/libcurl.so.4")  # Loaded only when it is needed.

# Each line from the second serial port is a script. The answer is its status and its output.
# The shell's own `read` would drop half a line whenever an orphan ends.
# Code is read at once, so that no cgroup is charged for it: one that can evict its own code
# thrashes for minutes before anything is killed.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/opt/bin:/bin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mount -t tmpfs none /run
find /opt /lib /lib64 -type f | xargs cat >/dev/null
exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo ready
while head -n 1 | base64 -d >/run/script; do
    timeout 150 sh -e /run/script </dev/null >/run/output 2>&1
    echo "$? $(base64 -w0 /run/output)"
done
"""


def debug_file(library: Path) -> Path:
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", library).stdout)[1]
    return Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")


def make_disk(disk: Path, programs) -> None:
    needed = run("ldd", SONDE, CURL, *programs).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", needed)}
    (libc,) = (path for path in libraries if path.name == "libc.so.6")
    files = {str(path)[1:]: path for path in (*libraries, CURL, debug_file(libc))}
    files |= {f"opt/bin/{path.name}": path for path in (SONDE, *programs)}
    files["opt/lib/sonde/signal-probe"] = AGENT.parent / "sonde/signal-probe"
    files |= {f"opt/lib/{path.name}": path for path in AGENT.parent.glob(f"{AGENT.name}*")}
    files["bin/busybox"] = tool("busybox")
    with tempfile.TemporaryDirectory(dir=disk.parent) as name:
        root = Path(name)
        for place, source in files.items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / place)
        for folder in ("dev", "proc", "run", "sys", "tmp"):
            (root / folder).mkdir()
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        root.chmod(0o755)
        run(tool("mke2fs"), "-q", "-t", "ext4", "-d", root, disk, "1G")


class Guest:
    def __init__(self, folder: Path, programs):
        if platform.machine() != "x86_64" or platform.freedesktop_os_release()["ID"] != "debian":
            pytest.skip("the virtual machine is made of Debian's packages for x86-64")
        self._console = folder / "console"
        self._disk = folder / "disk"
        run(ROOT / "scripts/guest-kernel", env={"BUILD_DIR": BUILD})
        make_disk(self._disk, programs)
        options = (
            "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1 noautogroup"
        )
        self._machine = Background(
            tool("qemu-system-x86_64"),
            *("-nodefaults", "-display", "none", "-nic", "none", "-no-reboot"),
            *("-accel", "tcg", "-m", "1G"),
            # Its clock counts instructions, so it is as fast as ever when this machine is busy.
            *("-icount", "shift=1"),
            *(
                "-kernel",
                BUILD / "guest-kernel",
                "-append",
                f"{options} no_timer_check mitigations=off",
            ),
            *("-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,drive=disk,serial=1"),
            *("-serial", "file:console", "-serial", "stdio"),
            stdin=subprocess.PIPE,
            cwd=folder,
        )
        self._answers = 0

    def _answer(self) -> str:
        def answered():
            is_up = self._machine.process.poll() is None
            assert is_up, self._machine.stderr + self._console.read_text(errors="replace")
            return self._machine.stdout.split("\n")[self._answers : -1]

        line = wait_until(answered, "the guest's answer", timeout=170)[0]
        self._answers += 1
        return line

    def _run(self, script: str) -> bytes:
        if self._answers == 0:
            assert self._answer() == "ready"
        self._machine.send(base64.b64encode(script.encode()).decode())
        status, _, encoded = self._answer().partition(" ")
        output = base64.b64decode(encoded)
        assert status == "0", f"status {status} from {script}\n{output.decode(errors='replace')}"
        return output

    def run(self, script: str) -> str:
        """Runs it as root with `sh -e`, and returns what it printed on either stream."""
        return self._run(script).decode(errors="replace")

    def fetch(self, folder: str) -> Path:
        """Copies one of the guest's folders into the current one."""
        copy = Path(Path(folder).name)
        copy.mkdir()
        with tarfile.open(fileobj=io.BytesIO(self._run(f"tar -czC {folder} ."))) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (copy / Path(member.name).name).write_bytes(archive.extractfile(member).read())
        return copy

    def close(self) -> None:
        self._machine.kill()
        self._disk.unlink()
