"""`sonde convert` for speedscope and the Firefox Profiler, read back by those viewers' own code."""

import contextlib
import gzip
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support import ROOT, free_port, program, run, tool, wait_until
from web.web_support import Driver, Page

MS = 1_000_000
SLACK = 50 * MS  # A sample is drawn over the period before it.


@pytest.fixture(scope="module")
def phases(module_sonde):
    return module_sonde.record(program("three_phases"))


def convert(sonde, format_, *args):
    done = sonde("convert", "--format", format_, *args)
    return json.loads(done.stdout), done.stderr


def speedscope_samples(file):
    """(thread, start, weight, names) for all but idle time."""
    for track in file["profiles"]:
        at = 0
        for stack, weight in zip(track["samples"], track["weights"], strict=True):
            if stack:
                yield (
                    track["name"],
                    at,
                    weight,
                    [file["shared"]["frames"][f]["name"] for f in stack],
                )
            at += weight


def firefox_samples(file):
    """The same, in nanoseconds if the weights are times."""
    for thread in file["threads"]:
        samples, stacks = thread["samples"], thread["stackTable"]
        scale = MS if samples["weightType"] == "tracing-ms" else 1
        for stack, at, weight in zip(
            samples["stack"], samples["time"], samples["weight"], strict=True
        ):
            names = []
            while stack is not None:
                func = thread["frameTable"]["func"][stacks["frame"][stack]]
                names.insert(0, thread["stringArray"][thread["funcTable"]["name"][func]])
                stack = stacks["prefix"][stack]
            if names:
                yield thread["name"], round(at * MS), round(weight * scale), names


READERS = {"speedscope": speedscope_samples, "firefox": firefox_samples}
each_format = pytest.mark.parametrize("format_", READERS)


def flat_of(samples):
    flat = Counter()
    for _, _, weight, names in samples:
        flat[names[-1]] += weight
    return flat


def flat_of_top(sonde, *args):
    return Counter({row["name"]: row["flat"] for row in sonde.top(*args)["rows"] if row["flat"]})


def check_phases(times, recording):
    """`times` has, for each of the three functions, when its samples began."""
    assert min(times["second"]) - max(times["first"]) > 1000 * MS - SLACK
    assert min(times["third"]) > max(times["second"]) - SLACK
    assert max(times["third"]) - min(times["first"]) < float(recording.stdout) * 1e9 + SLACK


@each_format
def test_samples_keep_their_times_and_threads(sonde, phases, format_):
    file, said = convert(sonde, format_, phases.folder)
    samples = list(READERS[format_](file))
    assert "no times" not in said
    times = {f: [s[1] for s in samples if f in s[3]] for f in ("first", "second", "third")}
    check_phases(times, phases)
    assert {'the "worker"' in s[0] for s in samples if "second" in s[3]} == {True}
    assert {'the "worker"' in s[0] for s in samples if "first" in s[3]} == {False}
    assert any(s[3][-2:] == ["first", "inlined_spin"] for s in samples)


@each_format
@pytest.mark.parametrize(
    "options",
    [[], ["-focus=second"], ["-ignore=first", "-noinlines"], ["-tagfocus=thread=worker"],
     ["-lines"], ["--from=0.1s", "--to=1.4s"], ["--profile=allocs"], ["-sample_index=samples"]],
    ids=" ".join,
)  # fmt: skip
def test_totals_are_those_of_top(sonde, phases, format_, options):
    file, said = convert(sonde, format_, phases.folder, *options)
    assert flat_of(READERS[format_](file)) == flat_of_top(sonde, phases.folder, *options)
    assert ("has no times" in said) == any("allocs" in o or "samples" in o for o in options)


@each_format
def test_nothing_stays_of_what_a_filter_removed(sonde, phases, format_):
    assert '"third"' in sonde("convert", "--format", format_, phases.folder).stdout
    assert (
        "third" not in sonde("convert", "--format", format_, "-ignore=third", phases.folder).stdout
    )
    file, _ = convert(sonde, format_, "-focus=nowhere", phases.folder)
    assert list(READERS[format_](file)) == []


def test_a_source_without_times_says_so_and_keeps_its_unit(sonde, phases):
    folder = phases.folder
    for sources, unit, weights in [
        ([folder / "cpu.pb.gz"], "nanoseconds", "tracing-ms"),
        ([folder, folder], "nanoseconds", "tracing-ms"),
        ([folder / "allocs.pb.gz"], "bytes", "bytes"),
        ([folder / "threadcreate.pb.gz"], "none", "samples"),
    ]:
        file, said = convert(sonde, "speedscope", *sources)
        assert "has no times" in said and "(no times)" in file["name"]
        assert file["profiles"][0]["unit"] == unit
        assert flat_of(speedscope_samples(file)) == flat_of_top(sonde, *sources)
        file, _ = convert(sonde, "firefox", *sources)
        assert file["threads"][0]["samples"]["weightType"] == weights
        assert flat_of(firefox_samples(file)) == flat_of_top(sonde, *sources)


def test_bad_requests_are_refused(sonde, phases):
    failed = sonde("convert", "--format=firefox", f"{phases.folder}@9h..", status=1)
    assert "the history covers 0s.." in failed.stderr and failed.stdout == ""
    Path("less").write_text("a 1\n")
    Path("more").write_text("a 2\n")
    failed = sonde("convert", "--format=speedscope", "-base=more", "less", status=1)
    assert "negative values" in failed.stderr


def test_the_ending_chooses_the_format(sonde, phases):
    sonde("convert", phases.folder, "-o", "a.firefox.json.gz")
    sonde("convert", phases.folder, "-o", "a.speedscope.json")
    assert "threads" in json.loads(gzip.decompress(Path("a.firefox.json.gz").read_bytes()))
    assert "profiles" in json.loads(Path("a.speedscope.json").read_text())


