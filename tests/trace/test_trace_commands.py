"""The `sonde trace` commands, on a synthetic trace and on a kept recording."""

import collections
import itertools
import json
import re
from pathlib import Path

import pytest

from support import Profile, check_trace, go_pprof, program, run
from support.trace import STATES

KEPT = Path(__file__).parent / "version1.sonde"
COMMANDS = [["threads"], ["slowest"], ["profile"], ["export"], ["related", "1"], ["path", "1"]]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Six threads from 100 up, each woken by the one before, in three groups."""
    path = tmp_path_factory.mktemp("trace") / "synthetic.sonde"
    run(program("trace_synth"), path, 3000, 6, 1)
    return path


def test_threads_have_the_promised_fields_and_order(sonde, trace):
    table = sonde.json("trace", "threads", trace)
    promised = {"id", "pid", "name", "start_function", "created_ns", "started_ns", "ended_ns"}
    promised |= {"total_ns", "gc_ns", "sweep_ns", *(f"{state}_ns" for state in STATES)}
    assert sorted(thread["id"] for thread in table["threads"]) == list(range(100, 106))
    assert all(promised <= thread.keys() for thread in table["threads"])
    text = sonde("trace", "threads", trace).stdout
    by_time = sorted(table["groups"], key=lambda group: -group["exec_ns"])
    assert re.findall(r"(\w+): 2 threads", text) == [g["start_function"] for g in by_time]


def test_a_group_opens_to_its_threads(sonde, trace):
    text = sonde("trace", "threads", "--group", "transform", trace).stdout
    assert sorted(re.findall(r"(\d+) \(worker-\d+\): created at", text)) == ["101", "104"]
    assert "transform" in sonde("trace", "threads", "--group", "nope", trace, status=1).stderr


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ([], [104, 103, 102]),
        (["--depth", 1], [104, 103]),
        (["-depth=9"], [104, 103, 102, 101, 100]),
    ],
)
def test_related_follows_wakers(sonde, trace, options, ids):
    assert sonde.json("trace", "related", *options, trace, 104) == {"threads": ids}


def test_the_range_of_a_slow_wait_selects_that_wait(sonde, trace):
    wait = sonde.json("trace", "slowest", trace)["waits"][0]
    line = sonde("trace", "slowest", trace).stdout.split("Longest waits")[1]
    options = re.search(r"--from \S+ --to \S+", line)[0].split()
    table = sonde.json("trace", "threads", *options, "--thread", wait["thread"], trace)
    assert (table["from_ns"], table["to_ns"]) == (wait["from_ns"], wait["to_ns"])
    assert [(t["total_ns"], t["exec_ns"]) for t in table["threads"]] == [(wait["duration_ns"], 0)]


def test_the_path_has_no_gaps_and_ends_where_asked(sonde, trace):
    path = sonde.json("trace", "path", "--to", "10ms", "--proto", "path.pb.gz", trace, "worker-105")
    steps = path["steps"]
    assert [step["from_ns"] for step in steps] == [0, *(step["to_ns"] for step in steps[:-1])]
    assert (steps[-1]["thread"], steps[-1]["to_ns"]) == (105, 10_000_000)
    assert len({step["thread"] for step in steps}) > 1
    assert sonde.top("path.pb.gz")["total"] == 10_000_000


@pytest.mark.parametrize(
    ("kind", "column"), [("io", "io_ns"), ("sync", "block_ns"), ("sched", "sched_wait_ns")]
)
def test_a_profile_totals_its_column(sonde, trace, kind, column):
    part = ["--from", "3ms", "--to", "21ms", "--group", "transform", "--thread", 100, trace]
    sonde("trace", "profile", "--profile", kind, "-o", "part.pb.gz", *part)
    threads = sonde.json("trace", "threads", *part)["threads"]
    assert sonde.top("part.pb.gz")["total"] == sum(thread[column] for thread in threads) > 0


def test_pprof_reads_the_cpu_profile(sonde, trace):
    sonde("trace", "profile", "-o", "cpu.pb.gz", trace)
    assert Profile("cpu.pb.gz").share("checksum") == 1
    assert re.search(r"100%.* checksum", go_pprof("-top", "cpu.pb.gz").stdout)


def exported(sonde, trace):
    return json.loads(sonde("trace", "export", trace).stdout)["traceEvents"]


def perfetto_ns(microseconds):
    """Perfetto cannot be installed, so these tests follow the source of its JSON importer."""
    return int(microseconds * 1000.0)


@pytest.mark.parametrize("kept", [False, True])
def test_exported_arrows_point_forward_in_perfetto(sonde, trace, kept):
    """A flow starts at the end of the innermost slice, and ends at the start of the next."""
    events = sorted(exported(sonde, KEPT if kept else trace), key=lambda e: perfetto_ns(e["ts"]))
    last, sources, pending, arrows = {}, {}, collections.defaultdict(list), []
    for event in events:
        if event["ph"] in "Xi":
            last[event["tid"]] = event
            arrows += [(sources.pop(flow), event) for flow in pending.pop(event["tid"], [])]
        elif event["ph"] == "s":
            sources[event["id"]] = last[event["tid"]]
        elif event["ph"] == "f":
            assert "bp" not in event
            pending[event["tid"]].append(event["id"])
    assert not sources
    assert len(arrows) > (10 if kept else 1000)
    for source, target in arrows:
        assert (source["ph"], target["ph"]) == ("i", "X")
        assert source["args"]["wakes"] == target["tid"]
        assert source["ts"] < target["ts"]
        assert kept or source["tid"] == target["tid"] - 1
    assert kept or {e["args"]["name"] for e in events if e["name"] == "process_name"} == {"server"}


def test_exported_slices_follow_each_other_without_overlap_after_rounding(sonde, trace):
    slices = collections.defaultdict(list)
    for event in exported(sonde, trace):
        if event["ph"] == "X":
            slices[event["tid"]].append((event["ts"], event["dur"]))
    assert len(slices) == 6
    for spans in slices.values():
        first = spans[0][0]  # speedscope counts from it, in floating point.
        for (start, length), (following, _) in itertools.pairwise(spans):
            assert 0 < (following - first) - (start - first + length) < 0.002
            assert perfetto_ns(start) + perfetto_ns(length) <= perfetto_ns(following)


def test_each_threads_exported_samples_have_their_own_track(sonde):
    samples = [event for event in exported(sonde, KEPT) if event["cat"] == "sample"]
    assert {event["ph"] for event in samples} == {"n"}
    tracks = {(event["tid"], event["id"], event["name"]) for event in samples}
    assert [len(set(column)) for column in zip(*tracks, strict=True)] == [len(tracks)] * 3


def test_one_threads_export_has_its_related_threads(sonde, trace):
    sonde("trace", "export", "-o", "one.json", trace, 103)
    events = json.loads(Path("one.json").read_text())["traceEvents"]
    assert {event["tid"] for event in events if event["ph"] in "Xsf"} == {101, 102, 103}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_bad_file_is_named_for_what_it_is(sonde, trace, command):
    good = trace.read_bytes()
    files = {
        "not a Sonde trace": b"<html>Bad Gateway</html>",
        "newer version": good[:8] + b"\x02" + good[9:],
        "damaged": good[:2000] + bytes([good[2000] ^ 1]) + good[2001:],
    }
    for words, contents in files.items():
        Path("bad.sonde").write_bytes(contents)
        failed = sonde("trace", command[0], "bad.sonde", *command[1:], status=1)
        assert "bad.sonde" in failed.stderr
        assert words in failed.stderr


def test_bad_usage_is_explained(sonde, trace):
    assert "no thread '7'" in sonde("trace", "path", trace, 7, status=1).stderr
    assert "name a thread" in sonde("trace", "related", trace, status=2).stderr
    assert "earlier" in sonde("trace", "threads", "--from", 2, "--to", 1, trace, status=2).stderr
    assert "lasts only" in sonde("trace", "threads", "--from", "1m", trace, status=1).stderr
    assert "sched" in sonde("trace", "profile", "--profile", "x", trace, status=2).stderr
    assert "--trace" in sonde("trace", "threads", ".", status=1).stderr
    assert "replace" in sonde("trace", "export", "-o", trace, trace, status=2).stderr
    check_trace(trace)


def test_a_cut_recording_opens_with_a_warning(sonde):
    whole = sonde.json("trace", "threads", KEPT)
    contents = KEPT.read_bytes()
    Path("cut.sonde").write_bytes(contents[: len(contents) * 2 // 3])
    done = sonde("trace", "threads", "--format", "json", "cut.sonde")
    assert "cut short" in done.stderr
    assert 0 < json.loads(done.stdout)["to_ns"] < whole["to_ns"]
    assert "produce" in {t["start_function"] for t in check_trace(Path("cut.sonde"), whole=False)}


def test_a_version_1_file_still_reads_the_same(sonde):
    expected = json.loads(KEPT.with_suffix(".json").read_text())
    threads = check_trace(KEPT)
    assert [{key: t[key] for key in expected[0]} for t in threads] == expected
    piped = sonde("trace", "threads", "--format", "json", "-", input=KEPT.read_bytes(), text=False)
    assert json.loads(piped.stdout)["threads"] == threads
