"""Programs that break profilers run as they do bare, and their CPU time is sampled."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BUILD, ROOT, Sonde, check_trace, program
from support.clocks import KernelClocks, assert_shortfall_is_admitted, timer_tolerance
from support.puppet import fact

# musl has no makecontext, and the C++ runtime that stands in there cannot throw in two threads.
LEFT_OUT = ("fibers", "exceptions") if os.environ.get("TEST_LIBC") == "musl" else ()
HOSTS = sorted(
    path.stem
    for path in (ROOT / "tests/hosts/programs").glob("*.c*")
    if not path.stem.startswith("plugin") and path.stem not in LEFT_OUT
)
DENSE = ["--cpu-hz", 250, "--heap-rate", "4K", "--mutex-fraction", 1, "--block-rate", "1us"]
SAMPLEABLE = 0.9  # The kernel ends a thread or a process after its last chance of a signal.


def record_all(folder, settings, at_once, hosts=HOSTS):
    def record(host):
        (folder / host).mkdir()
        sonde = Sonde(BUILD, folder / host)
        try:
            command = [*KernelClocks(folder / host).through, program(f"host_{host}")]
            return sonde.record(*command, settings=settings, status=None)
        finally:
            sonde.runner.close()

    with ThreadPoolExecutor(at_once) as pool:
        return dict(zip(hosts, pool.map(record, hosts), strict=True))


@pytest.fixture(scope="module")
def dense(tmp_path_factory, request):
    """Only the hosts of the tests that were chosen, which spares an emulator the rest."""
    chosen = [item for item in request.session.items if item.module is request.module]
    hosts = sorted(
        {item.callspec.params["host"] for item in chosen if "dense" in item.fixturenames}
    )
    return record_all(tmp_path_factory.mktemp("dense"), DENSE, 3, hosts)


@pytest.fixture(scope="module", params=[1, 2])
def everything(tmp_path_factory):
    """Six at once, which is the load."""
    return record_all(tmp_path_factory.mktemp("everything"), [*DENSE, "--trace", "--wall"], 6)


def check(recording):
    assert (recording.returncode, recording.stdout) == (0, "ok\n"), recording.stderr
    cpu = recording.profile()
    clocks = KernelClocks(recording.folder.parent)
    used = clocks["used"]
    # No timer fires between ticks, and none runs in a loader.
    by_ticks = used - clocks["between_ticks"]
    outside = fact(cpu, "cpu_outside_ns")
    # Ending a very brief thread takes a larger part of its life, which that host measures.
    ends = sum(map(int, re.findall(r"^ends of threads (\d+)", recording.stderr, re.M)))
    least = min(SAMPLEABLE * (min(used, by_ticks) - outside), used - outside - ends)
    error = timer_tolerance(used / cpu.period)
    assert least * (1 - error) <= cpu.total() <= max(used, by_ticks) * (1 + error)
    assert_shortfall_is_admitted(recording, used)


@pytest.mark.parametrize("host", HOSTS)
def test_runs_unharmed_and_is_sampled(dense, host):
    check(dense[host])


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_with_everything_on_under_load(everything, host):
    check(everything[host])
    check_trace(everything[host].folder)


@pytest.mark.parametrize("host", ["asm_wrong_cfi"])
def test_wrong_tables_cost_the_callers_but_invent_none(dense, host):
    for sample in dense[host].profile().samples:
        if sample.stack[0] in ("undeclared_push", "borrowed_rbp"):
            assert sample.stack[1] in ("[truncated]", "main")


@pytest.mark.parametrize("host", ["dlopen_churn"])
def test_a_module_keeps_its_name_when_another_takes_its_place(dense, host):
    allocs = dense[host].profile("allocs")
    files = {f.mapping.file for s in allocs.samples for f in s.frames if f.name == "plugin_run"}
    assert sorted(file.rsplit("/")[-1] for file in files) == ["libplugin1.so", "libplugin2.so"]