@each_format
def test_old_time_says_that_it_is_coarse(sonde, format_):
    run(program("history_synth"), "output=old history=64K", 1, 300, 300)
    file, said = convert(sonde, format_, "old/history.sonde")
    samples = list(READERS[format_](file))
    assert "has lost its exact times" in said
    assert {"no exact times" in s[0] for s in samples} == {True, False}
    assert flat_of(samples) == flat_of_top(sonde, "old/history.sonde")
    assert len(file["threads" if format_ == "firefox" else "profiles"]) == 2  # Labels or none.


def test_a_running_program_gives_its_history(sonde):
    address = f"127.0.0.1:{free_port()}"
    script = f'"$0"; echo computed; cat - {address}; true'
    running, _ = sonde.start_recording(
        "sh", "-c", script, program("three_phases"),
        settings=["--http", address], stdin=subprocess.PIPE,
    )  # fmt: skip
    running.wait_for_output("computed")
    wait_until(lambda: sonde("top", f"{address}@0s..", status=None).returncode == 0, "a history")
    for source in (f"pid:{running.pid}", address, f"http://{address}/debug/pprof/cpu@0s.."):

        def has_all(source=source):
            file, said = convert(sonde, "firefox", source)
            return "no times" not in said and any("third" in s[3] for s in firefox_samples(file))

        wait_until(has_all, f"the samples of {source}")

    def find_child():
        return [
            p["pid"] for p in sonde.json("ps")["processes"] if p["command"] == f"cat - {address}"
        ]

    [child] = wait_until(find_child, "the child")
    file, _ = convert(sonde, "firefox", f"pid:{child}")
    assert not any("third" in sample[3] for sample in firefox_samples(file))


@pytest.mark.slow
def test_speedscope_itself_finds_the_times_and_totals(sonde, phases):
    """Its page imports the file, and then exports what it has understood as events."""
    tool("chromium")
    sonde("convert", phases.folder, "-o", "a.speedscope.json")
    with contextlib.closing(Driver()) as driver:
        driver.run(["begin", [{}]])
        page = Page(driver)
        page.call("goto", (ROOT / "node_modules/speedscope/dist/release/index.html").as_uri())
        page.on("input[type=file]", "setInputFiles", str(Path("a.speedscope.json").resolve()))
        page.until("document.title.includes('three_phases')")
        page.evaluate("URL.createObjectURL = (blob) => { window.saved = blob; return '#'; }; 0")
        page.on("text=Export", "click")
        page.until("window.saved")
        exported = json.loads(page.evaluate("window.saved.text()"))
    frames = exported["shared"]["frames"]
    flat, times = Counter(), {frame["name"]: [] for frame in frames}
    for track in exported["profiles"]:
        assert track["unit"] == "nanoseconds"
        stack, last = [], 0
        for event in track["events"]:
            if stack:
                flat[stack[-1]] += event["at"] - last
            last, name = event["at"], frames[event["frame"]]["name"]
            times[name].append(last)
            stack = [*stack, name] if event["type"] == "O" else stack[:-1]
    assert +flat == flat_of_top(sonde, phases.folder)
    check_phases(times, phases)
    first = next(frame for frame in frames if frame["name"] == "first")
    assert first["file"].endswith("three_phases.c") and first["line"] > 0


@pytest.mark.slow
def test_the_firefox_profiler_itself_finds_the_times_and_totals(sonde, phases, background):
    """Its makers' command line loads a profile with the code of their page."""
    node = tool("node")
    if int(run(node, "-p", "parseInt(process.versions.node)").stdout) < 20:
        pytest.skip("the Firefox Profiler's command line needs Node.js 20 or later")
    sonde("convert", phases.folder, "-o", "a.firefox.json.gz")
    cli = [node, ROOT / "node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js"]
    env = {"PROFILER_CLI_SESSION_DIR": "sessions", "PROFILER_CLI_NO_SYMBOLICATE": "1"}
    # Its `load` would allow the daemon only half a second to start.
    background(*cli, "--daemon", Path("a.firefox.json.gz").resolve(), "--session", "s", env=env)
    wait_until(Path("sessions/s.json").exists, "the daemon")

    def ask(*args, status=0):
        done = run(*cli, *args, "--session", "s", "--json", env=env, status=status)
        return json.loads(done.stdout) if done.returncode == 0 else None

    def functions(thread):
        listed = ask("thread", "functions", "--thread", thread["threadHandle"])
        return {function["name"]: function for function in listed["functions"]}

    threads = wait_until(lambda: ask("thread", "list", status=None), "the profile")["threads"]
    found = {thread["name"]: functions(thread) for thread in threads}
    flat = Counter()
    for listed in found.values():
        flat += {name: round(function["selfSamples"] * MS) for name, function in listed.items()}
    assert flat == flat_of_top(sonde, phases.folder)
    assert found['the "worker"']["second"]["library"] == "three_phases"
    [memory] = ask("counter", "list")["counters"]
    assert memory["label"] == "Memory"
    assert memory["stats"][0]["value"] == pytest.approx(64 << 20, rel=0.1)

    main = next(thread for thread in threads if thread["name"] == "three_phases")
    file, _ = convert(sonde, "firefox", phases.folder)
    asleep = max(s[1] for s in firefox_samples(file) if "first" in s[3]) / 1e9 + 0.5
    ask("zoom", "push", f"0,{asleep:.3f}")
    early = functions(main)
    assert early["first"]["totalSamples"] == found["three_phases"]["first"]["totalSamples"]
    assert "third" not in early
