"""The address is the one state: what it says is on screen, and nothing else is."""

import json
import re
import signal
from pathlib import Path
from urllib.request import urlopen

import pytest
from web_support import serve, start_shop, write_folded

from support import program
from support.writer import Line, Place, write_cpu_profile, write_profile

HEAP = [("inuse_objects", "count"), ("inuse_space", "bytes")]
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
    leaves = {"handle": "[python]", "compiled": "[generated]", "schedule": "[kernel.kallsyms]"}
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

    for granularity, share, total in (("lines", 0.2, 40), ("wholefiles", 0.5, 30), ("", 0.95, 10)):
        page.open(site, granularity=granularity)
        page.click_box(share, 2)
        page.click("text=Focus")
        assert page.hover_box(0.5, 0)[:2] == ("all", total)


def test_short_names_keep_the_function(page, sonde):
    page.open(serve(sonde, write_folded("one.folded", {"main": 1})))
    names = {
        "ns::_Iter_less_iter::operator()<std::pair<a::b, c>*, d::e>": "_Iter_less_iter::operator()",
        "std::operator<< <std::char_traits<char> >": "std::operator<<",
        "a::b::c<x::y>::operator->": "c::operator->",
        "a::sort::{lambda(x::y)#1}::operator()": "{lambda(x::y)#1}::operator()",
        "<module>": "<module>",
    }
    script = f"""import("./lib/format.js").then(({{ shorterNames }}) =>
        {json.dumps(list(names))}.map((name) => shorterNames(name)[2]))"""
    assert page.evaluate(script) == list(names.values())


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
