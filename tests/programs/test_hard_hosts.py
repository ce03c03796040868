"""Real programs that are hard on profilers behave as they do bare, with everything switched on."""

import re
import signal
from pathlib import Path

import pytest
from believable import EVERYTHING, assert_whole_stacks, share_matching
from real_programs import postgres_folder

from support import Profile, Terminal, assert_near, free_port, run, tool
from support.clocks import timer_tolerance

SOURCES = Path(__file__).with_name("sources")
POSTGRES = postgres_folder()


def record_like_bare(sonde, *command, status=0, **options):
    bare = run(*command, status=status, **options)
    recording = sonde.record(*command, settings=EVERYTHING, status=status, **options)
    assert recording.stdout == bare.stdout != ""
    return recording


@pytest.mark.slow
def test_jvm(sonde):
    run(tool("javac"), "-d", ".", SOURCES / "Busy.java")
    recording = record_like_bare(sonde, tool("java"), "-Xmx256m", "-cp", ".", "Busy")
    threads = recording.profile("cpu").by_label("thread")
    assert any(name.startswith("Thread-") for name in threads), threads
    assert any("Compiler" in name for name in threads), threads


def test_node(sonde):
    recording = record_like_bare(sonde, tool("node"), SOURCES / "busy.cjs")
    assert share_matching(recording.profile("cpu"), "PBKDF2") > 0.05


@pytest.mark.slow
def test_go_with_cgo(sonde):
    run(tool("go"), "build", "-o", "mixed", SOURCES / "mixed.go", env={"CGO_ENABLED": 1})
    recording = record_like_bare(sonde, "./mixed")
    assert recording.profile("cpu").share("hash_in_c") > 0.3
    assert recording.profile("allocs").share("hash_in_c") > 0.5


def test_python_multiprocessing(sonde):
    recording = record_like_bare(sonde, "/usr/bin/python3", SOURCES / "pool.py")
    cpu = recording.profile("cpu")
    assert len(cpu.by_label("pid")) > 3
    assert_whole_stacks(cpu, "samples")


def start_postgresql(user_sonde, settings, on_start=lambda pid: None):
    """Returns the server with pgbench's tables made, the recording's folder, and the address."""
    address = ["-h", "127.0.0.1", "-p", free_port()]
    as_user = user_sonde.runner.run
    as_user(POSTGRES / "initdb", "--no-sync", "--no-locale", "-A", "trust", "data")
    options = ["-D", "data", "-k", "", "-F", *address]
    server, folder = user_sonde.start_recording(POSTGRES / "postgres", *options, settings=settings)
    on_start(server.pid)
    server.wait_for_output("ready to accept connections")
    as_user(POSTGRES / "pgbench", *address, "-i", "-q", "postgres")
    return server, folder, address


@pytest.mark.slow
def test_postgresql_under_pgbench(user_sonde):
    server, folder, address = start_postgresql(user_sonde, EVERYTHING)
    as_user = user_sonde.runner.run
    load = as_user(POSTGRES / "pgbench", *address, "-c", 4, "-t", 1000, "postgres")
    assert "actually processed: 4000/4000" in load.stdout
    balanced = (
        "select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history"
    )
    assert as_user(POSTGRES / "psql", *address, "-Atc", balanced, "postgres").stdout == "t\n"

    done = server.stop(signal.SIGINT, status=0)
    assert "database system is shut down" in done.stderr
    cpu = Profile(folder / "cpu.pb.gz")
    assert_whole_stacks(cpu, "samples")
    assert cpu.share("PostgresMain") > 0.5
    assert len(cpu.by_label("pid")) >= 4


# Each client ends by noting its backend's pid, and its CPU time by the kernel's account.
NOTE_CPU_TIME = """\\set turn :turn + 1
\\if :turn = :turns
INSERT INTO used SELECT pg_backend_pid(), split_part(pg_read_file('/proc/self/schedstat'), ' ', 1);
\\endif
"""


