"""What an ordinary user can attach to under Yama and perf_event_paranoid, in a virtual machine."""

import contextlib

import pytest
from guest import Guest

from support import Profile, program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with contextlib.closing(Guest(tmp_path_factory.mktemp("guest"), [program("parked")])) as guest:
        guest.run("""mkdir -p /etc; mkdir -m 777 /tmp/public
            echo user:x:1000:1000::/:/bin/sh >/etc/passwd; echo user:x:1000: >/etc/group""")
        yield guest


def attach(guest, paranoid, scope):
    """To a busy shell that is not sonde's descendant. Returns all that was printed."""
    said = guest.run(f"""cd /tmp/public
        echo {paranoid} >/proc/sys/kernel/perf_event_paranoid
        echo {scope} >/proc/sys/kernel/yama/ptrace_scope
        su user -c 'sh -c "touch up; while :; do :; done" & until [ -e up ]; do sleep 0.1; done
            /opt/bin/sonde attach -q --for 300ms -o out{paranoid}{scope} $!; echo status $?
            kill $!; rm up'""")
    return " ".join(said.split())


def test_with_both_forbidden_the_refusal_gives_both_cures(guest):
    said = attach(guest, 3, 1)
    assert "kernel.perf_event_paranoid=2" in said and "kernel.yama.ptrace_scope=0" in said
    assert said.endswith("status 125")


@pytest.mark.parametrize(("paranoid", "scope"), [(2, 1), (3, 0)])
def test_either_cure_gives_samples(sonde, guest, paranoid, scope):
    assert attach(guest, paranoid, scope) == "status 0"
    folder = guest.fetch(f"/tmp/public/out{paranoid}{scope}")
    assert Profile(folder / "cpu.pb.gz").total() > 0
    said = " ".join(sonde("report", folder).stdout.split())
    assert ("ptrace took the samples" if scope == 0 else "Yama forbids ptrace") in said


@pytest.mark.parametrize("scope", [0, 1])
def test_the_agent_is_loaded_unless_yama_forbids_it(guest, scope):
    """Emulation on a busy machine can outlast the search for a safe moment, so it tries again."""
    said = guest.run(f"""cd /tmp/public
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        echo {scope} >/proc/sys/kernel/yama/ptrace_scope
        su user -c 'mkfifo in; /opt/bin/parked <in >up & exec 3>in
            until [ -s up ]; do sleep 0.1; done
            for try in 1 2 3; do
                /opt/bin/sonde attach --for 300ms -o none $! >said 2>&1 3>&-
                grep -q "no thread came to a place" said || break
            done; cat said; exec 3>&-; wait $!; echo status $?; rm in up'""")
    said = " ".join(said.split())
    assert ("with the agent" if scope == 0 else "Yama forbids ptrace") in said
    assert said.endswith("status 0")
