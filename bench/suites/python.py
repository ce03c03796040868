"""Python jobs: one that makes six million allocations, one of calls, and one that waits."""

import contextlib
import subprocess
import sys

from harness import Bench, Command, side_by_side
from suites._peers import cpu_row, gperftools, heaptrack

CALLS = """import difflib, inspect
text = inspect.getsource(difflib)
for at in range(0, 72000, 200):
    difflib.SequenceMatcher(None, text[at : at + 6000], text[at + 900 : at + 6900]).ratio()"""

WAITS = """import queue, threading
there, back = queue.Queue(), queue.Queue()
def answer():
    while True:
        back.put(sum(range(there.get())))
threading.Thread(target=answer, daemon=True).start()
for _ in range(10000):
    there.put(2000)
    back.get()"""


def py_spy(bench: Bench, job: Command) -> dict[str, Command]:
    """At Sonde's rate, if it can be had. It can fail once its program has ended, and a shell hides
    that."""
    with contextlib.suppress(subprocess.CalledProcessError):
        subprocess.run([bench.root / "scripts/other-python", "py-spy"], check=True)
        spy = bench.sonde.parents[1] / "python/py-spy/bin/py-spy"
        options = ["record", "--native", "-r", 100, "-f", "raw", "-o", "spy", "--"]
        script = '"$@"; test -s spy'
        words = ["sh", "-c", script, "sh", spy, *options, *job.words]
        return {"py-spy `--native`": Command(words, job.env)}
    return {}


def run(bench: Bench) -> None:
    rounds = min(bench.rounds, 2)
    job = Command([sys.executable, bench.shared("bench/json_job.py")])
    jobs = {
        "allocations": job,
        "calls": Command([sys.executable, "-c", CALLS]),
        "waits": Command([sys.executable, "-c", WAITS]),
    }
    for name, one in jobs.items():
        others = {
            "sonde": bench.profiled(one),
            "with `--history 0`": bench.profiled(one, "--history", 0),
            **py_spy(bench, one),
        }
        cpu_row(
            bench, f"CPU, {name}", side_by_side(one, others, 1 if name == "calls" else rounds), 1.03
        )

    job = Command(job.words, {"PYTHONMALLOC": "malloc"})
    others = {"sonde": bench.profiled(job), "gperftools": gperftools(job)}
    cpu_row(bench, "CPU with `PYTHONMALLOC=malloc`", side_by_side(job, others, rounds), 1.03)

    exact = {"sonde": bench.profiled(job, "--heap-rate", 1), "heaptrack": heaptrack(bench, job)}
    result = side_by_side(job, exact, 1)
    ours, theirs = result.ratio("sonde"), result.ratio("heaptrack")
    met = ours.median <= theirs.median / 2
    bench.row(
        "The same with `--heap-rate 1`",
        f"{ours:.1f}×",
        "half of heaptrack's",
        met,
        f"heaptrack {theirs:.1f}×",
    )
