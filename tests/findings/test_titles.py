"""Processes are told apart by the titles that they write over their arguments."""

import signal
from pathlib import Path
from subprocess import PIPE

import pytest

from support import Profile, free_port, run, tool, wait_until

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql"))

# Two forks spin under titles whose ends keep changing, until their input ends.
TITLED = r"""
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    size_t room = strlen(argv[0]) + 1 + strlen(argv[1]);
    const char *roles[] = {"reader(4711) token=hunter2", "writer"};
    for (int i = 0; i < 2; i++) {
        if (fork() != 0)
            continue;
        for (unsigned turn = 0; poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0; turn++) {
            char title[128] = {0};
            snprintf(title, sizeof title, "pool: %s %u", roles[i], turn);
            memcpy(argv[0], title, room);
            for (volatile int spin = 0; spin < 1000000; spin++) {}
        }
        return 0;
    }
    puts("started");
    fflush(stdout);
    while (wait(NULL) > 0) {}
}
"""


def test_a_title_is_what_its_readings_share(sonde):
    Path("pool.c").write_text(TITLED)
    run(tool("cc"), "-o", "pool", "pool.c")
    port = free_port()
    pool, folder = sonde.start_recording(
        "./pool", "x" * 80, settings=["--http", f":{port}"], stdin=PIPE
    )
    pool.wait_for_output("started")
    expected = {"pool: reader token=***", "pool: writer"}

    def shown():
        report = sonde.json("report", f"127.0.0.1:{port}")
        return {r["name"] for f in report["findings"] if f["id"] == "titles" for r in f["rows"]}

    wait_until(lambda: shown() >= expected)
    pool.send("stop")
    assert "By process" in pool.wait().stderr
    cpu = Profile(folder / "cpu.pb.gz")
    assert {sample.labels["process"] for sample in cpu.samples} == {"pool"}
    for title in expected:
        assert len({s.labels["pid"] for s in cpu.samples if s.labels.get("title") == title}) == 1


def test_arguments_and_execs_are_no_titles(sonde):
    spin = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done"
    recording = sonde.record("sh", "-c", f"{spin}; (exec sh -c '{spin}'); exec env sh -c '{spin}'")
    samples = recording.profile().samples
    assert samples
    assert not any("title" in sample.labels for sample in samples)


@pytest.mark.slow
def test_postgresqls_backends_are_told_apart(user_sonde):
    address = ["-h", "127.0.0.1", "-p", free_port()]
    as_user = user_sonde.runner.run
    as_user(POSTGRES / "initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "app", "data")
    options = ["-D", "data", "-k", "", "-F", *address]
    server, folder = user_sonde.start_recording(POSTGRES / "postgres", *options)
    server.wait_for_output("ready to accept connections")
    pids = {}
    for database in ["postgres", "template1"]:
        query = "select pg_backend_pid(), count(*) from generate_series(1, 2000000)"
        answer = as_user(POSTGRES / "psql", *address, "-U", "app", "-Atc", query, database)
        pids[database] = int(answer.stdout.partition("|")[0])
    screen = server.stop(signal.SIGINT, status=0).stderr
    cpu = Profile(folder / "cpu.pb.gz")
    for database, pid in pids.items():
        (title,) = {sample.labels["title"] for sample in cpu.samples if sample.labels["pid"] == pid}
        assert title.startswith(f"postgres: app {database} 127.0.0.1")
        assert title in screen.partition("By process")[2]
    assert set(cpu.by_label("process")) == {"postgres"}
