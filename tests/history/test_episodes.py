"""`sonde history`, and episodes in the report. episodes_test.c holds the finer decisions."""

import json
import os
import re
import shutil
import socket
import subprocess
import time

import pytest

from support import Profile, free_port, program, tool, wait_for_port, wait_until
from support.clocks import assert_sampled, own_clocks
from support.shop import ask

SECOND = 10**9
CURVES = {"cpu_ns", "heap_bytes", "resident_bytes", "allocated_bytes", "lock_ns", "threads"}
ODD_NAME = "it's a run@home"


@pytest.fixture(scope="module")
def spike(module_sonde):
    done = module_sonde("run", "-o", ODD_NAME, "--", program("incident"), "spike")
    return own_clocks(done.stdout), module_sonde.json("history", ODD_NAME), done.stderr


def episode_of(history, metric, *functions):
    found = [e for e in history["episodes"] if e["metric"] == metric and e["function"] in functions]
    assert found, history["episodes"]
    # A long pause of the machine splits one in two.
    return {"from_ns": min(e["from_ns"] for e in found), "to_ns": max(e["to_ns"] for e in found)}


def span(episode):
    return f"@{episode['from_ns'] / SECOND}s..{episode['to_ns'] / SECOND}s"


def profile_of(sonde, source, name):
    sonde("convert", "--profile", name, "-o", "range.pb.gz", source)
    return Profile(sonde.folder / "range.pb.gz")


def paste(sonde, command):
    path = f"{sonde.path.parent}:{os.environ['PATH']}"
    return sonde.runner.run("sh", "-c", command, env={"PATH": path}).stdout


def findings(report):
    return {finding["id"]: finding["text"] for finding in report["findings"]}


def test_the_bad_second_is_listed_where_the_program_says_it_was(spike):
    clocks, history, _ = spike
    began, ended = (clocks[name] - history["start_unix_ns"] for name in ("began", "ended"))
    episode = episode_of(history, "cpu_ns", "rebuild_index")
    assert began - 1.1 * SECOND < episode["from_ns"] < episode["to_ns"] < ended + 1.1 * SECOND
    assert history["step_ns"] == SECOND
    assert all(set(point) >= CURVES for point in history["points"])


def test_its_profiles_agree_with_the_programs_clocks(module_sonde, spike):
    clocks, history, _ = spike

    def profile(name, *which):
        return profile_of(module_sonde, ODD_NAME + span(episode_of(history, *which)), name)

    cpu = profile("cpu", "cpu_ns", "rebuild_index")
    assert_sampled(cpu.cum("rebuild_index"), clocks["burned"], cpu.period)
    heap = profile("heap", "heap_bytes", "load_table")
    assert heap.cum("load_table", "inuse_space") == pytest.approx(clocks["allocated"], rel=0.001)
    delay = profile("mutex", "lock_ns", "bad_second").cum("bad_second", "delay")
    # The program's own span also holds whatever time it was kept from running around the wait.
    assert 0.9 * clocks["burned"] <= delay <= 1.01 * clocks["waited"]


@pytest.mark.parametrize(
    "name, metric, function",
    [
        ("cpu", "cpu_ns", "rebuild_index"),
        ("allocs", "heap_bytes", "load_table"),
        ("mutex", "lock_ns", "bad_second"),
    ],
)
def test_nothing_of_it_shows_before(module_sonde, spike, name, metric, function):
    start = episode_of(spike[1], metric, function)["from_ns"] // SECOND
    assert function not in profile_of(module_sonde, f"{ODD_NAME}@..{start}s", name).functions


def test_each_command_works_when_pasted(module_sonde, spike):
    text = module_sonde("history", ODD_NAME).stdout
    commands = re.findall(r"^    (sonde .*)", text, re.M)
    assert commands == [episode["command"] for episode in spike[1]["episodes"]]
    for episode in spike[1]["episodes"]:
        assert episode["function"] in paste(module_sonde, episode["command"])


