"""Bytes have one spelling in every report, and pprof's wherever programs read them."""

import re

import pytest

from support.writer import write_profile


@pytest.fixture
def heap():
    types = ("inuse_objects", "count"), ("inuse_space", "bytes")
    samples = [("main;keep", (768, 3 * 2**20), {"bytes": (4096, "bytes")})]
    return write_profile("heap.pb.gz", samples, types, ("space", "bytes", 1))


@pytest.mark.parametrize(
    "command", ["top", "tree", "traces", "tags", "peek keep", "-dot", "flame", "report", "diff"]
)
def test_every_report_says_mebibytes(sonde, heap, command):
    options = {"diff": [heap], "flame": ["-o", "-"]}.get(command, [])
    text = sonde(*command.split(), *options, heap).stdout
    assert re.search(r"\b3(\.00 )?MiB", text)
    assert not re.search(r"\d ?[kKMG]B", text)


@pytest.mark.parametrize(
    ("unit", "shown"), [("MB", "3MB"), ("kb", "3072kB"), ("KiB", "3072KiB"), ("B", "3145728B")]
)
def test_a_unit_is_shown_as_it_was_asked_for(sonde, heap, unit, shown):
    assert f" {shown} " in sonde("top", f"-unit={unit}", heap).stdout


def test_names_that_programs_match_are_pprofs(sonde, heap):
    assert sonde.json("tags", heap)["tags"][0]["rows"][0]["name"] == "4kB"
    assert sonde.json("top", "-tagleaf=bytes", heap)["rows"][0]["name"] == "4kB"
    for size in "4kb", "4KiB":
        assert sonde.json("top", f"-tagfocus={size}", heap)["rows"][0]["name"] == "keep"
