"""What a program tells the trace itself: regions, log messages, GC phases and fibers."""

import json

import pytest

from support import check_trace, program
from support.trace import started_in

MS = 1_000_000


@pytest.fixture(scope="module")
def trace(module_sonde):
    module_sonde.runner.run(program("trace_marks"), "own.sonde")
    return module_sonde.folder / "own.sonde"


def test_fibers_have_rows_of_their_own(sonde, trace):
    threads = check_trace(trace)
    reader, writer = started_in(threads, "read_item"), started_in(threads, "write_item")
    assert [(t["name"], t["fiber"]) for t in (reader, writer)] == [("reader", 1), ("writer", 1)]
    assert writer["exec_ns"] >= 40 * MS
    assert writer["sleep_ns"] >= 20 * MS
    assert reader["exec_ns"] >= 10 * MS
    assert reader["block_ns"] >= 40 * MS
    assert reader["sched_wait_ns"] >= 20 * MS  # Woken, while the writer kept the thread.
    related = sonde.json("trace", "related", trace, "reader")["threads"]
    assert related == [reader["id"], writer["id"]]
    path = sonde.json("trace", "path", trace, "reader")
    assert any(c["thread"] == writer["id"] and "write_item" in c["stack"] for c in path["causes"])


def test_regions_are_ranked(sonde, trace):
    regions = sonde.json("trace", "slowest", trace)["regions"]
    assert [region["name"] for region in regions] == ["request", "await item"]
    assert regions[1]["thread"] == started_in(check_trace(trace), "read_item")["id"]
    assert regions[1]["duration_ns"] >= 60 * MS


def test_phases_and_messages_reach_the_table_and_the_export(sonde, trace):
    main = started_in(check_trace(trace), "main")
    assert main["gc_ns"] - 10 * MS >= main["sweep_ns"] >= 5 * MS
    events = json.loads(sonde("trace", "export", trace).stdout)["traceEvents"]
    assert [e["name"] for e in events if e["cat"] == "log"] == ['grüß "dich"\x1b']
    assert [e["ph"] for e in events if e["cat"] == "gc"] == ["b", "e"]
    assert 64 << 20 <= max(e["args"]["bytes"] for e in events if e["ph"] == "C") < 72 << 20


def test_the_boehm_example_shows_every_collection(sonde):
    recording = sonde.record(program("trace_boehm"), settings=["--trace", "--quiet"])
    threads = check_trace(recording.folder)
    events = json.loads(sonde("trace", "export", recording.folder).stdout)["traceEvents"]
    collections = int(recording.stdout.split()[0])
    assert sum(e["cat"] == "gc" and e["ph"] == "b" for e in events) == collections > 0
    workers = [t for t in threads if t["start_function"] == "make_garbage"]
    assert len(workers) == 2
    assert 0 < sum(t["sweep_ns"] for t in workers) < started_in(threads, "main")["gc_ns"]
