"""Real programs under Sonde, brought to a point at which they hold some memory. Each function
returns the program's pid, and the parts of the table in which its data should be."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from real_programs import postgres_folder

from support import free_port, tool, wait_for_port, wait_until

PYTHON = """import sys
rows = [{"id": i, "tags": [str(j) for j in range(8)]} for i in range(40000)]
print("ready", flush=True); sys.stdin.read()"""
NODE = """const rows = Array.from({length: 4e5}, (_, i) => ({i, name: "row" + i}));
console.log("ready"); process.stdin.resume().on("end", () => rows.length);"""
JAVA = """public class Rows { public static void main(String[] words) throws Exception {
    byte[][] rows = new byte[50000][1000];
    System.out.println("ready"); System.in.read(); System.out.println(rows.length); } }"""


def kernel_figure(pid: int, field: str) -> int:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{field}: +(\d+) kB", text, re.M)[1]) * 1024


def _states(pid: int) -> set[str]:
    states = set()
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            states.add((task / "stat").read_text().rpartition(") ")[2][0])
    return states


def _stop_tree(pid: int) -> list[int]:
    """Stops a process and its descendants, and returns those that live."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: _states(pid) <= {"T", "Z", "X"}, f"{pid} to stop")
    if "T" not in _states(pid):
        return []
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in _stop_tree(int(child)))]


@contextlib.contextmanager
def stopped_tree(pid: int):
    """PostgreSQL's children leave its process group, and must run to notice their parent's end."""
    tree = _stop_tree(pid)
    try:
        yield tree
    finally:
        for each in tree:
            os.kill(each, signal.SIGCONT)


def _start(sonde, name, *arguments, ready=None):
    """A shell says its pid, and becomes the program."""
    run, _ = sonde.start_recording(
        "sh", "-c", 'echo $$.; exec "$@"', "sh", name, *arguments, stdin=subprocess.PIPE
    )
    run.wait_for_output(".\n")
    if ready is not None:
        run.wait_for_output(ready)
    return int(wait_until(lambda: re.match(r"(\d+)\.\n", run.stdout))[1])


def load_redis(sonde):
    port = free_port()
    pid = _start(sonde, tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    wait_for_port(port)
    load = ["-t", "set", "-n", 40_000, "-r", 10**8, "-d", 300, "-P", 100]
    sonde.runner.run(tool("redis-benchmark"), "-q", "-p", port, *load)
    return pid, ["heap"]


def load_db_bench(sonde):
    work = ["--benchmarks=fillrandom,readrandom", "--num=20000", "--value_size=1000"]
    pid = _start(sonde, tool("db_bench"), "--db=db", *work, "--reads=100000000", ready="ops/sec")
    return pid, ["heap"]


def load_postgresql(sonde):
    folder, address = postgres_folder(), ["-h", "127.0.0.1", "-p", free_port()]
    sonde.runner.run(folder / "initdb", "--no-sync", "--no-locale", "-A", "trust", "data")
    options = ["-D", "data", "-k", "", "-F", "-c", "autovacuum=off", *address]
    pid = _start(sonde, folder / "postgres", *options, ready="ready to accept connections")
    client = sonde.runner.start(folder / "psql", *address, "postgres", stdin=subprocess.PIPE)
    client.send("create table rows as select generate_series(1, 200000);")
    client.wait_for_output("SELECT 200000")
    return pid, ["shared"]


def load_python(sonde):
    return _start(sonde, "python3", "-c", PYTHON, ready="ready"), ["heap", "mmap"]


def load_node(sonde):
    return _start(sonde, tool("node"), "-e", NODE, ready="ready"), ["mmap"]


def load_jvm(sonde):
    (sonde.folder / "Rows.java").write_text(JAVA)
    return _start(sonde, tool("java"), "-Xmx256m", "Rows.java", ready="ready"), ["mmap"]


LOADED = {
    "redis": load_redis,
    "db_bench": load_db_bench,
    "postgresql": load_postgresql,
    "python": load_python,
    "node": load_node,
    "jvm": load_jvm,
}
