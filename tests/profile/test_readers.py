"""Each format, from the small files that also seed the fuzzers; and bad input."""

import gzip
import random
import zlib
from pathlib import Path

import pytest

from support import ROOT, SONDE, Profile
from support.writer import write_cpu_profile, write_profile

SEEDS = ROOT / "tests/fuzz"
PUSH_BACK = "std::vector<int, std::allocator<int> >::push_back(int const&)"

# File: (sample type, {stack, leaf first: value})
EXPECTED = {
    "legacy_cpu/little64": ("cpu", {"401100 401200 401300": 3 * 10**7, "401200 401300": 2 * 10**7}),
    "legacy_cpu/big32": ("cpu", {"401100 401200 401300": 3 * 10**7, "401200 401300": 2 * 10**7}),
    "legacy_cpu/java": ("cpu", {"org.shop.Cart.add org.shop.Main.run": 5 * 10**7}),
    "legacy_text/heap.txt": (
        "inuse_space",
        {"401100 401200 401300": 2099200, "7f0000001100 401300": 829411},
    ),
    "legacy_text/growth.txt": ("space", {"401100 401300": 2**20, "401200 401300": 2**21}),
    "legacy_text/jemalloc.txt": (
        "inuse_space",
        {"401100 401300": 2099200, "401200 401300": 829412},
    ),
    "legacy_text/symbolized.txt": (
        "inuse_space",
        {"Table::operator--(int) load_table main": 2**26, "main": 2**25},
    ),
    "legacy_text/contention.txt": ("delay", {"401100 401300": 20000, "401200 401300": 5000}),
    "legacy_text/count.txt": ("goroutine", {"401100 401300": 3, "401200 401300": 2}),
    "legacy_text/threadz.txt": ("thread", {"401100 401300": 1, "401200 401300": 2}),
    "legacy_text/java_heap.txt": (
        "inuse_space",
        {"org.shop.Cart.add org.shop.Main.größe": 2099200, "STUB org.shop.Main.größe": 829411},
    ),
    "legacy_text/java_contention.txt": (
        "delay",
        {"org.shop.Cart.add org.shop.Main.run": 1400, "org.shop.Main.run": 200},
    ),
    "folded/stacks.txt": (
        "samples",
        {
            f"{PUSH_BACK} parse main": 3,
            "größe main": 14,
            "parse main": 2,
            "shop::Cart::add main": 1,
        },
    ),
    "folded/escapes.txt": ("samples", {"[u8; 4] #1": 2, r"bin\x64\a.py main": 3}),
    "perf_script/stacks.txt": (
        "cpu",
        {"mix shop::Cart::add(int, long) main 2724a": 250000, "größe 0": 500000},
    ),
    "perf_script/flat.txt": ("cycles", {"mix": 1000, "main": 2000}),
}
TEXTS = [name for name in EXPECTED if name.endswith(".txt")]


def converted(sonde, *sources, **options):
    done = sonde("convert", "-symbolize=remote", "-o", "out.pb.gz", *sources, **options)
    return Profile("out.pb.gz"), done.stderr


def stacks(profile, kind):
    sums = {}
    for sample in profile.samples:
        key = " ".join(name.removeprefix("0x") for name in sample.stack)
        sums[key] = sums.get(key, 0) + sample.values[kind]
    return {key: value for key, value in sums.items() if value}


def refusal(sonde, data):
    Path("input.bin").write_bytes(data)
    done = sonde("top", "input.bin", status=1)
    assert "input.bin" in done.stderr
    assert not done.stdout
    return done.stderr


@pytest.mark.parametrize("name", EXPECTED)
def test_each_format_is_detected_and_read(sonde, name):
    kind, expected = EXPECTED[name]
    profile, warnings = converted(sonde, SEEDS / name)
    assert stacks(profile, kind) == expected
    assert sonde.top("-symbolize=none", SEEDS / name)["sample_type"] == kind
    assert not warnings


WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n \n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in parts": lambda text: b"".join(
        gzip.compress(c.encode()) for c in text.splitlines(True)
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_gives_the_same_however_it_was_saved(sonde, name):
    kind, expected = EXPECTED[name]
    for way, save in WAYS_TO_SAVE.items():
        Path("saved").write_bytes(save((SEEDS / name).read_text()))
        profile, warnings = converted(sonde, "saved")
        assert (stacks(profile, kind), warnings) == (expected, ""), way


