"""Standard streams that are closed, full or abandoned."""

from pathlib import Path

import pytest

from support import free_port, run, tool, wait_for_port
from support.shop import ask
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


def test_a_socket_does_not_stand_in_for_a_closed_stream(sonde, background):
    port = free_port()
    Path("small.folded").write_text("main 1\n")
    background("sh", "-c", f'exec "$0" web -no_browser -http :{port} small.folded 2>&-', sonde.path)
    wait_for_port(port)
    assert ask(port, "/api/session").status == 200
