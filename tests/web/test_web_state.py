"""The address is the one state: what it says is on screen, and nothing else is."""

import json
import os
import re
import signal
from pathlib import Path
from urllib.request import urlopen

import pytest
from web_support import serve, start_shop, write_folded

from support import ROOT, free_port, program, run, tool
from support.writer import OWN_KERNEL, Line, Place, write_cpu_profile, write_profile

HEAP = [("inuse_objects", "count"), ("inuse_space", "bytes")]
WAITS = [("contentions", "count"), ("delay", "nanoseconds")]
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
PICKER = "Profile and sample type"


def answer(site, query):
    with urlopen(f"{site}api/{query}") as body:
        return json.load(body)


def boxes(site, query):
    """By name: the value, the self value, the base's value, and whether the change is noise."""
    graph = answer(site, f"flame?{query}")
    return {graph["frames"][box[1]]["name"]: tuple(box[5:]) for box in graph["boxes"]}


def write_heap(path, sizes):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_profile(
        path,
        [(stack, [1, size]) for stack, size in sizes.items()],
        types=HEAP,
        period=("space", "bytes", 1),
    )


def test_a_breakdown_only_splits(sonde):
    samples = [
        ("main;parse", [1, 10], {"thread": "io"}),
        ("main;emit", [1, 20], {"thread": "parser"}),
    ]
    write_profile("threads.pb.gz", samples)
    site = serve(sonde, "threads.pb.gz")
    for choice in ("focus=parse", "show=parse", "show_from=parse", "hide=parse|main&ignore=emit"):
        plain, split = boxes(site, choice), boxes(site, f"{choice}&by=thread")
        assert split["all"] == plain["all"]
        assert split.get("thread = io", (0,))[0] == plain["all"][0]
    inverted = boxes(site, "by=thread&inverted=1")
    assert (inverted["thread = io"][:2], inverted["parse"][:2]) == ((10, 0), (10, 10))


def test_compared_boxes_have_the_tables_figures(sonde):
    write_heap("base.pb.gz", {"main;keep": 50, "main;free": -20})
    write_heap("new.pb.gz", {"main;keep": 70, "main;free": -30})
    site = serve(sonde, "-diff_base", "base.pb.gz", "new.pb.gz")
    compared = boxes(site, "diff_base=new@base")
    assert (compared["all"], compared["free"][::2]) == ((40, 0, 30, 0), (-30, -20))

    write_cpu_profile("first.pb.gz", {"main;same": 100, "main;more": 100})
    write_cpu_profile("second.pb.gz", {"main;same": 103, "main;more": 300})
    site = serve(sonde, "-diff_base", "first.pb.gz", "second.pb.gz")
    compared = boxes(site, "diff_base=second@base")
    assert (compared["same"][3], compared["more"][3]) == (1, 0)


def test_a_profile_that_is_switched_off_says_so_also_as_a_base(sonde):
    off = sonde.record("true", settings=["--heap-rate", 0]).folder
    site = serve(sonde, "-diff_base", off, sonde.record(program("web_shop")).folder)
    graph = answer(site, "flame?profile=heap&diff_base=heap@base")
    assert graph["compared"]
    assert "The base: This profile is switched off, because heap-rate is 0." in graph["warnings"]


def test_source_has_only_means_and_says_why_it_is_doubtful_or_absent(sonde):
    binary = Path("app").resolve()
    first, second = (Place((Line("take", "app.c", line),), 0, str(binary)) for line in (1, 2))
    unnamed = Place((), 16, "/absent/lib.so")
    samples = [([first], [10, 1000]), ([second], [30, 600]), ([unnamed], [1, 1])]
    write_profile("waits.pb.gz", samples, types=WAITS)
    Path("app.c").write_text("lock(a);\nlock(b);\n")
    binary.touch()
    os.utime(binary, (2000, 2000))
    site = serve(sonde, "-symbolize=none", "-source_path", sonde.folder, "waits.pb.gz")
    (file,) = answer(site, "source?function=take&mean=1")["files"]
    assert [line["cum"] for line in file["lines"]] == [100, 20]
    assert "written after the program was built" in file["problem"]

    Path("bare.txt").write_text("goroutine profile: total 2\n2 @ 0x401001 0x402001\n")
    source = answer(serve(sonde, "bare.txt"), "source")
    assert "addresses but no names" in source["warnings"][0]
    assert ["only addresses" in file["problem"] for file in source["files"]] == [True]


