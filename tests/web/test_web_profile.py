"""The views of one profile show the command line's numbers."""

import json
import os
from urllib.request import urlopen

import pytest
from web_support import serve, write_folded

STACKS = {
    "main;serve;parse;lex": 400,
    "main;serve;parse": 100,
    "main;serve;reply;copy": 250,
    "main;load;parse;parse;lex": 150,
    "main;load;copy": 100,
}
MARKUP = '<img src=x onerror=alert(1)>"&amp</script><b>ü'


@pytest.fixture(scope="module")
def profile(module_sonde):
    return write_folded(module_sonde.folder / "shop.folded", STACKS)


@pytest.fixture(scope="module")
def site(module_sonde, profile):
    return serve(module_sonde, profile)


def top_rows(sonde, *args):
    return [(row["name"], row["flat"], row["cum"]) for row in sonde.top(*args)["rows"]]


def test_a_profile_opens_on_its_flame_graph_and_zooms_through_the_address(page, site):
    page.open(site)
    assert page.text("nav [aria-current]") == "Flame graph"
    assert page.hover_box(0.5, 0) == ("all", 1000, 0)
    assert page.hover_box(0.25, 3) == ("parse", 500, 100)
    assert page.hover_box(0.8, 2) == ("load", 250, 0)
    assert all(request.startswith(site) for request in page.requests)

    page.click_box(0.8, 2)
    assert page.hover_box(0.1, 3) == ("parse", 150, 0)
    zoomed = page.route
    page.back()
    assert page.hover_box(0.1, 3) == ("parse", 500, 100)
    page.open(site, **zoomed)
    assert page.hover_box(0.9, 3) == ("copy", 100, 100)


