"""Standard streams that are closed, full or abandoned."""

import fcntl
import os
import select
from pathlib import Path

import pytest

from support import free_port, run, tool, wait_for_port, wait_until
from support.shop import Shop, ask
from support.writer import write_cpu_profile


@pytest.fixture
def shell(sonde):
    """Runs a line of bash in which $0 is sonde and $1 a profile."""
    profile = write_cpu_profile("cpu.pb.gz", {"main;work": 3})
    return lambda line, **options: run(tool("bash"), "-c", line, sonde.path, profile, **options)


@pytest.mark.parametrize("stdout", [">/dev/full", ">&-"])
@pytest.mark.parametrize("command", ["top", "traces", "convert", "report", "shell"])
def test_output_that_cannot_be_written_is_a_failure(shell, command, stdout):
    done = shell(f'"$0" {command} "$1" {stdout}', input="top\n", status=1)
    assert done.stderr.count("cannot write to standard output") == 1


def test_the_shell_ends_with_its_reader(shell):
    done = shell('yes top | "$0" "$1" | head -1; exit ${PIPESTATUS[1]}', timeout=60)
    assert done.stderr == ""


@pytest.mark.parametrize("command", [["traces", "long.folded"], ["trace", "export", "trace"]])
def test_a_pipe_that_is_non_blocking_gets_everything(sonde, command):
    Path("long.folded").write_text("".join(f"main;step{n} 1\n" for n in range(1000)))
    shop = Shop(sonde, "--trace")
    shop.do("contend 20")
    shop.run.wait()
    Path("trace").symlink_to(shop.folder / "trace.sonde")
    whole = sonde(*command, text=False).stdout
    reading, writing = os.pipe2(os.O_NONBLOCK)
    assert len(whole) > 2 * fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    writer = sonde.start(*command, stdout=writing)
    wait_until(lambda: not select.select([], [writing], [], 0)[1], "a full pipe")
    os.close(writing)
    os.set_blocking(reading, True)
    with open(reading, "rb") as pipe:
        assert pipe.read() == whole
    writer.wait()


def test_a_socket_does_not_stand_in_for_a_closed_stream(sonde, background):
    port = free_port()
    Path("small.folded").write_text("main 1\n")
    background("sh", "-c", f'exec "$0" web -no_browser -http :{port} small.folded 2>&-', sonde.path)
    wait_for_port(port)
    assert ask(port, "/api/session").status == 200
