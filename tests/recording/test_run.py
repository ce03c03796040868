"""`sonde run` as a command: statuses, streams, signals, job control and the environment."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import Profile, Terminal, go_pprof, program, wait_until
from support.puppet import (
    EXACT,
    Puppet,
    fact,
    state_of,
    visible_comments,
    wait_for_exit,
    wait_for_the_end,
)


def test_a_run_ends_with_a_summary_and_files_that_pprof_opens(sonde):
    done = sonde("run", program("puppet"), "pid", "spin 300", "leak 64000000", "threads 2")
    pid = int(re.search(r"pid (\d+)", done.stdout)[1])
    folder = sonde.folder / f"sonde-puppet-{pid}"
    assert "spin" in done.stderr and "leak" in done.stderr and folder.name in done.stderr
    assert all(line.startswith(("pid", "done")) for line in done.stdout.splitlines())
    expected = {
        "cpu": "spin",
        "heap": "leak",
        "allocs": "leak",
        "peak": "leak",
        "growth": "leak",
        "threadcreate": "start_threads",
        "mutex": "delay",
        "block": "delay",
    }
    for name, word in expected.items():
        assert word in go_pprof("-top", folder / f"{name}.pb.gz").stdout
    cpu = Profile(folder / "cpu.pb.gz")
    assert cpu.total(thread="puppet", process="puppet", pid=pid) > 0
    assert Path(cpu.mappings[0].file) == program("puppet")
    assert fact(cpu, "cpu_sampled_ns") == cpu.total()
    assert fact(cpu, "cpu_actual_ns") >= 300e6


@pytest.mark.parametrize(("order", "status"), [("exit 0", 0), ("exit 42", 42), ("raise 15", 143)])
def test_the_status_is_the_commands_and_quiet_is_silent(sonde, order, status):
    assert sonde.record(program("puppet"), order, settings=["-q"], status=status).stderr == ""


@pytest.mark.parametrize("mode", [[], ["--exec"]])
def test_a_command_that_cannot_start_gets_the_shells_status_and_leaves_no_folder(sonde, mode):
    Path("plain").write_text("")
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    for command, status in [("no-such-command", 127), ("./plain", 126), ("./script", 127)]:
        assert command in sonde("run", *mode, command, status=status).stderr
    assert not list(sonde.folder.glob("sonde-*"))


@pytest.mark.parametrize(
    ("settings", "env", "named"),
    [
        (["--heap-rate", "lots"], {}, "heap-rate"),
        (["--cpu-hertz", "5"], {}, "cpu-hertz"),
        ([], {"SONDE_CPU_HZ": "-1"}, "SONDE_CPU_HZ"),
        ([], {"SONDE_HEAP_RAT": "1"}, "did you mean SONDE_HEAP_RATE"),
        (["-o", "none", "--every", "1s"], {}, "every"),
    ],
)
def test_a_bad_setting_is_refused_before_the_command_starts(sonde, settings, env, named):
    done = sonde("run", *settings, "echo", "started", env=env, status=125)
    assert named in done.stderr and done.stdout == ""


def test_a_flag_wins_over_its_variable(sonde):
    env = {"SONDE_HEAP_RATE": "1", "SONDE_CPU_HZ": "0"}
    recording = sonde.record(program("puppet"), settings=["--heap-rate", "4K"], env=env)
    assert recording.profile("heap").period == 4096
    assert "cpu-hz is 0" in visible_comments(recording.profile("cpu"))


def test_the_command_keeps_its_streams_descriptors_and_signal_state(sonde):
    probe = ["sh", "-c", "cat; ls /proc/$$/fd; grep -E 'SigBlk|SigIgn' /proc/self/status"]
    outer = ["sh", "-c", 'trap "" CHLD HUP; exec "$@" 7</dev/null 2>&-', "sh"]
    bare = sonde.runner.run(*outer, *probe, input="typed\n").stdout
    assert sonde.runner.run(*outer, sonde.path, "run", *probe, input="typed\n").stdout == bare


def test_a_reader_sees_the_end_of_stdout_when_the_command_closes_it(sonde):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started, _ = sonde.start_recording("sh", "-c", "echo last; exec >&-; read line", **streams)
    with started.process.stdout as pipe:
        assert pipe.read() == b"last\n"
    started.send("bye")
    started.wait()


@pytest.mark.unsanitized("it preloads a library ahead of the sanitizer")
def test_the_environment_gains_the_agent_first_and_loses_every_setting(sonde):
    env = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verbosity=0", "SONDE_HTTP_TOKEN": "hunter2"}
    shown = sonde.record("env", env=env).stdout.splitlines()
    assert f"LD_PRELOAD={sonde.agent.resolve()}:libm.so.6" in shown
    assert "ASAN_OPTIONS=verify_asan_link_order=0:verbosity=0" in shown
    assert [line.split("=")[0] for line in shown if "SONDE_" in line[:6]] == ["SONDE_SESSION"]


def test_credentials_show_neither_in_ps_nor_in_a_profile(sonde):
    puppet = Puppet(sonde, "--password=hunter2", settings=["--http-token", "s3cret-token"])
    for pid in (puppet.run.pid, puppet.collector):
        assert b"s3cret" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert "hunter2" not in puppet.run.wait().stderr
    assert "--password=***" in "".join(puppet.profile("cpu").comments)


def test_signals_are_passed_on(sonde):
    numbers = [signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGWINCH, signal.SIGRTMIN + 3]
    puppet = Puppet(sonde, *(f"catch {number}" for number in numbers))
    for number in numbers:
        puppet.run.send_signal(number)
        puppet.run.wait_for_output(f"got {number:02}")
    puppet.run.send_signal(signal.SIGTERM)
    wait_for_exit(puppet.pid)
    puppet.run.wait(status=143)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGSEGV, signal.SIGKILL])
def test_the_files_are_whole_however_the_command_dies(sonde, number):
    puppet = Puppet(sonde, "spin 200", "leak 5000", settings=EXACT)
    os.kill(puppet.pid, number)
    puppet.run.wait(status=128 + number)
    assert puppet.profile("heap").flat("leak") == 5000
    assert puppet.profile("cpu").cum("spin") > 0
    assert fact(puppet.profile("cpu"), "ending_code") == number
    assert not list(puppet.folder.glob("*.tmp"))


def test_the_files_are_written_when_the_whole_job_is_killed(sonde):
    puppet = Puppet(sonde, "leak 5000", settings=EXACT)
    puppet.run.kill()
    wait_for_the_end(puppet.folder)
    assert puppet.profile("heap").flat("leak") == 5000


def test_a_terminal_interrupts_stops_and_resumes_the_command_as_if_it_were_alone(sonde, background):
    terminal = Terminal(background, "bash", "--norc", "-i")
    terminal.type("", then="ready> ")
    command = f"{sonde.path} run -q {program('puppet')} 'catch 2' listen"
    terminal.type(f"{command}\n", then="listening")
    terminal.type("\x03", then="got 02")
    terminal.type("\x1a", then="Stopped")
    terminal.type("fg\n", then="listen")
    terminal.type("spin 1\n", then="done spin 1")
    terminal.type("exit 7\n", then="ready> ")
    terminal.type("echo status=$?\n", then="status=7")


def test_a_terminals_interrupt_is_not_passed_on_a_second_time(sonde, background):
    command = [sonde.path, "run", "-q", program("puppet"), "catch 2", "catch 28", "listen"]
    terminal = Terminal(background, *command)
    terminal.type("", then="listening")
    # Stopped, it cannot pass the signal on so fast that the two merge into one.
    terminal.program.send_signal(signal.SIGSTOP)
    wait_until(lambda: state_of(terminal.program.pid) == "T")
    terminal.type("\x03", then="got 02\r\n")
    terminal.program.send_signal(signal.SIGCONT)
    terminal.program.send_signal(signal.SIGWINCH)
    terminal.type("", then="got ")
    assert terminal.unread.startswith("28")


def test_stopping_the_command_by_its_pid_does_not_leave_run_stopped(sonde):
    puppet = Puppet(sonde)
    os.kill(puppet.pid, signal.SIGSTOP)
    wait_until(lambda: state_of(puppet.pid) == "T")
    os.kill(puppet.pid, signal.SIGCONT)
    puppet.run.wait()


def test_as_a_containers_first_process_it_reaps_orphans(sonde):
    orphan = "pid=$(sh -c 'true & echo $!'); while kill -0 $pid; do sleep 0.01; done; echo $PPID"
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if sonde.runner.run(*container, "true", status=None).returncode != 0:
        pytest.skip("this system allows no namespaces")
    done = sonde.runner.run(*container, sonde.path, "run", "-o", "out", "sh", "-c", orphan)
    assert done.stdout == "1\n"
    assert fact(Profile("out/cpu.pb.gz"), "processes") >= 3


@pytest.mark.parametrize("way", ["exec", "preload"])
def test_the_program_can_keep_its_own_pid(sonde, way):
    command = ["sh", "-c", 'cat /proc/$$/task/$$/children >&2; exec "$0" pid "leak 5000"']
    command.append(program("puppet"))
    if way == "exec":
        started = sonde.start("run", "--exec", "-o", "out-%p", *EXACT, *command)
    else:
        env = {"LD_PRELOAD": sonde.agent, "SONDE_OUTPUT": "out-%p", "SONDE_HEAP_RATE": "1"}
        started = sonde.runner.start(*command, env=env)
    done = started.wait()
    assert f"pid {started.pid}\n" in done.stdout
    assert len(done.stderr.split()) == 1, "the collector must not be the program's child"
    folder = sonde.folder / f"out-{started.pid}"
    wait_for_the_end(folder)
    assert Profile(folder / "heap.pb.gz").flat("leak", pid=started.pid) == 5000


def test_run_returns_while_a_daemon_is_recorded_to_its_end(sonde):
    puppet = Puppet(sonde, "leak 1000", "daemon", settings=EXACT)
    assert puppet.run.process.wait(60) == 0
    assert "still running" in puppet.run.stderr
    assert puppet.profile("heap").flat("leak") == 1000
    puppet.do("leak 20000")
    puppet.run.wait()
    wait_for_the_end(puppet.folder)
    assert puppet.profile("heap").flat("leak", pid=puppet.pid) == 21000


def test_a_program_spawned_just_before_its_parent_exits_is_recorded(sonde):
    spawn = f"import os; os.posix_spawn('{program('puppet')}', ['p', 'leak 5000'], os.environ)"
    recording = sonde.record("/usr/bin/python3", "-c", spawn + "; os._exit(0)", settings=EXACT)
    wait_for_the_end(recording.folder)
    assert recording.profile("allocs").flat("leak") == 5000


def test_a_moved_tree_works_from_a_path_with_a_space_and_a_colon(sonde):
    prefix = sonde.folder / "my tools:1"
    for folder in (sonde.path.parent, sonde.agent.parent):
        shutil.copytree(folder, prefix / folder.name, symlinks=True)
    Path("link").symlink_to(prefix / "bin/sonde")
    command = ["run", "-o", "out", *EXACT, "env", program("puppet"), "leak 5000"]
    sonde.runner.run("./link", *command, env={"TMPDIR": sonde.folder})
    assert Profile("out/heap.pb.gz").flat("leak") == 5000
