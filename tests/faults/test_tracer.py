"""Under Yama a process has one tracer, and the program's own choice stands."""

import contextlib

import pytest
from guest import Guest

from support import program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


def test_a_crash_reporter_can_still_attach(tmp_path):
    with contextlib.closing(Guest(tmp_path, [program("crash_reporter")])) as guest:
        said = guest.run("""
            echo 1 >/proc/sys/kernel/yama/ptrace_scope
            mkdir -p /etc; echo user:x:1000:1000::/:/bin/sh >/etc/passwd
            echo user:x:1000: >/etc/group; chmod 1777 /tmp
            su user -c 'cd /tmp; export PATH=/opt/bin:/bin
                crash_reporter plain
                LD_PRELOAD=/opt/lib/libsonde.so crash_reporter start 2>/dev/null
                sonde run -q -o out crash_reporter exec 2>/dev/null'""")
    assert said.splitlines() == ["Operation not permitted", "attached", "attached"]
