"""Values and names that must stand beside the right line."""

import os
from pathlib import Path

from support.writer import Line, Place, write_profile

WAITS = [("contentions", "count"), ("delay", "nanoseconds")]


def waits_in_lines(binary="/srv/app"):
    first, second = (Place((Line("take", "app.c", line),), 0, binary) for line in (1, 2))
    samples = [([first], [10, 1000]), ([second], [30, 600])]
    Path("app.c").write_text("lock(a);\nlock(b);\n")
    write_profile("waits.pb.gz", samples, types=WAITS)
    return "waits.pb.gz"


def test_a_listing_of_means_has_only_means(sonde):
    listing = sonde.json("list", "-mean", "take", waits_in_lines())
    (routine,) = listing["rows"]
    assert [line["cum"] for line in routine["lines"]] == [100, 20]
    assert routine["flat"] == routine["cum"] == listing["total"] == 40


def test_source_that_is_newer_than_the_program_is_doubted(sonde):
    binary = Path("app").resolve()
    binary.touch()
    profile = waits_in_lines(str(binary))
    os.utime(binary, (2000, 2000))
    os.utime("app.c", (1000, 1000))
    assert "wrong lines" not in sonde("list", "take", profile).stderr
    os.utime("app.c", (3000, 3000))
    assert "written after the program was built" in sonde("list", "take", profile).stderr


def test_gos_text_is_named_by_its_comments(sonde):
    records = "goroutine profile: total 3\n2 @ 0x401001 0x402001 0x402001\n{}\n1 @ 0x402001\n{}"
    leaf = "#\t0x401000\tmain.wait+0x10\t\t/src/my app/main.go:3\n"
    walk = "#\t0x402000\tmain.(*Tree).walk+0x2c\t/src/my app/tree.go:40\n"
    Path("named.txt").write_text(records.format(leaf + walk + walk, walk))
    rows = [
        (row["name"], row["flat"], row["cum"]) for row in sonde.top("-lines", "named.txt")["rows"]
    ]
    assert rows == [
        ("main.wait /src/my app/main.go:3", 2, 2),
        ("main.(*Tree).walk /src/my app/tree.go:40", 1, 3),
    ]
    assert "inline" not in sonde("top", "named.txt").stdout
    Path("bare.txt").write_text(records.format("", ""))
    assert "addresses but no names" in sonde("top", "bare.txt").stderr