def test_memory_maps_are_read_in_both_layouts(sonde):
    def mappings(name):
        frames = [f for s in converted(sonde, SEEDS / name)[0].samples for f in s.frames]
        return {(f.mapping.file, f.mapping.build_id) for f in frames}

    assert mappings("legacy_text/heap.txt") == {("/srv/my app", ""), ("/lib/libé.so.1", "")}
    assert mappings("legacy_text/growth.txt") == {("/srv/app", "0123abcd")}


def test_perf_script_keeps_threads_and_events_apart(sonde):
    profile, _ = converted(sonde, SEEDS / "perf_script/stacks.txt")
    assert profile.by_label("thread", "cpu") == {"my worker": 250000, "dd": 500000}
    assert profile.by_label("pid", "samples") == {4210: 1, 4300: 1}
    profile, _ = converted(sonde, SEEDS / "perf_script/flat.txt")
    assert stacks(profile, "instructions") == {"main": 70}


@pytest.mark.parametrize(
    "heading",
    [
        "app 42 1.5: cpu-clock:",
        "app 42 cycles:",
        "app 42/43",
        "app 42/43 [002] 1.5:",
        "app 42 [002] 1.5: sched:sched_switch: prev_comm=app prev_pid=42 ==> next_comm=sh",
        "# ========\n# cmdline : perf record\n#\napp 42 1.5: 7 cycles:P:",
    ],
)
def test_perf_script_with_other_fields(sonde, heading):
    Path("script").write_text(f"{heading}\n\t  10 leaf (/a)\n\t  20 main (/a)\n\n" * 2)
    profile, warnings = converted(sonde, "script")
    assert (stacks(profile, "samples"), warnings) == ({"leaf main": 2}, "")
    assert profile.by_label("thread", "samples") == {"app": 2}


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("folded/stacks.txt", "main;parse 2"),
        ("legacy_text/heap.txt", "   1: 524288"),
        ("legacy_text/contention.txt", "1000 1"),
        ("legacy_text/count.txt", "2 @"),
        ("legacy_text/jemalloc.txt", "@ 0x401201"),
        ("legacy_text/java_heap.txt", " 524288 1"),
        ("perf_script/stacks.txt", "dd  4300"),
    ],
)
def test_lines_that_make_no_sense_are_counted(sonde, name, before):
    text = (SEEDS / name).read_text()
    Path("noisy").write_text(text.replace(before, f"Killed\nwhat is this?\n{before}", 1))
    profile, warnings = converted(sonde, "noisy")
    assert stacks(profile, EXPECTED[name][0]) == EXPECTED[name][1]
    line = text[: text.index(before)].count("\n") + 1
    assert f"noisy: skipped 2 lines that could not be read (the first is line {line})" in warnings


def test_odd_folded_counts_are_never_silently_misread(sonde):
    Path("odd").write_text(f"a;b 2.6\na;c 1,234\na;d {2**63}\na;e\t7\na;f -2\n")
    profile, warnings = converted(sonde, "odd")
    assert stacks(profile, "samples") == {"b a": 3, "e a": 7, "f a": -2}
    assert "rounded" in warnings
    assert "skipped 2 lines" in warnings


def test_two_counts_are_before_and_after(sonde):
    profile, warnings = converted(sonde, SEEDS / "folded/two_counts")
    assert stacks(profile, "before") == {"parse main": 30, "pool 1 main": 5}
    assert stacks(profile, "after") == {"parse main": 50, "write main": 7, "pool 1 main": 5}
    assert "two counts" in warnings


@pytest.mark.parametrize(
    "text",
    ["a;pool 1 5\na;pool 2 7\n", "a;pool 1  5\na;io 2  7\n", "a;pool 1 5\na 7\n", "pool 1 12"],
)
def test_a_name_may_end_in_a_number(sonde, text):
    table = sonde.top("-", input=text)
    assert (table["total"], table["sample_type"]) == (12, "samples")
    assert "pool 1" in table["by_name"]


def test_a_stack_that_is_taken_for_a_comment_is_reported(sonde):
    assert "from line 1" in sonde("top", "-", input="#1_worker;main 5\nmain 1\n").stderr


def test_numbered_threads_and_nameless_frames_read_back_from_folded_stacks(sonde):
    samples = [(["", "f"], (1, 5), {"thread": "pool 1"}), ([], (1, 7), {"thread": "#io 2"})]
    source = write_profile("threads", samples)
    sonde("convert", "-tagleaf", "thread", "-o", "out.folded", source)
    rows = [
        sonde.top(*args)["by_name"] for args in (["-tagleaf", "thread", source], ["out.folded"])
    ]
    before, after = ({name: (row["flat"], row["cum"]) for name, row in r.items()} for r in rows)
    assert before == after
    assert after["#io 2"] == (7, 7)


