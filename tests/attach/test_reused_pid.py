"""A pid that passes to another program. The tests have a pid namespace, to choose pids in."""

import os
import shutil

import pytest

from support import Profile, program

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

# A start time counts in hundredths of a second, so the first program must be older than that.
SCRIPT = """
sleep 1000 & pid=$!
until grep -q sleep /proc/$pid/comm; do sleep 0.01; done
sleep 0.02
replace() {
    kill -9 $pid; wait $pid
    mkfifo input; exec 3<>input
    echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
    ./attached <&3 >said & test $! = $pid || exit 99
    echo after_exec >&3
    until grep -q 'did after_exec' said; do sleep 0.01; done
}
await_stop() {
    while grep -h ^State /proc/$1/task/*/status | grep -qv '[tT] ('; do sleep 0.01; done
}
"""


def in_own_namespace(sonde, steps, status):
    for name in ("attached", "forbid"):
        shutil.copy(program(name), sonde.folder)
    command = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c")
    return sonde.runner.run(*command, SCRIPT + steps, sonde.path, status=status)


@pytest.mark.parametrize("through", ["", "./forbid perf_event_open"])
@pytest.mark.slow
def test_the_recording_ends_and_has_nothing_of_the_newcomer(sonde, through):
    steps = f"""
    {through} "$0" attach --outside -o out $pid 2>log & sonde=$!
    until grep -q Ctrl-C log; do sleep 0.01; done
    kill -STOP $sonde; await_stop $sonde
    replace
    echo contend >&3
    kill -CONT $sonde; wait $sonde
    """
    in_own_namespace(sonde, steps, status=0)
    assert Profile("out/cpu.pb.gz").cum("burn") == 0
    assert "left running" not in (sonde.folder / "log").read_text()


@pytest.mark.unsanitized("the check for leaks needs ptrace")
@pytest.mark.parametrize("options", ["", "--outside"])
def test_reuse_after_the_first_check_is_refused(sonde, options):
    steps = f"""
    strace -o calls -e trace=signalfd4 -e inject=signalfd4:signal=STOP:when=1 \\
        "$0" attach {options} -o out $pid & tracer=$!
    until grep -qs 'stopped by SIGSTOP' calls; do sleep 0.01; done
    replace
    kill -CONT $(cat /proc/$tracer/task/$tracer/children); wait $tracer; status=$?
    grep libsonde /proc/$pid/maps && exit 98
    exit $status
    """
    assert "attached now has its pid" in in_own_namespace(sonde, steps, status=125).stderr
    assert not (sonde.folder / "out").exists()
