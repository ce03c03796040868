"""What each reading command shows, on profiles small enough to check by hand."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import Profile, run, tool
from support.writer import Line, Place, write_cpu_profile, write_profile

MS = 10**6
SVG = "{http://www.w3.org/2000/svg}"
ODD_NAME = 'naïve<script>&amp;"\\N\x1b[31m\x07\udcff'


@pytest.fixture
def profile():
    counts = {"main;parse;lex": 600, "main;parse;parse;lex": 200, "main;emit": 199, "main;rare": 1}
    return write_cpu_profile("cpu.pb.gz", counts)


def values(table):
    return {row["name"]: (row["flat"], row["cum"]) for row in table["rows"]}


def test_json_is_exact_and_whole_unless_a_limit_is_given(sonde, profile):
    table = sonde.top(profile, "-unit=s")
    assert (table["sample_type"], table["unit"], table["total"]) == ("cpu", "nanoseconds", 10**10)
    assert values(table) == {
        "lex": (8000 * MS, 8000 * MS),
        "emit": (1990 * MS, 1990 * MS),
        "rare": (10 * MS, 10 * MS),
        "main": (0, 10000 * MS),
        "parse": (0, 8000 * MS),
    }
    assert "rare" not in sonde("top", profile).stdout
    assert "rare" not in sonde.top(profile, "-nodefraction=0.01")["by_name"]
    assert list(sonde.top(profile, "-cum", "-n", 2)["by_name"]) == ["main", "lex"]


def test_json_keeps_integers_that_a_double_would_round(sonde):
    profile = write_profile("a.pb.gz", [("f", (1, 2**60 + 1))])
    assert values(sonde.top(profile)) == {"f": (2**60 + 1, 2**60 + 1)}


def test_a_total_past_64_bits_is_refused(sonde):
    profile = write_profile("a.pb.gz", [("f", (1, 2**62)), ("g", (1, 2**62))])
    assert "more than 64 bits" in sonde("top", profile, status=1).stderr


def test_addresses(sonde):
    stack = [Place((), 0xABC), Place((Line("f", "f.c", 7),), 0x1234)]
    rows = sonde.top("-addresses", write_profile("a.pb.gz", [(stack, (1, 5))]))["rows"]
    assert [(row["address"], row["name"], row["function"], row["line"]) for row in rows] == [
        ("0x1234", "0000000000001234 f f.c:7", "f", 7),
        ("0xabc", "0000000000000abc [app]", "", 0),
    ]


def test_wholefiles_joins_what_files_splits(sonde):
    f, g = (Place((Line(name, "a.c", start, start),)) for name, start in (("f", 1), ("g", 9)))
    profile = write_profile("a.pb.gz", [([f, g], (1, 5)), ([f], (1, 2))])
    assert "-wholefiles" in sonde("top", "-files", profile).stderr
    assert [
        (r["name"], r["flat"], r["cum"]) for r in sonde.top("-wholefiles", profile)["rows"]
    ] == [("a.c", 7, 7)]


def test_folding_states_its_share(sonde):
    profile = write_cpu_profile("a.pb.gz", {"main;grow;malloc;_int_malloc": 3, "main;grow": 1})
    assert values(sonde.top("-fold_runtime", profile))["grow"] == (40 * MS, 40 * MS)
    assert "for 30ms, 75.00% of the profile" in sonde("top", "-fold_runtime", profile).stdout


def test_peek_counts_a_recursive_call_once(sonde, profile):
    (row,) = sonde.json("peek", "^parse$", profile)["rows"]
    assert row["callers"] == [{"name": "main", "value": 8000 * MS, "inline": False}]
    assert row["callees"] == [{"name": "lex", "value": 8000 * MS, "inline": False}]


def test_a_pasted_name_finds_itself(sonde):
    profile = write_cpu_profile("a.pb.gz", {"main;app+0x2a0": 1})
    (row,) = sonde.json("peek", "app+0x2a0", profile)["rows"]
    assert row["name"] == "app+0x2a0"
    assert "build them with -g" in sonde("list", "app+0x2a0", profile).stderr


def test_tags_and_traces(sonde):
    samples = [
        ("main;f", (3, 30 * MS), {"thread": "io", "bytes": (2048, "bytes")}),
        ("main", (9, 90 * MS), {"thread": "größe"}),
    ]
    profile = write_profile("a.pb.gz", samples)
    assert sonde("tags", profile).stdout == (
        " bytes: Total 30ms of 120ms (25.00%)\n"
        "        30ms (25.00%): 2KiB\n\n"
        " thread: Total 120ms of 120ms (  100%)\n"
        "         90ms (75.00%): größe\n"
        "         30ms (25.00%): io\n\n"
    )
    assert sonde.json("tags", profile)["tags"][1]["rows"][0] == {"name": "größe", "value": 90 * MS}
    assert sonde.json("traces", profile)["traces"][0] == {
        "value": 30 * MS,
        "stack": ["f", "main"],
        "labels": [
            {"key": "thread", "value": "io"},
            {"key": "bytes", "value": 2048, "unit": "bytes"},
        ],
    }
    assert (
        "          3   30000000: 1 2 \n                thread:[io]\n"
        in sonde("-raw", profile).stdout
    )


class TestList:
    @pytest.fixture
    def profile(self):
        place = Place((Line("work", "/build/42/src/work.c", 3, 2),))
        return write_profile("a.pb.gz", [([place], (1, 10 * MS))])

    @pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
    def test_finds_code_that_was_built_elsewhere(self, sonde, profile, start, end):
        Path("checkout/src").mkdir(parents=True)
        lines = ["// é", "void work(void) {", "\tspin(); \x1b[2J", "}"]
        Path("checkout/src/work.c").write_bytes((start + end.join(lines)).encode())
        assert sonde("list", "work", "-source_path=checkout", profile).stdout.splitlines()[3:] == [
            f" Read from {Path('checkout/src/work.c').resolve()}",
            "         .          .      2:void work(void) {",
            "      10ms       10ms      3:\tspin(); \\x1b[2J",
            "         .          .      4:}",
        ]

    def test_shows_the_numbers_without_the_file(self, sonde, profile):
        text = sonde("list", "work", profile).stdout
        assert "could not find file /build/42/src/work.c; name its folder with -source_path" in text
        assert "      10ms       10ms      3:\n" in text

    def test_says_when_the_file_has_changed(self, sonde, profile):
        Path("work.c").write_text("one line\n")
        (row,) = sonde.json("list", "work", "-source_path=.", profile)["rows"]
        assert "shorter" in row["error"]
        assert row["lines"] == [{"line": 3, "flat": 10 * MS, "cum": 10 * MS, "text": None}]


def drawn_calls(dot):
    names = dict(re.findall(r'(N\d+) \[id=.* tooltip="([^"]*)"', dot))
    calls = re.findall(r'(N\d+) -> (N\d+) \[label=" ([^"\\]*)(.*)', dot)
    return sorted((names[a], names[b], value, "dashed" in rest) for a, b, value, rest in calls)


def test_graph(sonde, profile):
    sonde("graph", "-o", "calls.dot", profile)
    assert drawn_calls(Path("calls.dot").read_text()) == [
        ("main", "emit", "1.99s", False),
        ("main", "parse", "8s", False),
        ("parse", "lex", "8s", False),
    ]
    tree = drawn_calls(sonde("graph", "-call_tree", profile).stdout)
    assert [call[2] for call in tree if call[:2] == ("parse", "lex")] == ["2s", "6s"]


def test_graph_bridges_the_plain_links_that_it_leaves_out(sonde):
    profile = write_cpu_profile("a.pb.gz", {"main;link;a": 60, "main;b": 40})
    assert drawn_calls(sonde("graph", "-nodecount=3", profile).stdout) == [
        ("main", "a", "600ms", True),
        ("main", "b", "400ms", False),
    ]


def test_graph_without_graphviz_says_how_to_get_it(sonde, profile):
    failed = sonde("graph", "-o", "g.svg", profile, env={"PATH": "/nonexistent"}, status=1)
    assert "apt install graphviz" in failed.stderr
    assert not Path("g.svg").exists()


def flame_boxes(path):
    groups = ElementTree.parse(path).getroot().iter(f"{SVG}g")
    return {
        group.find(f"{SVG}title").text: [
            float(group.find(f"{SVG}rect").get(k)) for k in ("x", "width")
        ]
        for group in groups
    }


def test_flame(sonde, profile):
    sonde("flame", "-o", "flame.svg", profile)
    boxes = flame_boxes("flame.svg")
    left, whole = boxes["all (10s, 100%)"]
    assert boxes["emit (1.99s, 19.90%)"] == pytest.approx([left, whole * 0.199])
    assert boxes["parse (8s, 80.00%)"] == pytest.approx([left + whole * 0.199, whole * 0.8])
    assert {"lex (6s, 60.00%)", "lex (2s, 20.00%)"} < boxes.keys()
    sonde("flame", "-inverted", "-o", "flame.svg", profile)
    assert "lex (8s, 80.00%)" in flame_boxes("flame.svg")


@pytest.mark.parametrize("command", ["graph", "flame"])
def test_names_stay_text_in_pictures(sonde, command):
    profile = write_cpu_profile("a.pb.gz", {("main", ODD_NAME): 1}, comments=[ODD_NAME])
    sonde(command, "-o", "picture.svg", profile)
    root = ElementTree.parse("picture.svg").getroot()
    assert 'naïve<script>&amp;"\\N\\x1b[31m' in "".join(root.itertext())


@pytest.mark.parametrize("words", ["top", "tree", "traces", "tags", "list .", "-raw", "-dot"])
def test_control_characters_never_reach_the_terminal(sonde, words):
    place = Place((Line(ODD_NAME, ODD_NAME, 1),), binary=ODD_NAME)
    samples = [(["main", place], (1, 1), {ODD_NAME: ODD_NAME})]
    profile = write_profile(
        "a.pb.gz", samples, (("n", "count"), (ODD_NAME, ODD_NAME)), comments=[ODD_NAME]
    )
    done = sonde(*words.split(), "-unit=\x1b", profile)
    assert "naïve" in done.stdout
    assert not re.search("[\x00-\x08\x0b-\x1f]", done.stdout + done.stderr)


@pytest.mark.parametrize("words", ["top", "tree", "traces", "tags", "graph", "flame", "-raw"])
def test_a_profile_without_samples(sonde, words):
    done = sonde(words, write_profile("a.pb.gz", []))
    assert "no samples" in done.stderr


def test_convert_chooses_the_format_by_name(sonde, profile):
    sonde("convert", "-o", "a.folded", "-sample_index=samples", "-focus=emit", profile, profile)
    assert Path("a.folded").read_text() == "main;emit 398\n"
    sonde("convert", "-o", "callgrind.out.1", profile)
    assert "lex" in run(tool("callgrind_annotate"), "callgrind.out.1").stdout
    assert "proto, folded, callgrind" in sonde("convert", "-o", "a.xyz", profile, status=2).stderr


def test_what_a_filter_removed_is_not_in_the_converted_file(sonde, profile):
    sonde("convert", "-o", "public.pb.gz", "-hide=parse", profile)
    assert b"parse" not in subprocess.check_output(["zcat", "public.pb.gz"])


def test_convert_may_replace_its_input_and_a_report_may_not(sonde, profile):
    sonde("convert", "-o", profile, profile, profile)
    assert Profile(profile).total("samples") == 2000
    whole = profile.read_bytes()
    Path("link").symlink_to(profile)
    assert "also an input" in sonde("top", "-o", "link", profile, status=2).stderr
    assert "also an input" in sonde("diff", "-o", "link", profile, profile, status=2).stderr
    sonde("convert", "-o", profile, profile, "missing.pb.gz", status=1)
    assert profile.read_bytes() == whole
