"""A crash is reported with its stack, and the process dies as it does bare."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest

from support import program, run, tool
from support.process import wait_until

SOURCES = Path(__file__).with_name("programs")
WAYS = {
    "segv": r"SIGSEGV at address 0x8 \(not mapped\) in guilty \(crasher.c:\d+\) ← work",
    "bus": r"SIGBUS at address 0x\w+ .* in guilty ",
    "ill": r"SIGILL at address 0x\w+ .* in guilty",
    "fpe": r"SIGFPE at address 0x\w+ \(integer division.* in guilty ",
    "abort": r"SIGABRT \(which it raised itself\) in \w*abort[^←]*← guilty",
    "assert": r"SIGABRT .* in \w*assert_fail[^←]*← guilty",
    "overflow": r"SIGSEGV .*\(stack overflow\) in .*\[recurse [^]]*\] \d+ times or more$",
    "jump": r"SIGSEGV at address 0x0 \(a call .* in guilty ",
    "handled": r"SIGSEGV \(which it raised itself\) in guilty ",
    "one-shot": r"SIGSEGV \(which it raised itself\) in guilty ",
    "cramped": r"SIGABRT .* in abort_without_room.* ← guilty ",
    "filter-allows": r"SIGSEGV at address 0x8 .* in guilty ",
    "filter-kills": r"SIGSEGV, and Sonde did not see where",
    "filter-refuses": r"SIGABRT, and Sonde did not see where",
    "blocked": r"SIGSEGV, and Sonde did not see where",
}


def crashes(sonde, folder):
    found = [each for each in sonde.json("report", folder)["findings"] if each["id"] == "crash"]
    assert all(each["level"] == "alert" for each in found)
    return [each["text"] for each in found]


def functions(thread):
    return [frame["function"] for frame in thread["stack"]]


def both(sonde, *command, **options):
    """The bare run and the recording, which end alike."""
    bare = run(*command, status=None, **options)
    recording = sonde.record(*command, status=None, **options)
    status = bare.returncode if bare.returncode >= 0 else 128 - bare.returncode
    assert recording.returncode == status, recording.stderr
    return bare, recording


@pytest.mark.parametrize("way", WAYS)
def test_each_way_is_named_and_ends_as_it_does_bare(sonde, way):
    bare, recording = both(sonde, program("crasher"), way)
    assert recording.stdout == bare.stdout
    assert recording.stderr.startswith(bare.stderr)
    [text] = crashes(sonde, recording.folder)
    assert re.search(WAYS[way], text), text
    assert signal.Signals(-bare.returncode).name in text
    assert "innocent" not in text
    assert "\nCrash " in recording.stderr


@pytest.mark.parametrize("way", ["segv", "overflow", "abort"])
def test_in_a_thread(sonde, way):
    _, recording = both(sonde, program("crasher"), way, "thread")
    [text] = crashes(sonde, recording.folder)
    assert re.search(WAYS[way], text), text
    died, first = sonde.json("threads", recording.folder)["threads"]
    assert (died["state"], died["stack_is_sample"]) == ("crashed", False)
    assert {"guilty", "recurse"} & set(functions(died))
    assert first["id"] == first["pid"] != died["id"]


def test_children_that_crash_alike_are_named_once(sonde):
    bare, recording = both(sonde, "sh", "-c", f"{program('crasher')} segv child; true")
    assert recording.stdout == bare.stdout == "signal 11\n" * 3
    first, more = crashes(sonde, recording.folder)
    assert re.search(WAYS["segv"], first)
    assert more.startswith("2 more processes crashed")
    threads = sonde.json("threads", recording.folder)["threads"]
    assert "guilty" in [functions(each)[0] for each in threads if each["state"] == "crashed"]


def test_a_child_that_could_not_tell_is_named_by_its_parent(sonde):
    _, recording = both(sonde, "sh", "-c", f"{program('crasher')} blocked; true")
    [text] = crashes(sonde, recording.folder)
    assert re.match(r"a child \(pid \d+\) of sh died of SIGSEGV, and Sonde did not see", text)


def test_a_parent_that_passes_the_signal_on_is_not_blamed(sonde):
    _, recording = both(sonde, "timeout", "100", program("crasher"), "segv")
    texts = {text.split()[0]: text for text in crashes(sonde, recording.folder)}
    assert re.search(WAYS["segv"], texts["crasher"])
    assert "after a child died of the same" in texts["timeout"]


def test_the_other_threads_have_whole_stacks(sonde):
    _, recording = both(sonde, program("crasher"), "segv", "others")
    died, *others = sonde.json("threads", recording.folder)["threads"]
    assert functions(died)[0] == "guilty"
    assert died["detail"] == "died of SIGSEGV at address 0x8 (not mapped)"
    for thread, routine in zip(others, ["in_read", "in_stdio", "in_pause"], strict=True):
        assert routine in functions(thread)
        assert "[truncated]" not in functions(thread)
        assert not thread["stack_is_sample"]


def test_an_exit_while_the_crash_is_recorded_does_not_change_the_status(sonde):
    command = [program("crasher"), "segv", "exits"]
    sonde.record(*command, settings=["--cpu-hz", 0], status=128 + signal.SIGSEGV)


def test_the_handlers_cost_five_system_calls(sonde):
    sonde.record(tool("strace"), "-o", "calls", "-e", "trace=rt_sigaction", "true")
    fatal = re.findall(r"\(SIG(SEGV|BUS|ILL|FPE|ABRT),", Path("calls").read_text())
    assert sorted(fatal) == ["ABRT", "BUS", "FPE", "ILL", "SEGV"]


def test_a_signal_from_outside_names_its_sender(sonde):
    script = f"echo $$ >pid; exec {program('crasher')} wait >said"
    running, folder = sonde.start_recording("sh", "-c", script)
    wait_until(lambda: Path("said").exists() and Path("said").read_text())
    os.kill(int(Path("pid").read_text()), signal.SIGABRT)
    running.wait(status=128 + signal.SIGABRT)
    [text] = crashes(sonde, folder)
    assert f"SIGABRT (sent by pid {os.getpid()}," in text


def test_the_program_sees_the_actions_that_it_set(sonde):
    bare, recording = both(sonde, program("fatal_actions"))
    assert recording.stdout == bare.stdout
    assert "spawned 7: ignored" in bare.stdout
    assert crashes(sonde, recording.folder) == []


@pytest.mark.slow
@pytest.mark.parametrize("way", ["segv", "fpe", "abort"])
def test_the_core_dump_is_that_of_the_bare_run(sonde, way):
    is_plain = Path("/proc/sys/kernel/core_pattern").read_text().strip() == "core"
    if not is_plain or resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("core dumps do not go to the working folder")
    questions = ["p $_siginfo.si_signo", "p $_siginfo.si_code", "info symbol $pc", "bt"]
    questions += ["p $_siginfo._sifields._sigfault"] * (way == "segv")

    def autopsy(start):
        start("sh", "-c", f"ulimit -c unlimited; exec {program('crasher')} {way}", status=None)
        [core] = Path().glob("core*")
        asked = [word for each in questions for word in ("-ex", each)]
        said = run(tool("gdb"), "-nx", "-batch", *asked, program("crasher"), core).stdout
        core.unlink()
        return re.sub(r"0x[0-9a-f]{9,}|\d{7,}", "", said[said.index("$1 =") :])

    bare = autopsy(run)
    assert "guilty" in bare
    assert autopsy(sonde.record) == bare


@pytest.mark.slow
def test_redis_finishes_its_own_report(sonde):
    """Its handler reads and writes every anonymous mapping, the agent's too."""
    server = [tool("redis-server"), "--port", 0, "--unixsocket", "socket", "--logfile", "log"]
    server += ["--enable-debug-command", "yes"]
    running, folder = sonde.start_recording(*server, settings=["--cpu-hz", 0])
    wait_until(Path("socket").exists)
    run(tool("redis-cli"), "-s", "socket", "debug", "segfault", status=None)
    running.wait(status=128 + signal.SIGSEGV)
    assert "REDIS BUG REPORT END" in Path("log").read_text()
    [text] = crashes(sonde, folder)
    assert "debugCommand" in text


