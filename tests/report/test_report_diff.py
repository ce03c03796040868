"""`sonde diff`: what changed, and what is only noise."""

import random

import pytest

from support.writer import Line, Place, write_cpu_profile, write_profile

MS = 10**6
HEAP = ("inuse_objects", "count"), ("inuse_space", "bytes")


def pair(base, new):
    return write_cpu_profile("base.pb.gz", base), write_cpu_profile("new.pb.gz", new)


def test_leads_with_what_grew_and_shrank_and_marks_noise(sonde):
    files = pair(
        {"main;sort": 100, "main;hash": 400, "main;log": 5000, "main;same": 7},
        {"main;sort": 160, "main;hash": 100, "main;log": 5100, "main;same": 7, "main;zip": 30},
    )
    assert sonde("diff", *files).stdout == (
        "Type: cpu\n"
        "Total: 55.07s to 53.97s, -1.10s (-2.0%), within the ±2.09s that sampling explains\n"
        "\nGrew:\n"
        "      flat   change       base        new        cum\n"
        "    +600ms   +60.0%         1s      1.60s     +600ms  sort\n"
        "    +300ms      new          0      300ms     +300ms  zip\n"
        "       +1s    +2.0%        50s        51s        +1s  log (within noise)\n"
        "\nShrank:\n"
        "      flat   change       base        new        cum\n"
        "       -3s   -75.0%         4s         1s        -3s  hash\n"
    )


def test_matches_two_builds_by_name(sonde):
    def build(name, address, line, count):
        place = Place((Line("work", "w.c", line),), address, f"/{name}/app")
        return write_cpu_profile(f"{name}.pb.gz", {(place,): count})

    (row,) = sonde.json("diff", build("old", 0x1000, 5, 100), build("new", 0x7000, 9, 300))["rows"]
    assert (row["name"], row["flat"], row["cum"]) == ("work", 2000 * MS, 2000 * MS)
    assert row["flat_detail"] == {
        "base": 1000 * MS,
        "new": 3000 * MS,
        "change": 2000 * MS,
        "noise": 400 * MS,
        "within_noise": False,
    }


@pytest.mark.parametrize(
    ("base", "new", "status"),
    [
        (10000, 12000, 3),
        (10000, 11400, 3),
        (10000, 11001, 1),  # Too near the limit to tell.
        (10000, 10600, 0),
        (10, 15, 1),  # Half as much again, but chance does that.
        (10, 10, 1),
        (12000, 10000, 0),
        (0, 50, 1),
        (50, 0, 1),
    ],
)
def test_gate(sonde, base, new, status):
    done = sonde("diff", "--fail-above", "10%", *pair({"f": base}, {"f": new}), status=status)
    assert ("more than the 10% allowed" in done.stderr) == (status == 3)
    assert "Total:" in done.stdout


def test_gate_judges_the_filtered_total(sonde):
    files = pair({"main;a": 1000, "main;b": 50000}, {"main;a": 1500, "main;b": 50000})
    sonde("diff", "--fail-above=10%", *files)
    sonde("diff", "--fail-above=10%", "-focus=^a$", *files, status=3)
    assert "percentage" in sonde("diff", "--fail-above=lots", *files, status=2).stderr


def test_normalizing_does_not_make_few_samples_look_like_many(sonde):
    files = pair({"a": 50000, "b": 50000}, {"a": 12, "b": 8})
    rows = sonde.json("diff", "-normalize", *files)["rows"]
    assert [(row["flat"], row["flat_detail"]["within_noise"]) for row in rows] == [
        (100_000 * MS, True),
        (-100_000 * MS, True),
    ]


@pytest.mark.parametrize(
    ("rate", "size", "status"),
    [
        (524288, 64, 1),  # Two samples against three.
        (1, 64, 3),  # Exact.
        (524288, 2**24, 3),  # Objects this large are always sampled.
    ],
)
def test_heap_noise_follows_the_rate_and_the_object_size(sonde, rate, size, status):
    objects = max(1, 524288 // size)
    files = [
        write_profile(
            f"{n}.pb.gz", [("f", (n * objects, n * objects * size))], HEAP, ("space", "bytes", rate)
        )
        for n in (2, 3)
    ]
    sonde("diff", "--fail-above=10%", *files, status=status)


@pytest.mark.parametrize(("fraction", "status"), [(1, 3), (50, 1)])
def test_lock_noise_follows_the_recorded_fraction(sonde, fraction, status):
    types = ("contentions", "count"), ("delay", "nanoseconds")
    period, facts = ("contentions", "count", 1), [f"#sonde:mutex_fraction={fraction}"]
    files = [
        write_profile(f"{n}.pb.gz", [("f", (n, n * MS))], types, period, facts) for n in (500, 750)
    ]
    sonde("diff", "--fail-above=10%", *files, status=status)


def test_chance_alone_passes_the_margin_one_time_in_twenty(sonde):
    chance = random.Random(5)

    def sampled():
        counts = dict.fromkeys((f"f{n}" for n in range(1000)), 0)
        for name in chance.choices(list(counts), k=100_000):
            counts[name] += 1
        return counts

    rows = sonde.json("diff", *pair(sampled(), sampled()))["rows"]
    assert 25 <= sum(not row["flat_detail"]["within_noise"] for row in rows) <= 70


def test_several_files_on_each_side(sonde):
    base, new = pair({"f": 100}, {"f": 150})
    total = sonde.json("diff", "-base", base, "-base", base, new, new)["total_detail"]
    assert (total["base"], total["new"]) == (2000 * MS, 3000 * MS)


def test_profiles_of_different_kinds(sonde):
    cpu = write_cpu_profile("cpu.pb.gz", {"f": 1})
    heap = write_profile("heap.pb.gz", [("f", (1, 8))], HEAP, ("space", "bytes", 1))
    assert "cannot compare" in sonde("diff", cpu, heap, status=1).stderr
    assert "two profiles" in sonde("diff", cpu, status=2).stderr
