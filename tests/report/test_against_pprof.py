"""Seeded random profiles and options give the same text as the real `go tool pprof`."""

import random
import re

import pytest

from support import go_pprof, shared
from support.writer import Line, Place, write_profile

NAMES = [
    f"{space}::{verb}"
    for space in ("db", "net", "util", "gc")
    for verb in ("read", "write", "scan", "lock", "hash", "parse", "flush")
]
PATTERNS = ["db::", "read|write", "^net", "scan$", "lock", "util.cc", "libz", "h.sh", "gc::[rp]"]
LABEL_FILTERS = ["thread=io", "thread=io,main", "main", "thread:w", "bytes=1kb:", ":512b", "acme"]
SHAPES = {
    "sample_index": ["0", "delay", "contentions"],
    "unit": ["ms", "us", "s", "auto"],
    "nodecount": [0, 3, 12],
    "nodefraction": [0, 0.02, 0.2],
    "edgefraction": [0, 0.01, 0.05],
    "divide_by": [3, 0.5],
    "tagroot": ["thread", "tenant,thread"],
    "tagleaf": ["thread", "tenant"],
    "tagfocus": LABEL_FILTERS,
    "tagignore": LABEL_FILTERS,
    **dict.fromkeys(["focus", "ignore", "hide", "show", "show_from", "prune_from"], PATTERNS),
}
FLAGS = ["cum", "noinlines", "mean", "relative_percentages", "drop_negative", "trim=false"]
GRANULARITIES = ["functions", "functions", "filefunctions", "files", "lines", "addresses"]


def random_places(chance):
    def line():
        name = chance.choice(NAMES)
        start = 10 + 20 * NAMES.index(name)
        return Line(name, f"src/./{name.split(':')[0]}.cc", start + chance.randrange(4), start)

    return [
        Place(
            tuple(line() for _ in range(chance.choice([0, 1, 1, 1, 1, 1, 2, 2, 3]))),
            0x1000 + 16 * number,
            chance.choice(["/srv/app", "/srv/app", "/lib/libz.so"]),
        )
        for number in range(70)
    ]


def random_profile(path, places, chance):
    # None is empty or repeated: pprof's versions treat those differently.
    stacks = dict.fromkeys(
        tuple(places[int(len(places) * chance.random() ** 2)] for _ in range(chance.randint(1, 8)))
        for _ in range(250)
    )
    samples = []
    for stack in stacks:
        labels = {"thread": chance.choice(["main", "io", "worker"])}
        if chance.random() < 0.5:
            labels |= {"tenant": "acme", "bytes": (2 ** chance.randrange(4, 14), "bytes")}
        delay = int(10 ** chance.uniform(3, 10))
        samples.append((stack, (chance.randrange(1, 30), delay), labels))
    types = ("contentions", "count"), ("delay", "nanoseconds")
    return write_profile(path, samples, types, ("contentions", "count", 1), ["made up", "#hidden"])


def random_options(chance):
    options = [f"-{name}={chance.choice(SHAPES[name])}" for name in chance.sample(list(SHAPES), 3)]
    options += [f"-{flag}" for flag in FLAGS if chance.random() < 0.2]
    return [*options, f"-{chance.choice(GRANULARITIES)}"]


def in_pprofs_units(line):
    """pprof calls a KiB a kB. The shorter name also moves the spaces of that line."""
    line = re.sub(r"(?<=\d)([KMGT])iB", lambda match: match[1].replace("K", "k") + "B", line)
    return " ".join(line.split()) if re.search(r"\d[kMGT]B", line) else line


def assert_same_text(sonde, *words):
    def stable(text):
        # pprof's versions spell the time differently.
        lines = [
            in_pprofs_units(line) for line in text.splitlines() if not line.startswith("Time: ")
        ]
        if "-files" in words:  # Rows that tie and share a name come in any order.
            lines.sort()
        return lines

    theirs = go_pprof("-symbolize=none", *words).stdout
    ours = sonde("-symbolize=none", *words).stdout
    assert stable(ours) == stable(theirs), " ".join(map(str, words))


def compare_random_case(sonde, seed):
    chance = random.Random(seed)
    places = random_places(chance)
    profile = random_profile("new.pb.gz", places, chance)
    options = random_options(chance)
    if chance.random() < 0.25:
        base = random_profile("base.pb.gz", places, chance)
        options.append(f"-{chance.choice(['base', 'diff_base'])}={base}")
        options += ["-normalize"] * chance.randrange(2)
        reports = ["-top"]  # pprof leaves a call that grew and one that shrank alike in any order.
    else:
        reports = ["-top", chance.choice(["-tree", "-traces"])]
    for report in reports:
        # Nor does it order the calls of rows that share a name.
        if report != "-tree" or "-files" not in options:
            assert_same_text(sonde, report, *options, profile)


@pytest.mark.parametrize("seed", range(30))
def test_random_options(sonde, seed):
    compare_random_case(sonde, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30, 180))
def test_more_random_options(sonde, seed):
    compare_random_case(sonde, seed)


def test_peek(sonde):
    chance = random.Random(1)
    profile = random_profile("a.pb.gz", random_places(chance), chance)
    assert_same_text(sonde, "-peek", "db::(read|scan)", profile)
    assert_same_text(sonde, "-comments", profile)


def test_list(sonde, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/a.c").write_text("".join(f"\tstatement({n});\n" for n in range(1, 60)))
    main, work = (
        [Place((Line(name, "/build/app/a.c", start + n, start),)) for n in (2, 4)]
        for name, start in (("main", 3), ("work", 30))
    )
    samples = [([main[0], work[0]], (3, 30)), ([main[1], work[1]], (5, 50)), ([main[1]], (1, 10))]
    profile = write_profile("a.pb.gz", samples)
    assert_same_text(sonde, "-list=.", f"-source_path={tmp_path}/app", profile)
    assert_same_text(sonde, "-list=work", "-trim_path=/build", f"-source_path={tmp_path}", profile)


@pytest.mark.parametrize("report", ["-top", "-tree", "-traces"])
@pytest.mark.parametrize(
    "name", ["go126.cpu.pb.gz", "go126.heap.pb.gz", "derived.diff_base.pb.gz", "pprof.java.heap"]
)
def test_real_profiles(sonde, name, report):
    assert_same_text(sonde, report, shared(f"corpus/{name}"))


def test_pprof_reads_a_filtered_merge_back_to_the_same_numbers(sonde):
    chance = random.Random(2)
    places = random_places(chance)
    sources = [random_profile(f"{name}.pb.gz", places, chance) for name in "ab"]
    filters = ["-focus=db::", "-hide=lock", "-tagroot=thread"]
    sonde("convert", "-o", "merged.pb.gz", *filters, *sources)

    def rows(*words):
        return go_pprof("-top", "-unit=ns", "-trim=false", *words).stdout.partition("cum%\n")[2]

    assert rows("merged.pb.gz") == rows("-relative_percentages", *filters, *sources) != ""