@pytest.mark.slow
def test_rust_still_says_that_its_stack_overflowed(sonde):
    run(tool("rustc"), "-O", "-g", SOURCES / "overflow.rs")
    bare, recording = both(sonde, "./overflow")
    assert bare.returncode == -signal.SIGABRT
    assert "has overflowed its stack" in recording.stderr
    [text] = crashes(sonde, recording.folder)
    assert re.search(r"\[overflow::descend.* times or more", text), text


@pytest.mark.slow
def test_go_finds_the_default_actions_and_handles_its_faults(sonde):
    version = run(tool("go"), "tool", "link", "-help", status=None).stderr
    flags = ["-ldflags=-checklinkname=0"] * ("checklinkname" in version)
    build = ["build", "-buildmode=pie", *flags, "-o", "faults", SOURCES / "faults.go"]
    run(tool("go"), *build, env={"CGO_ENABLED": 0})
    bare, recording = both(sonde, "./faults")
    assert recording.stdout == bare.stdout
    assert (bare.returncode, bare.stdout[:4]) == (2, "0 0\n")
    assert "panic: runtime error: invalid memory address" in recording.stderr
    assert crashes(sonde, recording.folder) == []


@pytest.mark.slow
def test_a_jvm_handles_its_faults_and_writes_its_own_report(sonde):
    run(tool("javac"), "-d", ".", SOURCES / "Faults.java")
    bare, recording = both(sonde, tool("java"), "-Xmx64m", "-Xcheck:jni", "-cp", ".", "Faults")
    assert bare.returncode == -signal.SIGABRT
    assert "overflow\nnull\n" in recording.stderr
    assert recording.stdout.count("\n") == bare.stdout.count("\n")
    assert len(list(Path().glob("hs_err_pid*.log"))) == 2
    [text] = crashes(sonde, recording.folder)
    assert "SIGABRT" in text


@pytest.mark.slow
@pytest.mark.parametrize("aborts", [0, 1])
def test_address_sanitizer_still_reports(sonde, aborts):
    source = SOURCES / "crasher.c"
    run(tool("cc"), "-g", "-D_GNU_SOURCE", "-fsanitize=address", "-o", "checked", source)
    options = {"ASAN_OPTIONS": f"abort_on_error={aborts}"}
    bare, recording = both(sonde, "./checked", "segv", env=options)
    assert bare.returncode == (-signal.SIGABRT if aborts else 1)
    assert re.search(r"SUMMARY: AddressSanitizer: SEGV .* in guilty", recording.stderr)
    assert ["guilty" in text for text in crashes(sonde, recording.folder)] == [True] * aborts