def test_the_curves_fit_a_pipe_and_have_both_axes(module_sonde, spike):
    text = module_sonde("history", ODD_NAME, env={"TZ": "UTC"}).stdout
    for title in ("CPU", "Heap", "Resident", "Allocating", "Lock delay", "Threads"):
        assert re.search(rf"^{title} +[_▁-█]{{74}} max ", text, re.M), text
    start = time.strftime("%H:%M:%S", time.gmtime(spike[1]["start_unix_ns"] // SECOND))
    assert "|0s " in text and f"|{start} " in text
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 100


def test_the_summary_and_the_report_name_the_worst(module_sonde, spike):
    _, history, summary = spike
    command = history["episodes"][0]["command"]
    assert f"`{command}`" in summary
    assert f"`{command}`" in findings(module_sonde.json("report", ODD_NAME))["episode"]


def test_without_its_history_a_folder_reads_as_before(module_sonde, spike):
    folder = module_sonde.folder
    shutil.copytree(folder / ODD_NAME, folder / "old", ignore=lambda *_: ["history.sonde"])
    done = module_sonde("report", "--format", "json", "old")
    assert "episode" not in findings(json.loads(done.stdout)) and done.stderr == ""
    assert "has no history" in module_sonde("history", "old", status=1).stderr


@pytest.mark.parametrize("words", [[ODD_NAME + "@0s..2s"], ["--from=0s", "--to=2s", ODD_NAME]])
def test_a_report_of_a_range_is_of_that_range(module_sonde, spike, words):
    report = module_sonde.json("report", *words)
    assert "0s..2s (" in report["headline"] and "exit" not in report["headline"]
    text = json.dumps(report["findings"])
    assert not re.search("rebuild_index|load_table|actually used|resident|at the end", text)
    assert "Range: 0s..2s" in paste(module_sonde, report["next"][0]["command"])


def test_a_history_alone_gives_a_report(module_sonde, spike):
    (module_sonde.folder / "young").mkdir()
    shutil.copy(module_sonde.folder / ODD_NAME / "history.sonde", module_sonde.folder / "young")
    for source in ("young", "young/history.sonde"):
        done = module_sonde("report", "--format", "json", source)
        assert {"episode", "cpu", "heap", "locks"} <= set(findings(json.loads(done.stdout)))
        assert done.stderr == ""


@pytest.mark.parametrize(
    "command",
    [
        ["top"],
        ["tree"],
        ["traces"],
        ["peek", "."],
        ["list", "rebuild_index|steady_work"],
        ["disasm", "rebuild_index|steady_work"],
        ["graph", "--format", "dot"],
        ["flame", "--format", "svg"],
        ["-top"],
        ["-raw"],
    ],
    ids=lambda command: command[0],
)
def test_every_reading_command_takes_a_range(module_sonde, spike, command):
    episode = episode_of(spike[1], "cpu_ns", "rebuild_index")
    assert "rebuild_index" in module_sonde(*command, ODD_NAME + span(episode)).stdout
    before = module_sonde(*command, f"--to={episode['from_ns'] // SECOND}s", ODD_NAME).stdout
    assert "steady_work" in before
    assert not re.search(r"(?<![|=])\brebuild_index(?!\|)", before)


def test_the_gate_compares_unequal_ranges_for_equal_time(module_sonde, spike):
    episode = episode_of(spike[1], "heap_bytes", "load_table")
    start, end = episode["from_ns"] // SECOND, episode["to_ns"] // SECOND
    length = end - start
    short, long = f"{ODD_NAME}@{start}s..{end}s", f"{ODD_NAME}@{start - 2}s..{end + 1}s"
    gate = ["diff", "--profile", "allocs", "--fail-above", "10%"]
    # The same bytes in a shorter time are a higher rate.
    said = module_sonde(*gate, long, short, status=3).stderr
    assert re.search(rf"base range lasts {length + 3}\.0+ s and the new one {length}\.0+ s", said)
    assert "lasts" not in module_sonde(*gate, short, short).stderr
    changes = module_sonde("report", "--base", f"{ODD_NAME}@..2s", short).stdout
    assert "Live heap" in changes and "load_table" in changes


def test_what_takes_no_range_says_so(module_sonde, spike):
    assert "no thread dumps" in module_sonde("threads", ODD_NAME + "@1s..2s", status=2).stderr
    assert "--from" in module_sonde("trace", "threads", ODD_NAME + "@1s..2s", status=2).stderr


@pytest.mark.parametrize(
    "command", [["history"], ["report"], ["top"], ["convert", "--format=folded"]]
)
def test_the_history_is_never_replaced_by_an_output(module_sonde, spike, command):
    output = f"{ODD_NAME}/history.sonde"
    said = module_sonde(*command, "-o", output, ODD_NAME + "@1s..2s", status=2).stderr
    assert "is also an input" in said


def test_what_is_switched_off_is_not_drawn_as_zero(sonde):
    folder = sonde.record("true", settings=["--cpu-hz=0", "--heap-rate=0"]).folder
    text = sonde("history", folder).stdout
    assert re.search(r"^CPU +off \(cpu-hz is 0\)\nHeap +off \(heap-rate is 0\)", text, re.M), text
    assert {"cpu_ns", "heap_bytes"} <= set(sonde.json("history", folder)["unmeasured"])


def test_a_leak_is_told_while_it_runs_by_pid_and_by_url(sonde):
    port = free_port()
    address = f"127.0.0.1:{port}"
    sonde.start_recording(
        "sh",
        "-c",
        'echo $$ >pid; exec "$0" leak',
        program("incident"),
        settings=["--http", address],
        stdin=subprocess.PIPE,
    )
    wait_for_port(port)

    def served():
        history = json.loads(ask(port, "/debug/pprof/history.sonde?format=json").text)
        return (
            history["heap_trend"]["trend"] == "growing" and len(history["points"]) > 6 and history
        )

    history = wait_until(served)
    assert history["heap_trend"]["function"] == "remember"
    assert history["heap_trend"]["bytes_per_second"] == pytest.approx(8 << 20, rel=0.75)
    assert ask(port, "/debug/pprof/history.sonde?format=xml").status == 400
    for source in ("pid:" + (sonde.folder / "pid").read_text().strip(), f"http://{address}"):
        points = sonde.json("history", f"{source}@1s..3s")["points"]
        assert [point["at_ns"] for point in points] == [SECOND, 2 * SECOND]
        report = sonde.json("report", f"{source}@1s..3s")
        assert "1s..3s (" in report["headline"]
        assert "Range: 1s..3s" in paste(sonde, report["next"][0]["command"])
        wait_until(
            lambda source=source: (
                "of it in remember" in findings(sonde.json("report", source)).get("heap-growth", "")
            )
        )


SLOW_SCRIPT = "local x = 0 for i = 1, 5e7 do x = x + i % 7 end return x"


@pytest.mark.slow
def test_a_slow_script_and_a_sleep_in_a_loaded_redis(sonde):
    port = free_port()
    server, folder = sonde.start_recording(
        *(tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""),
        *("--enable-debug-command", "yes", "--busy-reply-threshold", 600_000),
    )
    wait_for_port(port)
    cli = [tool("redis-cli"), "-p", port]
    sonde.runner.run(*cli, "debug", "populate", 200_000)

    # Each request is long and many are queued, so the server never waits for this client.
    def load(seconds):
        with (
            socket.create_connection(("127.0.0.1", port)) as client,
            client.makefile("rb") as reply,
        ):
            client.sendall(b"keys none*\r\n" * 4)
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                reply.readline()
                client.sendall(b"keys none*\r\n")

    load(5)
    start = time.monotonic()
    sonde.runner.run(*cli, "eval", SLOW_SCRIPT, 0)
    load(5 + time.monotonic() - start)
    sonde.runner.run(*cli, "debug", "sleep", 2)
    load(5)
    sonde.runner.run(*cli, "shutdown")
    server.wait()

    episodes = sonde.json("history", folder)["episodes"]
    script = [e for e in episodes if re.search("lua|eval", e["function"] + e["caller"], re.I)]
    sleep = [e for e in episodes if e["function"] == "debugCommand" and e["kind"] == "stall"]
    assert script and sleep, episodes
    whole = Profile(folder / "cpu.pb.gz").cum("lua_pcall")
    assert profile_of(sonde, f"{folder}{span(script[0])}", "cpu").cum("lua_pcall") == whole > 0
    slept = profile_of(sonde, f"{folder}{span(sleep[0])}", "block").cum("debugCommand", "delay")
    assert slept >= 0.99 * 2 * SECOND


@pytest.mark.slow
def test_a_compaction_in_db_bench(sonde):
    bench = [tool("db_bench"), "--db=db", "--num=300000", "--disable_auto_compactions=1"]
    # A small compaction then takes about a second, and reading is alike before it and after.
    bench.append("--compression_type=zlib")
    fill = ["--write_buffer_size=8000000", "--disable_wal=1"]
    sonde.runner.run(*bench, "--benchmarks=fillrandom,flush", *fill)
    steps = "--benchmarks=readrandom,compact,readrandom,readrandom"
    folder = sonde.record(*bench, "--use_existing_db=1", "--duration=4", steps).folder

    episodes = sonde.json("history", folder)["episodes"]
    found = [
        e for e in episodes if e["metric"] == "cpu_ns" and "Compact" in e["function"] + e["caller"]
    ]
    assert found, episodes
    job = "rocksdb::CompactionJob::Run"
    whole = Profile(folder / "cpu.pb.gz").cum(job)
    assert profile_of(sonde, f"{folder}{span(found[0])}", "cpu").cum(job) >= 0.9 * whole > 0
    assert profile_of(sonde, f"{folder}@..{found[0]['from_ns'] // SECOND}s", "cpu").cum(job) == 0