def test_the_flame_graph_works_from_the_keyboard(page, site, sonde, profile):
    rows = sonde.top(profile)["by_name"]
    page.open(site)
    page.press("ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert page.selected_box() == ("load", 250, 0)
    assert "zoom" in page.route
    page.press("Escape")
    assert "zoom" not in page.route

    page.press("/", *"parse", "Enter")
    assert page.values(".matches") == [rows["parse"]["cum"]]
    assert "65.00%" in page.text(".matches")
    page.press("i", "ArrowDown")
    assert page.selected_box() == ("lex", rows["lex"]["flat"], rows["lex"]["flat"])
    page.press("n", "c")
    assert page.route["view"] == "calls"
    assert page.route["function"] == "parse"
    assert page.text(".function-heading strong") == "parse"
    page.press("2")
    assert page.text("nav [aria-current]") == "Top"


def test_search_takes_patterns_and_unfinished_ones(page, site):
    page.open(site)
    page.search("^(lex|copy)$")
    assert page.values(".matches") == [900]
    page.search("(lex")
    assert page.text(".matches") == "No match"


def test_top_sorts_searches_and_filters_as_the_command_does(page, site, sonde, profile):
    page.open(site, view="top")
    assert page.rows()[:3] == top_rows(sonde, profile)[:3]
    page.click("#sort-cum")
    assert page.rows() == top_rows(sonde, "-cum", profile)
    page.click("#sort-cum")
    assert page.rows() == top_rows(sonde, "-cum", profile)[::-1]

    page.press("f")
    page.on("input[name=focus]", "fill", "load")
    page.press("Enter")
    assert sorted(page.rows()) == sorted(top_rows(sonde, "-focus=load", profile))
    page.click(".chip")
    page.search("se")
    assert {row[0] for row in page.rows()} == {"parse", "serve"}


def test_options_of_the_command_become_the_first_address(page, sonde, profile):
    page.open(serve(sonde, "-ignore=reply", "-relative_percentages", profile))
    assert page.route == {"ignore": "reply", "relative_percentages": "1"}
    assert "750 (100.00%)" in page.text(".details")


def test_callers_and_callees_count_recursion_once(page, site, sonde, profile):
    row = sonde.top(profile)["by_name"]["parse"]
    page.open(site, view="calls", function="parse")
    assert page.values(".function-heading") == [row["flat"], row["cum"]]
    assert page.rows(".callers") == [("serve", 500), ("load", 150)]
    assert page.rows(".callees") == [("lex", 550)]
    assert page.hover_box(0.5, 1, ".callees")[:2] == ("parse", row["cum"])
    assert page.hover_box(0.5, 1, ".callers") == ("parse", row["cum"], row["flat"])
    assert page.hover_box(0.5, 2, ".callers") == ("serve", 500, 0)


@pytest.mark.slow
def test_the_call_graph_links_to_each_function(page, site):
    page.open(site, view="graph")
    names = {name for stack in STACKS for name in stack.split(";")}
    assert set(page.texts(".drawing a > title")) == names
    page.click(".drawing a[href*='function=reply']")
    assert page.rows(".callees") == [("copy", 250)]
    page.open(site, view="graph", function="load", nodecount=2, search="lo.d")
    assert page.texts(".drawing .chosen.match > title") == ["load"]


def test_without_graphviz_the_graph_says_how_to_install_it(page, sonde, profile):
    page.open(serve(sonde, profile, env={"PATH": os.getcwd()}), view="graph")
    assert "install graphviz" in page.text(".notice")


def test_compare_shows_the_changes_that_diff_does(page, sonde, profile):
    changes = {"main;serve;parse;lex": 1400, "main;serve;reply;copy": 10, "main;load;copy": 101}
    latest = write_folded("new.folded", STACKS | changes)
    page.open(serve(sonde, "-diff_base", profile, latest))
    assert page.text("nav [aria-current]") == "Compare"
    differences = sonde.top("-diff_base", profile, latest)["by_name"]
    assert [row[:4] for row in page.rows()[:2]] == [
        ("lex", 1000, 550, 1550),
        ("copy", -239, 350, 111),
    ]
    assert all(differences[row[0]]["cum"] == row[4] for row in page.rows())
    assert page.values(".totals") == [761]

    assert page.hover_box(0.6, 4) == ("lex", 400, 1400, 1000)
    assert page.hover_box(0.8, 4) == ("copy", 250, 10, -240)
    grew, shrank = (page.box_colour(share, 4) for share in (0.6, 0.8))
    assert grew[0] > grew[1] and shrank[1] > shrank[0], "red and green"
    assert shrank[2] - grew[2] > 50, "and apart in blue, for those who confuse red with green"


def test_empty_and_failed_states_say_what_happened(page, site):
    page.open(site, focus="nothing_has_this_name")
    assert "No samples" in page.text(".notice")
    assert "focus" in page.text(".warnings").lower()
    page.open(site, view="compare")
    assert "-diff_base" in page.text(".notice")
    page.open(site, view="calls", function="absent")
    assert "absent has no samples" in page.text(".notice")

    page.open(site, focus="(unclosed")
    assert "(unclosed" in page.text("[role=alert]")
    assert ["400" in problem for problem in page.take_problems()] == [True]
    page.click(".chip")
    assert page.hover_box(0.5, 0) == ("all", 1000, 0)


def test_names_stay_text_in_every_view(page, sonde):
    site = serve(sonde, write_folded("markup.folded", {f"main;{MARKUP}": 5}))
    page.open(site)
    assert page.hover_box(0.5, 2) == (MARKUP, 5, 5)
    for view in ("top", "calls", "graph", "source"):
        page.click(f"#tab-{view}")
        assert MARKUP in page.texts("main")[0]
        assert page.texts("main :is(img, b, script)") == []


@pytest.mark.slow
def test_both_themes_fit_a_small_laptop(page, site):
    page.call("setViewportSize", {"width": 1024, "height": 640})
    page.call("emulateMedia", {"colorScheme": "dark"})
    page.open(site)
    dark = page.box_colour(0.9, 1)
    page.press("t")
    light = page.box_colour(0.9, 1)
    assert sum(dark[:3]) < 400 < sum(light[:3])
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth") == 1024


def test_only_visible_boxes_are_sent_but_all_are_searched(page, sonde):
    stacks = {f"main;tail;rare{i}": 1 for i in range(500)} | {"main;hot": 9500}
    site = serve(sonde, write_folded("wide.folded", stacks))
    with urlopen(f"{site}api/flame?pixels=1000") as answer:
        assert [frame["name"] for frame in json.load(answer)["frames"]] == [
            "all",
            "main",
            "hot",
            "tail",
        ]
    page.open(site, search="rare")
    assert page.values(".matches") == [500]
    page.click_box(0.98, 2)
    assert page.hover_box(0.001, 3) == ("rare0", 1, 1)


def test_the_standalone_page_needs_nothing_else(page, sonde):
    profile = write_folded("shop.folded", STACKS | {f"main;{MARKUP}": 200})
    sonde("flame", "-o", "page.html", profile)
    address = (sonde.folder / "page.html").as_uri()
    page.open(address)
    assert page.hover_box(0.9, 2) == (MARKUP, 200, 200)
    page.search("parse")
    assert page.values(".matches") == [sonde.top(profile)["by_name"]["parse"]["cum"]]
    page.click_box(0.7, 2)
    assert page.hover_box(0.1, 3) == ("parse", 150, 0)
    page.back()
    page.press("i")
    assert page.hover_box(0.1, 1)[:2] == ("lex", 550)
    for search in ("(?i)PARSE", "^[[:lower:]]{4}e$"):
        page.search(search)
        assert page.values(".matches") == [650 if "?" in search else 900]
    assert page.requests == [address]

    sonde("flame", "-o", "other.html", "-diff_base", profile, "-noinlines", "-divide_by=2", profile)
    page.open((sonde.folder / "other.html").as_uri())
    assert "diff_base=shop.folded · divide_by=2 · noinlines" in page.text("header")

    # A bug tracker's preview has no address to keep the zoom in.
    page.call("goto", "about:blank")
    page.call("setContent", (sonde.folder / "page.html").read_text())
    page.click_box(0.7, 2)
    assert page.hover_box(0.1, 3) == ("parse", 150, 0)
