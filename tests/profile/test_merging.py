"""What a merge does with sample types, units and headers, and the formats that it is written in."""

import re
from pathlib import Path

from support import Profile, run, tool
from support.writer import CPU, Line, Place, write_cpu_profile, write_profile


def test_only_common_types_stay_in_the_finest_unit(sonde):
    coarse = write_profile(
        "coarse", [("main;a", (7, 2))], (("lost", "count"), ("cpu", "ms")), ("cpu", "ms", 20), ["x"]
    )
    fine = write_profile("fine", [("main;a", (1, 5))], comments=["x", "y"])
    for order in (coarse, fine), (fine, coarse):
        table = sonde.top(*order)
        assert (table["sample_type"], table["unit"]) == ("cpu", "nanoseconds")
        assert table["by_name"]["a"]["flat"] == 2_000_005
    sonde("convert", "-o", "sum.pb.gz", coarse, fine)
    merged = Profile("sum.pb.gz")
    assert [sample.values for sample in merged.samples] == [{"cpu": 2_000_005}]
    assert (merged.period, merged.comments) == (20_000_000, ["x", "y"])


def test_profiles_that_do_not_fit_are_refused_by_name(sonde):
    cpu = write_cpu_profile("cpu", {"main": 1})
    write_profile("heap", [("main", (1,))], (("space", "bytes"),))
    write_profile("bytes", [("main", (1,))], (("cpu", "bytes"),))
    write_profile("wall", [("main", (1, 1))], CPU, ("wall", "nanoseconds", 1))
    for name, cause in ("heap", "in common"), ("bytes", "and bytes"), ("wall", "period types"):
        message = sonde("top", cpu, name, status=1).stderr
        assert f"cannot merge {name}" in message
        assert cause in message


def test_folded_stacks_merge_with_a_profile_that_counts_samples(sonde):
    Path("stacks").write_text("main;a 4\n")
    table = sonde.top("stacks", write_cpu_profile("cpu", {"main;a": 3}))
    assert (table["sample_type"], table["by_name"]["a"]["flat"]) == ("samples", 7)


def test_folded_output_keeps_every_value_and_one_stack_to_a_line(sonde):
    inlined = Place((Line("inner"), Line("outer")))
    stacks = [["main", inlined], ["main", "[u8; 4]\nx"], ["main", Place(address=5)], []]
    source = write_profile("in", [(stack, (1, n + 1)) for n, stack in enumerate(stacks)])
    sonde("convert", "-o", "out.folded", source)
    assert Path("out.folded").read_text().splitlines() == [
        "<unknown> 4",
        "main;[app] 3",
        r"main;[u8\x3b 4]\x0ax 2",
        "main;outer;inner 1",
    ]


def test_callgrind_annotate_finds_the_same_costs(sonde):
    counts = {"main;parse;lex": 5, "main;parse": 2, "main;emit;emit;lex": 1, "main": 4}
    source = write_cpu_profile("in", counts)
    sonde("convert", "-sample_index=samples", "-o", "out.callgrind", source)
    for inclusive, column in ("no", "flat"), ("yes", "cum"):
        options = "--threshold=100", "--auto=no", f"--inclusive={inclusive}"
        text = run(tool("callgrind_annotate"), *options, "out.callgrind").stdout
        theirs = {name: int(n) for n, name in re.findall(r"^ *(\d+) .*\?\?\?:(\w+)", text, re.M)}
        ours = sonde.top("-sample_index=samples", source)["rows"]
        assert {n: v for n, v in theirs.items() if v} == {
            row["name"]: row[column] for row in ours if row[column]
        }