def test_the_call_graph_spells_bytes_as_the_tables_do(sonde):
    write_heap("heap.pb.gz", {"main;keep": 3 * 2**20})
    drawing = answer(serve(sonde, "heap.pb.gz"), "graph")["svg"]
    assert "3MiB" in drawing and "MB" not in drawing
    assert min(float(size) for size in re.findall('font-size="(.*?)"', drawing)) >= 13


def test_the_standalone_page_says_what_it_was_made_of(sonde):
    def heading(*args):
        sonde("flame", "-o", "page.html", *args)
        text = re.search('id="profile">(.*?)</script>', Path("page.html").read_text())[1]
        return json.loads(text)["title"], json.loads(text)["notes"]

    folder = sonde.record("true").folder
    assert heading("--profile", "heap", folder)[0].endswith("heap: inuse_space")
    assert heading("--profile", "peak", folder)[0].endswith("peak: inuse_space")
    assert len(heading(folder)[1]) == 1, "its duration"
    write_cpu_profile("one.pb.gz", {"main": 3})
    assert heading("-base", folder, folder)[1] == [f"base={folder.name}"], "and not their sum"
    notes = heading("-base", "one.pb.gz", "-normalize", "-fold_runtime", "one.pb.gz")[1]
    assert notes == ["base=one.pb.gz", "normalize", "fold_runtime"]


@pytest.mark.slow
def test_every_lock_is_searched_and_its_other_holders_are_counted(page, sonde):
    samples = [(f"main;user{n}", [1, 10**9 - n], {"lock": f"lock{n}"}) for n in range(60)]
    samples += [(f"rare;holder{n}", [1, 10**6], {"lock": "last"}) for n in range(9)]
    Path("recording").mkdir()
    write_profile("recording/mutex.pb.gz", samples, types=WAITS)
    page.open(serve(sonde, "recording"), view="locks")
    assert "Showing 50 of 61" in page.text("main")
    page.search("rare")
    assert page.texts(".lock h2") == ["last"]
    assert "And 3.00 ms in 3 more" in page.text(".holders .more")


@pytest.mark.slow
def test_a_choice_that_cannot_apply_stays_on_screen_and_can_be_removed(page, sonde):
    write_cpu_profile("one.pb.gz", {"main": 300})
    page.open(serve(sonde, "one.pb.gz"), by="thread", diff_base="one@7-gone")
    assert "not held here" in page.text("[role=alert]")
    assert ["400" in problem for problem in page.take_problems()] == [True]
    page.click("#chip-diff_base")
    assert "No sample here has the label thread" in page.text(".warnings")
    page.click("#chip-by")
    assert page.route == {} and page.hover_box(0.5, 1)[:2] == ("main", 3 * 10**9)


@pytest.mark.slow
def test_a_library_keeps_its_colour_and_the_legend_follows_the_theme(page, sonde):
    def legend():
        colours = page.on_all(".legend .swatch i", "(e) => e.style.background")
        return dict(zip(page.texts(".legend .swatch"), colours, strict=True))

    places = [Place((Line(name),), 0, f"/srv/lib{name}.so") for name in "ab"]
    write_profile("two.pb.gz", [([places[0]], [9, 1]), ([places[1]], [1, 9])])
    site = serve(sonde, "two.pb.gz")
    page.open(site, sample_index="samples")
    light = legend()
    page.open(site, sample_index="cpu")
    assert legend() == light and list(legend()) == list(light)[::-1]
    page.press("t")
    assert all(colour != light[name] for name, colour in legend().items())


