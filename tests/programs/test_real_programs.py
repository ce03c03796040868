"""Real programs, run by an ordinary user: bare, and then recorded. Each test checks one sum of the
recordings against a measure that is not Sonde's."""

import functools
from dataclasses import dataclass
from pathlib import Path

import pytest
from believable import FAST
from blocked_time import BlockedTime
from real_programs import PROGRAMS
from resident_memory import LOADED, kernel_figure, stopped_tree

from support import Profile, assert_near, free_port
from support.clocks import KernelClocks, timer_tolerance
from support.puppet import fact

pytestmark = pytest.mark.slow
each_program = pytest.mark.parametrize("name", PROGRAMS)


@dataclass
class Outcome:
    bare_output: str
    output: str
    folder: Path
    used_ns: int  # The CPU time of the recorded run, by the kernel's account.
    blocked: BlockedTime

    def profile(self, kind: str) -> Profile:
        return Profile(self.folder / f"{kind}.pb.gz")


@pytest.fixture(scope="module")
def outcome_of(module_user_sonde):
    sonde, runner = module_user_sonde, module_user_sonde.runner

    @functools.cache
    def run_twice(name):
        real, port, clocks = PROGRAMS[name], free_port(), KernelClocks(sonde.folder)
        command = real.prepare(sonde.folder, port)
        bare_output = real.finish(runner.start(*command), runner, port)
        blocked = BlockedTime()
        started, folder = sonde.start_recording(*clocks.through, *command, settings=FAST)
        blocked.watch(started.pid)
        output = real.finish(started, runner, port)
        blocked.finish()
        return Outcome(bare_output, output, folder, clocks["used"], blocked)

    return run_twice


@each_program
def test_output_and_status_are_those_of_a_bare_run(outcome_of, name):
    outcome = outcome_of(name)
    assert outcome.output == outcome.bare_output != ""


@each_program
def test_sampled_cpu_time_is_the_kernels(outcome_of, name):
    outcome = outcome_of(name)
    cpu = outcome.profile("cpu")
    assert_near(cpu.total(), outcome.used_ns, timer_tolerance(outcome.used_ns / cpu.period))
    assert_near(fact(cpu, "cpu_actual_ns"), outcome.used_ns, 0.01)


@each_program
def test_each_process_has_waits_for_its_blocked_time(outcome_of, name):
    outcome = outcome_of(name)
    outcome.blocked.assert_explained_by(outcome.profile("block"))


def test_sampled_cpu_time_of_them_all_has_no_bias(outcome_of):
    """A dozen times the samples show an error that each alone would hide."""
    outcomes = [outcome_of(name) for name in PROGRAMS]
    profiles = [outcome.profile("cpu") for outcome in outcomes]
    used = sum(outcome.used_ns for outcome in outcomes)
    sampled = sum(cpu.total() for cpu in profiles)
    assert_near(sampled, used, timer_tolerance(used / profiles[0].period))


@pytest.mark.parametrize("name", LOADED)
def test_resident_memory_is_the_kernels_and_little_is_unknown(user_sonde, name):
    """The program is stopped, so that both read the same pages."""
    first, largest_part = LOADED[name](user_sonde)
    with stopped_tree(first) as tree:
        least = sum(kernel_figure(pid, "Pss") for pid in tree)
        each = [kernel_figure(pid, "Rss") for pid in tree]
        table = user_sonde.json("memory", f"pid:{first}")
    parts = {part["id"]: part["bytes"] for part in table["parts"]}
    assert sum(parts.values()) == table["resident_bytes"]
    if len(tree) == 1:
        assert_near(table["resident_bytes"], each[0], 0.02)
    else:
        assert 0.9 * least < table["resident_bytes"] < min(least + max(each), 0.8 * sum(each))
    assert parts["unknown"] < 0.05 * table["resident_bytes"]
    assert sum(parts[part] for part in largest_part) > 0.15 * table["resident_bytes"]
