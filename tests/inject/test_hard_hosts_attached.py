"""Programs that break profilers run as they do bare, while Sonde comes and goes."""

import pytest

from support import ROOT, program

HOSTS = sorted(
    path.stem
    for path in (ROOT / "tests/hosts/programs").glob("*.c*")
    if not path.stem.startswith("plugin")
)
DENSE = ("--cpu-hz", 250, "--heap-rate", "4K", "--mutex-fraction", 1, "--block-rate", "1us")


@pytest.mark.slow
@pytest.mark.parametrize("name", HOSTS)
def test_runs_unharmed(sonde, name):
    host = sonde.runner.start(program(f"host_{name}"))
    while host.process.poll() is None:
        sonde("attach", "--for", "50ms", "-o", "none", *DENSE, host.pid, status=None)
    assert host.wait().stdout == "ok\n"