@pytest.mark.slow
def test_the_base_follows_to_another_profile_and_either_side_may_be_a_snapshot(page, sonde):
    sizes = {"before": 100, "after": 400, "after/snapshots/1": 200, "after/snapshots/2": 390}
    for folder, size in sizes.items():
        write_heap(f"{folder}/heap.pb.gz", {"main;keep": size})
        write_cpu_profile(f"{folder}/cpu.pb.gz", {"main;work": size})
    page.open(serve(sonde, "-diff_base", "before", "after"))
    page.choose(PICKER, "heap · inuse_space")
    assert page.values(".totals") == [300]
    assert "heap, before" in page.text("#chip-diff_base")

    page.click("#chip-diff_base")
    assert "Choose a base" in page.text(".notice")
    page.choose("Base", "1")
    page.choose("As of", "2")
    assert page.values(".totals") == [190]
    page.choose(PICKER, "cpu")
    assert page.values(".totals") == [190 * 10**7]
    page.choose("As of", "1")
    page.choose("Base", "2")
    assert "The base is the later" in page.text(".warnings")


@pytest.mark.slow
def test_views_keep_the_state_the_keys_and_the_place_in_a_table(page, sonde):
    stacks = {f"main;f{number}": 1000 - number for number in range(300)}
    page.open(serve(sonde, "-cum", "-drop_negative", write_folded("wide.folded", stacks)))
    page.click("text=Inverted")
    page.press("ArrowDown", "Enter")
    state = page.route
    assert page.selected_box() == ("f0", 1000, 1000) and "zoom" in state
    assert "not used in Flame graph" in page.text("#chip-drop_negative")
    page.press("?", "2", "Escape")
    assert page.route == state, "digits do nothing behind a dialog"
    page.press("2")
    assert page.route == state | {"view": "top"}
    assert page.rows()[0][0] == "main"

    def first_row_in_view():
        return page.evaluate("Math.round(document.querySelector('.page').scrollTop)")

    page.click("text=Show more")
    assert page.evaluate("document.activeElement.id") == "row-200"
    scrolled = first_row_in_view()
    page.evaluate("document.querySelector('#sort-flat').click()")  # The driver would scroll.
    page.settle()
    assert first_row_in_view() == 0 < scrolled
    page.back()
    assert first_row_in_view() == scrolled


@pytest.mark.slow
def test_frames_of_any_kind_can_be_told_apart_and_filtered(page, sonde):
    def place(name, binary):
        return Place((Line(name, f"/src/../{name}.c", 7),), 0, binary)

    main = place("main", "/srv/app")
    leaves = {"handle": "[python]", "compiled": "[generated]", "schedule": OWN_KERNEL}
    samples = [([main, place(*leaf)], [1, 40 - 10 * at]) for at, leaf in enumerate(leaves.items())]
    write_profile("mixed.pb.gz", [*samples, ([main, Place((), 16, "/absent/lib.so")], [1, 10])])
    site = serve(sonde, "-symbolize=none", "mixed.pb.gz")
    page.open(site)
    colours = {page.box_colour(share, 2) for share in (0.2, 0.5, 0.8)} | {page.box_colour(0.5, 1)}
    assert len(colours) == 4
    assert {"Python", "Generated", "Kernel"} <= set(page.texts(".legend .swatch"))
    for code, own in (("python", 40), ("generated", 70), ("kernel", 90)):
        page.click(f"#hide-{code}")
        assert page.hover_box(0.5, 1) == ("main", 100, own)
    page.click("#hide-generated")
    hidden = sonde.top("-symbolize=none", f"-hide={page.route['hide']}", "mixed.pb.gz")
    assert page.hover_box(0.5, 1)[2] == hidden["by_name"]["main"]["flat"] == 60
    page.open(site, fold_runtime=1)
    assert page.hover_box(0.5, 1) == ("main", 100, 20)
    page.click("text=Show kernel")
    assert page.hover_box(0.8, 2) == ("schedule", 20, 20)

    kinds = [("lines", 0.2, 40), ("addresses", 0.2, 40), ("filefunctions", 0.8, 20)]
    for granularity, share, total in [*kinds, ("wholefiles", 0.5, 30), ("", 0.95, 10)]:
        page.open(site, granularity=granularity)
        page.click_box(share, 2)
        page.click("text=Focus")
        assert page.hover_box(0.5, 0)[:2] == ("all", total)