@pytest.mark.slow
def test_postgresqls_backends_are_sampled_though_they_read_the_signal_themselves(user_sonde):
    server, folder, address = start_postgresql(user_sonde, settings=[])
    as_user, turns = user_sonde.runner.run, 2000
    psql = [POSTGRES / "psql", *address, "postgres", "-Atc"]
    as_user(*psql, "CREATE TABLE used (pid int, nanoseconds text)")
    # Its clients wait for each other's locks, and backends wake each other with SIGURG.
    usual = as_user(POSTGRES / "pgbench", "--show-script=tpcb-like").stderr
    load = ["-c", 4, "-t", turns, "-D", "turn=0", "-D", f"turns={turns}", "-f", "-"]
    as_user(POSTGRES / "pgbench", *address, *load, "postgres", input=usual + NOTE_CPU_TIME)
    rows = as_user(*psql, "SELECT * FROM used").stdout.split()
    used = dict(map(int, row.split("|")) for row in rows)
    server.stop(signal.SIGINT, status=0)

    cpu = Profile(folder / "cpu.pb.gz")
    sampled = {int(pid): ns for pid, ns in cpu.by_label("pid").items()}
    assert len(used) == 4
    assert_near(sum(sampled.get(pid, 0) for pid in used), sum(used.values()), 0.05)
    for pid, ns in used.items():
        assert_near(sampled[pid], ns, timer_tolerance(ns / cpu.period))


def test_gdb_debugs_a_program(sonde):
    run("cc", "-g", "-pthread", SOURCES / "checked.c", "-o", "checked")
    steps = ["break churn", "run", "next", "next", "print i", "delete", "break puts", "continue"]
    steps += ["print (int)strlen($rdi)", "continue"]
    command = [tool("gdb"), "-nx", "-batch", *(f"-ex={step}" for step in steps), "./checked"]

    def outcome(output):
        return re.findall(
            r"^\$\d+ = .*|hit Breakpoint \d|exited normally|received signal", output, re.M
        )

    alone = run(*command)
    bare = outcome(alone.stdout)
    # Before version 14, gdb cannot call a function on a processor with AMX.
    can_call = "Couldn't write extended state" not in alone.stderr
    assert bare[-2:] == ["$2 = 7" if can_call else "hit Breakpoint 2", "exited normally"]
    assert outcome(sonde.record(*command, settings=EVERYTHING).stdout) == bare


@pytest.mark.slow
@pytest.mark.unsanitized("the program and `sonde` would share ASAN_OPTIONS")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])  # A shared runtime, and a static one.
def test_address_sanitizer_build(sonde, compiler):
    run(tool(compiler), "-O1", "-g", "-fsanitize=address", SOURCES / "checked.c", "-o", "checked")
    assert record_like_bare(sonde, "./checked").profile("cpu").share("churn") > 0.5
    assert "heap-use-after-free" in record_like_bare(sonde, "./checked", "bug", status=1).stderr


def test_interactive_shell_with_job_control(sonde, background):
    shell = ["bash", "--norc", "-i"]
    terminal = Terminal(background, sonde.path, "run", "-o", "out", *EVERYTHING, "--", *shell)
    terminal.type("", then="ready> ")
    terminal.type("sleep 1000\n")
    terminal.wait_until_foreground_is("sleep")
    terminal.type("\x1a", then="Stopped")
    terminal.type("bg; jobs\n", then="Running")
    terminal.type("fg\n")
    terminal.wait_until_foreground_is("sleep")
    terminal.type("\x03")
    terminal.wait_until_foreground_is("bash")
    terminal.type("echo status=$?\n", then="status=130")
    terminal.type("for ((i = 0; i < 100000; i++)); do :; done; exit 7\n", then="sonde")
    terminal.program.wait(status=7)
    assert Profile("out/cpu.pb.gz").share("execute_command") > 0.5


def test_recording_can_be_suspended_and_interrupted_from_a_shell(sonde, background):
    terminal = Terminal(background, "bash", "--norc", "-i")
    terminal.type("", then="ready> ")
    terminal.type(f"'{sonde.path}' run -q -o out -- sed s/^/got:/\n")
    terminal.wait_until_foreground_is("sonde")
    terminal.type("one\n", then="got:one")
    terminal.type("\x1a", then="Stopped")
    terminal.type("fg\n")
    terminal.wait_until_foreground_is("sonde")
    terminal.type("two\n", then="got:two")
    terminal.type("\x03")
    terminal.wait_until_foreground_is("bash")
    terminal.type("echo status=$?\n", then="status=130")
    assert Profile("out/cpu.pb.gz").types == ["samples", "cpu"]
