"""The views of a real recording, of its trace, and of a program that is still running."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from web_support import TIMELINE_GUTTER, serve, start_shop

from support import free_port, program, run, wait_until

PROGRAMS = Path(__file__).parent / "programs"
EVERYTHING = ["--cpu-hz", 250, "--mutex-fraction", 1, "--block-rate", "1us", "--trace"]
AXIS_AND_HEAP, LANE_HEIGHT = 50, 26


@pytest.fixture(scope="module")
def recording(module_sonde):
    return module_sonde.record(program("web_shop"), settings=EVERYTHING).folder


@pytest.fixture(scope="module")
def site(module_sonde, recording):
    return serve(module_sonde, "-source_path", PROGRAMS, recording)


@pytest.fixture(scope="module")
def threads(module_sonde, recording):
    return module_sonde.json("trace", "threads", recording / "trace.sonde")["threads"]


def test_a_recording_opens_on_its_findings_which_lead_to_their_views(page, site, sonde, recording):
    report = sonde.json("report", recording)
    page.open(site)
    assert page.text(".headline") == report["headline"]
    for finding in (finding for finding in report["findings"] if finding.get("rows")):
        shown = page.rows(f"#finding-{finding['id']}")
        assert shown[0] == (finding["rows"][0]["name"], finding["rows"][0]["flat"])

    idle = next(finding for finding in report["findings"] if finding["id"] == "idle")
    page.click("#finding-idle h2 a")
    assert page.hover_box(0.5, 0)[:2] == ("all", idle["total"]), "without the waits for the lock"
    page.click("#tab-overview")
    page.click("#finding-heap td a")
    live = sonde.top("--profile", "heap", recording)["by_name"]["ring_up"]["cum"]
    assert page.values(".matches") == [live]
    assert page.selected_box()[:2] == ("ring_up", live)
    page.choose("Profile and sample type", "cpu · samples")
    total = sonde.top("-sample_index=samples", recording)["total"]
    assert page.hover_box(0.5, 0)[:2] == ("all", total)


def test_flame_boxes_give_position_inlining_library_and_labels(page, site, sonde, recording):
    page.open(site, profile="cpu", inverted=1)
    assert page.hover_box(0.1, 1)[:2] == (
        "add_up",
        sonde.top(recording)["by_name"]["add_up"]["flat"],
    )
    assert re.search(r"shop\.c:\d+ · web_shop · inlined", page.text(".tooltip"))
    assert "web_shop" in page.texts(".legend .swatch")

    page.choose("Break down by", "thread")
    clerks = sonde.top("-tagfocus=thread=clerk", "-relative_percentages", recording)["total"]
    assert page.hover_box(0.1, 1)[:2] == ("thread = clerk", clerks)


@pytest.mark.slow
def test_source_is_annotated_but_only_from_allowed_folders(page, site, sonde, recording):
    by_line = [row for row in sonde.top("-lines", recording)["rows"] if "add_up" in row["name"]]
    page.open(site, view="source", profile="cpu", function="add_up")
    costs = [row for row in page.rows() if len(row) > 1]
    assert sorted(row[1] for row in costs) == sorted(row["flat"] for row in by_line)
    assert any("The hot line." in row[0] for row in page.rows())

    for allowed in ([], ["-source_path", sonde.folder]):
        page.open(
            serve(sonde, *allowed, recording), view="source", profile="cpu", function="add_up"
        )
        assert "The hot line." not in page.text("main")
        assert len(page.rows()) == len(by_line)
        assert "path" in page.text("main .warnings")


def test_each_lock_has_its_holders_and_waiters(page, site, sonde, recording):
    lock = sonde.json("report", recording)["locks"][0]
    page.open(site)
    page.click("#finding-locks td a")
    assert page.texts(".lock h2") == ["till_lock"]
    assert page.values(".lock header") == [lock["delay_ns"]]
    assert page.rows(".holders")[0] == ("ring_up", lock["holders"][0]["flat"])
    assert page.rows(".waiters")[0] == ("ring_up", lock["waiters"][0]["flat"])
    assert "about" in page.text(".holders th.name")
    page.search("clerk")
    assert page.texts(".lock h2") == ["till_lock"], "callers are searched too"
    page.click(".holders .more a")
    assert page.hover_box(0.5, 0)[:2] == ("all", lock["holders_ns"])


def test_trace_groups_open_to_their_threads_and_those_to_a_timeline(
    page, site, sonde, recording, threads
):
    clerks = [thread for thread in threads if thread["start_function"] == "clerk"]
    page.open(site, view="trace")
    sums = [sum(thread[column] for thread in clerks) for column in ("total_ns", "exec_ns")]
    assert page.rows("[aria-label=Groups]")[0][:3] == ("clerk", *sums)

    page.click("[aria-label=Groups] td a")
    expected = [(f"clerk #{clerk['id']}", clerk["total_ns"], clerk["exec_ns"]) for clerk in clerks]
    assert sorted(row[:3] for row in page.rows()) == sorted(expected)
    assert len(page.texts(".state-bar")) == len(clerks)

    page.click("td a")
    related = sonde.json("trace", "related", recording / "trace.sonde", page.route["thread"])
    assert f"{len(related['threads'])} threads" in page.text(".tools")


def timeline_point(page, share, lane):
    area = page.on(".timeline canvas", "boundingBox")
    x = area["x"] + TIMELINE_GUTTER + share * (area["width"] - TIMELINE_GUTTER)
    return x, area["y"] + AXIS_AND_HEAP + (lane + 0.5) * LANE_HEIGHT


@pytest.mark.slow
def test_dragging_over_the_timeline_gives_that_range_as_a_flame_graph(page, site, sonde, recording):
    page.open(site, view="timeline", kind="sync")
    page.call("mouse.move", *timeline_point(page, 0.3, 0))
    page.call("mouse.down")
    page.call("mouse.move", *timeline_point(page, 0.7, 0))
    page.call("mouse.up")
    page.settle()
    span = [f"--{end}={page.route[end]}ns" for end in ("from", "to")]
    sonde("trace", "profile", "--type=sync", *span, "-o", "range.pb.gz", recording / "trace.sonde")
    total = sonde.top("range.pb.gz")["total"]
    assert total > 0
    assert page.hover_box(0.5, 0, ".range")[:2] == ("all", total)
    page.click(".range >> text=Open")
    assert page.hover_box(0.5, 0)[:2] == ("all", total)
    page.back()
    page.click("#tab-flame")
    assert page.texts(".chip") == [], "the range does not narrow the CPU profile"


@pytest.mark.slow
def test_the_timeline_shows_stacks_wakers_phases_and_the_path(
    page, site, sonde, recording, threads
):
    main = next(thread for thread in threads if thread["id"] == thread["pid"])
    with urlopen(f"{site}api/timeline?threads={main['id']}") as answer:
        content = json.load(answer)
    (phase,) = content["gc"]
    assert phase["end"] - phase["start"] == main["gc_ns"]
    waker, _, resumed = content["lanes"][0]["arrows"][0]

    page.open(site, view="timeline", thread=main["id"], slice=f"{main['id']}@{resumed - 1}")
    assert "main" in page.texts(".slice .stack .code")
    assert f"woken by clerk #{waker}" in page.text(".slice")
    page.press("ArrowRight")
    assert page.route["slice"] != f"{main['id']}@{resumed - 1}"
    page.press("[", "z")
    page.until("location.search.includes('window=')")
    assert page.route["window"].startswith(page.route["from"] + "-")

    span = {"from": phase["start"], "to": phase["end"], "window": "{start}-{end}".format(**phase)}
    page.open(site, view="timeline", thread=main["id"], **span)
    x, y = timeline_point(page, 0.5, 0)
    page.call("mouse.move", x, y - AXIS_AND_HEAP)
    assert page.text(".timeline .tooltip strong") == "Garbage collection"
    above_the_bar = x, y - 11
    plain = page.colour_at(*above_the_bar)
    page.click("text=Critical path")
    assert page.colour_at(*above_the_bar) != plain

    page.choose("Show", "critical path")
    page.click(".range >> text=Open")
    assert page.texts("[aria-label='Profile and sample type'] :checked") == ["trace · path"]
    page.click("#chip-thread")
    assert page.hover_box(0.5, 0)[0] == "all"


@pytest.mark.slow
def test_lanes_that_are_new_to_the_timeline_are_drawn(page, site, threads):
    clerk = next(thread for thread in threads if thread["start_function"] == "clerk")
    page.open(site, view="timeline", thread=clerk["id"], depth=0)
    page.click("text=Show all")
    page.paint()
    context = "document.querySelector('.timeline canvas').getContext('2d')"
    for lane in range(len(threads)):
        y = AXIS_AND_HEAP + (lane + 0.5) * LANE_HEIGHT
        pixels = f"{context}.getImageData({TIMELINE_GUTTER}, {y}, innerWidth, 1).data"
        assert page.evaluate(f"{pixels}.some(Boolean)")
    page.search("clerk")
    assert "3 of 4 threads" in page.text(".tools")


@pytest.mark.slow
def test_the_timeline_brings_the_chosen_slice_into_view(page, sonde):
    run(program("trace_synth"), "many.sonde", 4000, 100, 1)
    site = serve(sonde, "many.sonde")
    with urlopen(f"{site}api/lanes") as answer:
        last = json.load(answer)["lanes"][-1]
    moment = (last["created_ns"] + last["ended_ns"]) // 2
    page.open(site, view="timeline", window="0-1000", slice=f"{last['id']}@{moment}")
    page.until("!location.search.includes('window=0-1000&')")
    assert int(page.route["window"].split("-")[0]) > 1000
    below = "(e) => e.scrollHeight - e.scrollTop - e.clientHeight"
    assert page.on_all(".timeline .surface", below)[0] < LANE_HEIGHT


def test_instructions_stand_beside_their_source(page, site, sonde, recording):
    (routine,) = sonde.json("disasm", "add_up", recording)["rows"]
    page.open(site)
    page.click("#finding-cpu tr:has([title=add_up]) .to-source")
    assert len(page.rows(".instructions")) == len(routine["instructions"])
    costs = [row[1] for row in page.rows(".instructions") if len(row) == 3]
    assert costs == [row["flat"] for row in routine["instructions"] if row["flat"]]
    page.click(".listing tr:has-text('The hot line.') a")
    line = int(page.route["line"])
    assert len(page.texts(".instructions .chosen")) == sum(
        row["line"] == line for row in routine["instructions"]
    )


def test_a_crash_leads_to_its_stack_and_its_line(page, sonde):
    recording = sonde.record(program("web_shop"), "crash", status=None).folder
    page.open(serve(sonde, "-source_path", PROGRAMS, recording))
    points = sonde.json("history", recording)["points"]
    has_curves = any(point["cpu_ns"] or point["resident_bytes"] for point in points)
    assert page.on(".history", "isVisible") == has_curves
    page.click(".crash-remark a")
    assert "SIGSEGV" in page.text(".trouble")
    assert page.texts(".trouble .stack .code")[:2] == ["drop_tray", "main"]
    page.click(".trouble .place-link")
    assert "The fatal line." in page.text(".listing .chosen")


@pytest.mark.slow
def test_a_trace_file_opens_on_its_groups(page, sonde, recording):
    page.open(serve(sonde, recording / "trace.sonde"))
    assert page.rows("[aria-label=Groups]")[0][0] == "clerk"


@pytest.mark.slow
def test_deadlocks_come_first_live_and_in_the_recording(page, sonde):
    shop, folder = start_shop(sonde, "deadlock")
    source = f"pid:{shop.pid}"
    wait_until(lambda: "DEADLOCK" in sonde("threads", source).stdout.upper(), "the deadlock")

    def check_dump():
        first = page.text("main .card")
        assert all(word in first for word in ("eadlock", "left_fork", "right_fork", "diner"))
        assert "clerk" not in first

    page.open(serve(sonde, source), view="threads")
    check_dump()
    assert "6 threads" in page.text(".tools")
    page.search(r"shop\.c:\d+")
    assert "clerk" in page.text("main")
    page.click("#tab-locks")
    assert "left_fork" in "".join(page.texts("main .alert"))
    assert re.search(r"as of \d\d:", page.text(".tools"))
    page.click("#tab-overview")
    assert "left_fork" in "".join(page.texts(".alert"))
    assert page.texts("#finding-wall") == [], "the findings wait for no window"
    shop.stop()
    dump = json.loads((folder / "threads.json").read_text())
    main = next(thread for thread in dump["threads"] if thread["id"] == thread["pid"])
    main["labels"] = {"till": "7"}
    (folder / "threads.json").write_text(json.dumps(dump))
    page.open(serve(sonde, folder))
    page.click(".deadlock-remark a")
    check_dump()
    page.search("till=7")
    assert len(page.texts(".card:not(.trouble) .place strong")) == 1, "labels are searched too"


@pytest.mark.slow
def test_a_stall_comes_first_too(page, sonde):
    host, _ = sonde.start_recording(program("stuck"), "timed_cycle", stdin=subprocess.PIPE)
    source = f"pid:{host.pid}"
    wait_until(lambda: "stall: " in sonde("threads", source, status=None).stdout, "the stall")
    page.open(serve(sonde, source), view="threads")
    (stall,) = sonde.json("threads", source)["stalls"]
    assert page.texts("main .card:first-child .alert > *") == ["Stall", stall["summary"]]
    page.click("#tab-locks")
    assert page.texts("main .alert h2")[0] == "Stall"
    assert "no wait for a lock has ended yet" in page.text(".notice")


@pytest.mark.slow
def test_the_index_leads_to_live_views_that_capture_with_a_countdown(page, sonde):
    port = free_port()
    shop, _ = start_shop(sonde, "serve", "--http", f":{port}")
    page.call("goto", f"http://127.0.0.1:{port}/debug/pprof/")
    page.click("a[href='ui/?profile=heap']")
    so_far = sonde.top(f"http://127.0.0.1:{port}/debug/pprof/heap")["by_name"]["ring_up"]["cum"]
    page.search("ring_up")
    assert page.values(".matches") == [so_far]
    length = "[aria-label='Length of the capture']"
    assert page.on(length, "inputValue") == "0"

    total = page.route["profile"]
    page.capture("1 s")
    page.open(page.call("url").split("?")[0], profile=page.route["profile"], diff_base=total)
    assert "not comparable: the base is all since the start" in page.text(".warnings")
    page.click("#chip-diff_base")

    page.choose("Profile and sample type", "cpu")
    assert page.on(length, "inputValue") == "5"
    first = page.route["profile"]
    page.choose("Length of the capture", "1 s")
    page.on("button.primary:visible", "click")
    page.click("#tab-compare")
    page.until(f"!location.search.includes({json.dumps(quote(first))})")
    page.settle()
    assert " s to " in page.texts("[aria-label='As of'] :checked")[0]
    assert "diff_base" not in page.route, "no base is picked in silence"
    page.click(".notice .capture")
    assert page.route["diff_base"] == first
    assert "not comparable" in page.text(".warnings")

    page.open(f"http://127.0.0.1:{port}/debug/pprof/ui/", view="trace", seconds=1)
    assert page.rows("[aria-label=Groups]")[0][0] == "clerk"
    page.click("[aria-label='Longest waits'] a")
    assert {"thread", "from", "to"} <= page.route.keys()
    page.capture("1 s")
    assert not {"thread", "from", "to"} & page.route.keys(), "they were of the earlier trace"
    page.call("goto", "about:blank")
    shop.wait()


@pytest.mark.slow
def test_a_live_url_is_captured_until_the_program_ends(page, sonde):
    port = free_port()
    shop, _ = start_shop(sonde, "serve", "--http", f":{port}", "--http-token", "s3cret")
    site = serve(sonde, f"http://user:s3cret@127.0.0.1:{port}/debug/pprof/mutex")
    page.open(site)
    first = page.route["profile"]
    assert "s3cret" not in page.text("body")

    page.choose("Length of the capture", "60 s")
    page.on("text=Capture", "click")
    assert re.fullmatch(r"Capturing mutex: \d+ s left", page.text("[role=timer]"))
    page.click(".countdown button")
    assert page.route["profile"] == first
    assert page.texts("[role=alert]") == []

    shop.wait()
    page.choose("Profile and sample type", "heap · inuse_space")
    assert f"127.0.0.1:{port}" in page.text("[role=alert]")
    assert "x0a" not in page.text("[role=alert]")
    assert ["400" in problem for problem in page.take_problems()] == [True]
    page.click("[role=alert] .capture")
    assert page.route["profile"] == first
    assert page.hover_box(0.5, 0)[0] == "all"


@pytest.mark.slow
def test_a_capture_that_the_programs_end_cuts_short_says_so_and_is_shown(page, sonde):
    port = free_port()
    shop, _ = start_shop(sonde, "serve", "--http", f":{port}", "--verbose")
    page.call("goto", f"http://127.0.0.1:{port}/debug/pprof/ui/?profile=cpu&seconds=3600")
    shop.wait_for_output("opened a window")
    before = sonde.top(f"pid:{shop.pid}")["total"]
    wait_until(lambda: sonde.top(f"pid:{shop.pid}")["total"] > before, "a sample")
    page.on("#tab-flame", "click")
    page.on("input[type=search]", "fill", "ring_up")
    page.until("location.search.includes('search=')")
    shop.wait()
    page.until("location.search.includes('%40')")
    page.settle()
    lasted = re.search("ended after (.*?) of the .* that were asked for", page.text("body"))[1]
    assert page.texts("[aria-label='As of'] :checked")[0].startswith(f"{lasted} to ")
    assert sum("api/capture" in request for request in page.requests) == 1
    name, total, _ = page.hover_box(0.5, 0, "main > :not([inert], [hidden]) .flame")
    assert name == "all" and total > 0
    page.call("goto", "about:blank")
    assert all("Failed to load" in problem for problem in page.take_problems())