def spelled(expression):
    """Its value, where `f` is web/lib/format.js."""
    tool("chromium")  # Without it there may be no current Node.js either.
    module = (ROOT / "web/lib/format.js").as_uri()
    script = f'import("{module}").then((f) => console.log(JSON.stringify({expression})))'
    return json.loads(run(tool("node"), "-e", script).stdout)


def test_halves_are_rounded_as_the_commands_round_them():
    sizes = [2176, 2432, 2177, 10496, 10 * 1024 + 768, 100 * 1024 + 512, 101 * 1024 + 512]
    texts = [f"{size / 1024:.{3 - len(str(size // 1024))}f} KiB" for size in sizes]
    assert spelled(f"{sizes}.map((size) => f.quantity(size, 'bytes'))") == texts
    assert spelled("[f.percent(1, 800), f.percent(-3, 800)]") == ["0.12%", "-0.38%"]


def test_short_names_keep_the_function():
    names = {
        "ns::_Iter_less_iter::operator()<std::pair<a::b, c>*, d::e>": "_Iter_less_iter::operator()",
        "std::operator<< <std::char_traits<char> >": "std::operator<<",
        "a::b::c<x::y>::operator->": "c::operator->",
        "a::sort::{lambda(x::y)#1}::operator()": "{lambda(x::y)#1}::operator()",
        "<module>": "<module>",
    }
    shorter = spelled(f"{list(names)}.map((name) => f.shorterNames(name)[2])")
    assert shorter == list(names.values())


@pytest.mark.slow
def test_a_view_that_does_not_come_can_be_cancelled(page, sonde):
    write_cpu_profile("one.pb.gz", {"main": 300})
    server = sonde.start("web", "-no_browser", "one.pb.gz")
    server.wait_for_output("Ctrl-C")
    page.open(re.search(r"http://\S+", server.stderr)[0], view="flame", unit="ms")
    assert "3000 ms" in page.text(".details")
    server.send_signal(signal.SIGSTOP)
    page.on("#tab-top", "click")
    page.on(".busy button", "click")
    assert page.text("nav [aria-current]") == "Flame graph"
    page.click(".busy button")
    assert "Cancelled" in page.text(".cover")
    server.send_signal(signal.SIGCONT)
    page.click("text=Try again")
    assert page.hover_box(0.5, 0)[1] == 3 * 10**9


def test_the_capture_that_is_in_use_outlasts_newer_ones(sonde):
    shop, _ = start_shop(sonde, "serve")
    site = serve(sonde, f"pid:{shop.pid}")

    def capture(site):
        with urlopen(f"{site}api/capture?name=heap", b"") as body:
            return json.load(body)["id"]

    base, unused = capture(site), capture(site)
    for _ in range(12):
        answer(site, f"top?profile={capture(site)}&diff_base={base}")
    held = [loaded["id"] for loaded in answer(site, "session")["loaded_profiles"]]
    assert base in held and unused not in held
    assert capture(serve(sonde, f"pid:{shop.pid}")) != base, "an old link names no other capture"


@pytest.mark.skipif(PARANOID > 2, reason="perf events are forbidden")
def test_a_live_programs_event_is_offered_also_without_a_history(sonde):
    port = free_port()
    settings = ["--event", "page-faults/11", "--history", 0, "--http", f":{port}"]
    shop, _ = start_shop(sonde, "serve", *settings)
    for site in (f"http://127.0.0.1:{port}/debug/pprof/ui/", serve(sonde, f"pid:{shop.pid}")):
        names = answer(site, "session")["live_profiles"]
        assert names[-1] == "page-faults" and len(set(names)) == len(names)
        with urlopen(f"{site}api/capture?name=page-faults", b"") as body:
            top = answer(site, f"top?profile={json.load(body)['id']}")
        assert top["total"] >= 24, "each of its receipts starts on a new page"
