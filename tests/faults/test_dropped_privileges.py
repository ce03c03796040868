"""A worker that has given up root is recorded, but cannot use the rights of root's collector."""

import os
import shutil
from pathlib import Path

import pytest

from support import Profile, free_port, program
from support.puppet import EXACT

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root has rights to give up")

LIBRARY = """
#include <stdlib.h>
static __attribute__((noinline)) void *%s(void) { void *volatile p = malloc(777); return p; }
void *entry(void) { void *volatile p = %s(); return p; }
"""


def answers(sonde, *orders, settings=()):
    done = sonde("run", "-q", "-o", "out", *settings, program("worker"), *orders)
    return done.stdout.splitlines()


def library(sonde, function, build_id):
    """In a folder that only root can enter."""
    private = sonde.folder / "private"
    private.mkdir(0o700, exist_ok=True)
    source, built = private / f"{function}.c", private / f"{function}.so"
    source.write_text(LIBRARY % (function, function))
    sonde.runner.run("cc", "-shared", "-fPIC", f"-Wl,--build-id={build_id}", source, "-o", built)
    return built


@pytest.mark.parametrize("drop", ["user", "capabilities"])
def test_settings_that_name_a_file_or_a_port_are_refused(sonde, drop):
    Path("token").write_text("root:secret")
    here, port = sonde.folder, free_port()
    refused = {
        f"output={here}/new": "output",
        f"http=unix:{here}/socket": "http",
        f"http=127.0.0.1:{port} http-token=@{here}/token": "http",
        f"push=http://127.0.0.1:{port} push-auth=@{here}/token": "push",
        "trace": "trace",
        "flight=5s": "flight",
    }
    said = answers(sonde, drop, *(f"start {settings}" for settings in refused))
    assert [line.partition(" is refused")[0] for line in said] == [
        "ok",
        *(f"EPERM: {name}" for name in refused.values()),
    ]
    assert sorted(os.listdir()) == ["out", "token"] and not Path("out/trace.sonde").exists()


def test_root_may_still_ask_and_the_worker_may_repeat_it(sonde):
    asked = f"start output={sonde.folder}/second http=127.0.0.1:{free_port()} flight=5s"
    assert answers(sonde, asked, "user", asked) == ["ok"] * 3
    assert Path("second/cpu.pb.gz").exists()


def test_harmless_calls_work(sonde):
    orders = ["user", "start", "start cpu-hz=200 wall output=none", "profile heap", "trace"]
    assert answers(sonde, *orders) == ["ok"] * len(orders)
    assert Profile("out/cpu.pb.gz").period == 5_000_000


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_library_that_only_root_can_read_keeps_its_names(sonde, build_id):
    loaded = library(sonde, "own_function", build_id)
    answers(sonde, f"load {loaded}", "user", "call entry", "profile heap", settings=EXACT)
    assert Profile("out/heap.pb.gz").flat("own_function") == 777


@pytest.mark.parametrize(
    ("build_id", "last"),
    [("0x" + "ab" * 20, "profile heap"), ("none", "profile heap"), ("none", "")],
)
def test_a_false_path_reveals_no_names(sonde, build_id, last):
    """Without a last order, the worker may be gone before the collector sees the path."""
    secret = library(sonde, "top_secret", build_id)
    loaded = shutil.copy(library(sonde, "own_function", build_id), "own.so")
    orders = [f"load ./{loaded}", "user", f"rename {secret}", "call entry"]
    assert answers(sonde, *orders, last, settings=EXACT)[:4] == ["ok"] * 4
    heap = Profile("out/heap.pb.gz")
    assert heap.flat("top_secret") == 0
    assert heap.flat("own_function") == 777 or not last
