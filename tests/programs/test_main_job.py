"""Debian's own stripped programs, and a Rust one, profiled by an ordinary user."""

import re
import shutil
from pathlib import Path

from believable import FAST, assert_believable, share_matching

from support import ROOT, Recording, assert_share, free_port, go_pprof, run, tool, wait_for_port

SOURCES = Path(__file__).with_name("sources")


def test_demo_shows_its_hot_spot_and_its_leak(user_sonde):
    run("cc", "-O2", "-g", ROOT / "examples/demo/demo.c", "-o", user_sonde.folder / "demo")
    recording = user_sonde.record("./demo", 20000, settings=FAST)
    assert_believable(recording)
    assert user_sonde.top(recording.folder)["rows"][0]["name"] == "checksum"
    assert recording.profile("heap").share("remember_session") > 0.9
    assert "checksum" in recording.stderr
    assert "remember_session" in recording.stderr


def test_redis_under_its_benchmark(user_sonde):
    port = free_port()
    server, folder = user_sonde.start_recording(
        *[tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""],
        settings=[*FAST, "--drop-frames", "z(try)?(m|c|re)alloc.*"],
    )
    wait_for_port(port)
    load = ["-n", 400_000, "-r", 100_000, "-P", 16, "-d", 200, "-t", "set,get"]
    run(tool("redis-benchmark"), "-q", "-p", port, *load)
    memory = run(tool("redis-cli"), "-p", port, "info", "memory").stdout
    done = server.stop(status=0)

    recording = Recording(folder, done.returncode, done.stdout, done.stderr)
    assert_believable(recording)
    assert recording.profile("cpu").share("aeMain") > 0.8
    assert recording.profile("cpu").share("processCommand") > 0.1
    peak = recording.profile("peak")
    used = int(re.search(r"used_memory:(\d+)", memory)[1])
    assert 0.3 * used < peak.total() < 2 * used  # About 60 samples, of sizes before rounding.
    assert not any(sample.stack[0].startswith("zmalloc") for sample in peak.samples)
    assert "aeMain" in go_pprof("-top", "-nodecount=500", folder / "cpu.pb.gz").stdout
    assert "processCommand" in go_pprof("-top", "-nodecount=500", folder / "allocs.pb.gz").stdout


def test_db_bench(user_sonde):
    work = ["--db=db", "--num=200000", "--benchmarks=fillrandom,readrandom"]
    recording = user_sonde.record(tool("db_bench"), *work, settings=FAST)
    assert_believable(recording)
    cpu = recording.profile("cpu")
    assert share_matching(cpu, "rocksdb::DBImpl::WriteImpl") > 0.1
    assert share_matching(cpu, "rocksdb::DBImpl::GetImpl") > 0.1
    assert share_matching(cpu, "GenerateRfcUuid") < 0.02  # The export nearest to much else.
    assert share_matching(recording.profile("peak"), "rocksdb::Arena::AllocateNewBlock") > 0.3


def test_python(user_sonde):
    job = (
        "import json\n"
        "rows = [{'id': i, 'tags': [str(j) for j in range(8)]} for i in range(20000)]\n"
        "for _ in range(15): assert json.loads(json.dumps(rows)) == rows"
    )
    recording = user_sonde.record(
        "/usr/bin/python3", "-c", job, settings=FAST, env={"PYTHONMALLOC": "malloc"}
    )
    assert_believable(recording)
    assert recording.profile("cpu").share("_PyEval_EvalFrameDefault") > 0.7
    assert recording.profile("allocs").share("_PyEval_EvalFrameDefault") > 0.9


def test_rust(user_sonde):
    shutil.copy(SOURCES / "words.rs", ".")
    run(tool("rustc"), "-O", "-g", "words.rs", "-o", user_sonde.folder / "words")
    recording = user_sonde.record("./words", settings=FAST)
    assert_believable(recording)
    cpu = recording.profile("cpu")
    counting = float(recording.stdout)
    assert_share(cpu.share("words::count"), counting, cpu.total("samples"), slack=0.02)
    assert recording.profile("peak").share("words::invent") > 0.5
    assert not [name for name in cpu.functions if re.search(r"^_ZN|^_R|::h[0-9a-f]{16}$", name)]
