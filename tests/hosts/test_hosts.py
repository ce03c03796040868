"""Programs that break profilers run as they do bare, and their CPU time is sampled."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BUILD, ROOT, Sonde, check_trace, count_tolerance, program

HOSTS = sorted(
    path.stem
    for path in (ROOT / "tests/hosts/programs").glob("*.c*")
    if not path.stem.startswith("plugin")
)
DENSE = ["--cpu-hz", 250, "--heap-rate", "4K", "--mutex-fraction", 1, "--block-rate", "1us"]
# These mostly start and end threads or processes. The kernel's part in an end cannot be sampled.
LEAST_SAMPLED = {
    "thread_churn": 0.5,
    "mutex_kinds": 0.5,
    "alloc_lifecycle": 0.8,
    "fork_threads": 0.7,
}


def record_all(folder, settings, at_once):
    def record(host):
        (folder / host).mkdir()
        sonde = Sonde(BUILD, folder / host)
        try:
            return sonde.record(program(f"host_{host}"), settings=settings, status=None)
        finally:
            sonde.runner.close()

    with ThreadPoolExecutor(at_once) as pool:
        return dict(zip(HOSTS, pool.map(record, HOSTS), strict=True))


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return record_all(tmp_path_factory.mktemp("dense"), DENSE, 3)


@pytest.fixture(scope="module", params=[1, 2])
def everything(tmp_path_factory):
    """Six at once, which is the load."""
    return record_all(tmp_path_factory.mktemp("everything"), [*DENSE, "--trace", "--wall"], 6)


def fact(profile, key):
    found = re.search(rf"^#sonde:{key}=(\d+)$", "\n".join(profile.comments), re.MULTILINE)
    return int(found[1]) if found else 0


def check(host, recording):
    assert (recording.returncode, recording.stdout) == (0, "ok\n"), recording.stderr
    cpu = recording.profile()
    actual = fact(cpu, "cpu_actual_ns") - fact(cpu, "cpu_outside_ns")
    assert actual > 0
    error = count_tolerance(actual / cpu.period)
    least = LEAST_SAMPLED.get(host, 0.9)
    assert least * (1 - error) <= cpu.total() / actual <= 1 + error


@pytest.mark.parametrize("host", HOSTS)
def test_runs_unharmed_and_is_sampled(dense, host):
    check(host, dense[host])


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_with_everything_on_under_load(everything, host):
    check(host, everything[host])
    check_trace(everything[host].folder)


def test_wrong_tables_cost_the_callers_but_invent_none(dense):
    for sample in dense["asm_wrong_cfi"].profile().samples:
        if sample.stack[0] in ("undeclared_push", "borrowed_rbp"):
            assert sample.stack[1] in ("[truncated]", "main")


def test_a_module_keeps_its_name_when_another_takes_its_place(dense):
    allocs = dense["dlopen_churn"].profile("allocs")
    files = {f.mapping.file for s in allocs.samples for f in s.frames if f.name == "plugin_run"}
    assert sorted(file.rsplit("/")[-1] for file in files) == ["libplugin1.so", "libplugin2.so"]