def test_names_may_come_before_a_binary_profile(sonde):
    names = b"--- symbol\n0x401100 leaf\n0x401200 work\n0x401300 main\n---\n--- profile\n"
    Path("raw").write_bytes(names + (SEEDS / "legacy_cpu/little64").read_bytes())
    profile, _ = converted(sonde, "raw")
    assert stacks(profile, "samples") == {"leaf work main": 3, "work main": 2}


@pytest.mark.parametrize("name", ["legacy_text/heap.txt", "legacy_cpu/little64", "proto/heap.pb"])
def test_warn_lines_are_shown_before_any_format(sonde, name):
    Path("warned").write_bytes(b"%warn turn \x1b[2Jit\n%warn on\n" + (SEEDS / name).read_bytes())
    done = sonde("top", "-symbolize=none", "warned")
    assert r"warned: turn \x1b[2Jit on" in done.stderr
    assert done.stdout == sonde("top", "-symbolize=none", SEEDS / name).stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (gzip.compress(b""), "empty"),
        (b"\n<!DOCTYPE html>\n<title>Error 502</title>\nerror 502\n", "HTML"),
        (b'{"error": "no"}', "JSON"),
        (b"PERFILE2\0\0", "perf script"),
        (b"Chapter 1\n\nIt was a dark\nand stormy night.\n", "unrecognized format"),
        (b"error code: 502", "unrecognized format"),
        (b"SONDETRC\1\0\0\0", "sonde trace"),
        (b"app 12:00:01 started: ok\n", "unrecognized format"),
        (b"main;work 1\nmain;\0\0\0\0", "zero byte"),
        (random.Random(1).randbytes(100_000), "unrecognized format"),
        (b"%warn heap-rate is 0\n", "heap-rate is 0"),
        (b"heap profile: 1: 8 [1: 8] @ heap_v9\n", "heap_v9"),
        (gzip.compress(b"a 1\n")[:-8] + bytes(8), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_profile_is_refused_with_the_cause(sonde, data, cause):
    assert cause in refusal(sonde, data)


def test_an_executable_is_refused(sonde):
    assert "executable" in sonde("top", SONDE, status=1).stderr


@pytest.mark.parametrize(
    ("name", "inside"),
    [
        ("proto/heap.pb", b"inuse_space"),
        ("legacy_cpu/little64", (0x401200).to_bytes(8, "little")),
        ("legacy_text/heap.txt", b"0x401201"),
        ("legacy_text/heap.txt", b"524288 [   1"),
        ("legacy_text/jemalloc.txt", b"0x401201"),
        ("legacy_text/symbolized.txt", b"load_table"),
        ("legacy_text/contention.txt", b"0x401201"),
        ("legacy_text/count.txt", b"0x401101"),
        ("legacy_text/threadz.txt", b"0x401200"),
        ("legacy_text/java_heap.txt", b"Cart.java"),
        ("perf_script/stacks.txt", b"libc.so"),
    ],
)
def test_a_cut_file_is_refused(sonde, name, inside):
    data = (SEEDS / name).read_bytes()
    assert "cut short" in refusal(sonde, data[: data.index(inside) + 4])
    assert "cut short" in refusal(sonde, gzip.compress(data)[:-20])


@pytest.mark.parametrize(
    ("added", "cause"),
    [
        (b"\x12\x02\x10\x01", "1 values for 2 sample types"),
        (b"\x12\x06\x08\x63\x10\x01\x10\x01", "location 99"),
        (b"\x22\x02\x08\x01", "two locations have the id 1"),
        (b"\x22\x06\x08\x09\x22\x02\x08\x63", "function 99"),
        (b"\x2a\x00", "id 0"),
        (b"\x38\x63", "string 99"),
        (b"\x48\x01\x48\x02", "concatenated"),
    ],
)
def test_an_inconsistent_proto_is_refused(sonde, added, cause):
    sound = gzip.decompress(write_cpu_profile("sound", {"main": 1}).read_bytes())
    assert cause in refusal(sonde, sound + added)


def test_a_gzip_bomb_is_refused(sonde):
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    assert "limit" in refusal(sonde, start + megabyte * 10_000 + packer.flush())


def test_a_file_past_the_limit_is_refused_unread(sonde):
    with Path("huge").open("wb") as huge:
        huge.truncate(2**30 + 1)
    assert "limit of 1.00 GiB" in sonde("top", "huge", status=1).stderr


def test_names_that_are_not_utf8_are_written_as_valid_text(sonde):
    Path("latin").write_bytes(b"main;caf\xe9 1\n")
    assert converted(sonde, "latin")[0].samples[0].stack == [r"caf\xe9", "main"]
