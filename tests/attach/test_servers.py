"""A real server's clients see no error while Sonde comes and goes."""

import shutil
import signal

import pytest
from attached_host import FAST, Attachment

from support import free_port, program, tool, wait_for_port, wait_until


@pytest.mark.slow
@pytest.mark.parametrize("means", ["perf", "ptrace"])
def test_redis_under_load(sonde, means):
    port = free_port()
    server = sonde.runner.start(
        tool("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""
    )
    wait_for_port(port)
    load = sonde.runner.start(tool("redis-benchmark"), "-p", port, "-c", 4, "-t", "set", "-l", "-q")
    forbid = [shutil.copy(program("forbid"), sonde.folder), "perf_event_open"]
    through = forbid if means == "ptrace" else []
    for _ in range(3):
        attachment = Attachment(sonde, server.pid, *FAST, through=through)
        wait_until(lambda: "aeMain" in sonde.top(f"pid:{server.pid}")["by_name"])
        assert attachment.leave().profile().cum("aeMain") > 0
    assert load.process.poll() is None
    assert "rror" not in load.stop(signal.SIGINT).stderr
    assert sonde.runner.run(tool("redis-cli"), "-p", port, "ping").stdout == "PONG\n"
