"""Other people's profiles give the tables that pprof gave, and survive conversion."""

import csv
from collections import Counter

import pytest

from support import go_pprof, shared

CORPUS = shared("corpus")
with (CORPUS / "expected/INDEX.tsv").open() as index:
    FILES = list(csv.DictReader(index, delimiter="\t"))
each_file = pytest.mark.parametrize("entry", FILES, ids=lambda entry: entry["file"])


def expected_table(entry):
    text = (CORPUS / "expected" / f"{entry['file']}.tsv").read_text()
    head, *rows = (line.split("\t", 2) for line in text.splitlines())
    return int(head[1]), Counter((name, int(flat), int(cum)) for flat, cum, name in rows)


def table_of(sonde, path, entry):
    by_address = entry["granularity"] == "addresses"
    table = sonde.top("-symbolize=none", f"-{entry['granularity']}", path)
    assert (table["sample_type"], table["unit"]) == (entry["sample_type"], entry["unit"])
    return table["total"], Counter(
        (f"{int(row['address'], 16):016x}" if by_address else row["name"], row["flat"], row["cum"])
        for row in table["rows"]
    )


@each_file
def test_the_table_is_pprofs_to_the_integer(sonde, entry):
    assert table_of(sonde, CORPUS / entry["file"], entry) == expected_table(entry)


@pytest.mark.slow
@each_file
def test_a_converted_file_keeps_its_rows_through_pprof(sonde, entry):
    sonde("convert", "-symbolize=none", "-o", "ours.pb.gz", CORPUS / entry["file"])
    go_pprof("-symbolize=none", "-proto", "-output", "theirs.pb.gz", "ours.pb.gz")
    assert table_of(sonde, "theirs.pb.gz", entry)[1] == expected_table(entry)[1]


def test_jemalloc_total_is_jeprofs(sonde):
    table = sonde.top("-symbolize=none", CORPUS / "jemalloc.heap")
    assert (table["sample_type"], table["total"]) == ("inuse_space", 47368554)


def test_warn_lines_are_shown(sonde):
    done = sonde("top", CORPUS / "gperftools.heap_warn")
    assert "heap sampling turned off" in done.stderr


def test_gos_mutex_text_is_known_to_be_scaled_twice(sonde):
    done = sonde("top", "-symbolize=none", CORPUS / "go126.mutex.debug1.txt")
    assert "5 times too large" in done.stderr


@pytest.mark.parametrize("name", ["simple-crlf", "simple-with-invalids"])
def test_speedscopes_folded_stacks(sonde, name):
    table = sonde.top(CORPUS / f"speedscope.{name}.collapsed.txt")
    assert {row["name"]: (row["flat"], row["cum"]) for row in table["rows"]} == {
        "a": (0, 14),
        "b": (5, 14),
        "c": (5, 5),
        "d": (4, 4),
    }
