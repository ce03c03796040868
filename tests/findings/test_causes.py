"""The first screen leads from a finding to its cause."""

import re
from pathlib import Path

import pytest

from support import Profile, run, tool

REGEX_USER = """
#include <regex>
bool matches(const char *pattern, const char *text) {
    return std::regex_match(text, std::regex(pattern));
}
"""


def by_id(sonde, *source, **options):
    report = sonde.json("report", *source, **options)
    return {finding["id"]: finding for finding in report["findings"]}


def amounts(finding):
    return {row["name"]: row["flat"] for row in finding["rows"]}


def spread(callers, total):
    """Folded stacks in which `total` is spread over as many functions."""
    prefix = callers.rpartition(";")[2].replace("+0x", "_")
    return "".join(f"{callers};{prefix}_{i} 1\n" for i in range(total))


def test_phases_are_the_branches_and_a_large_one_is_divided(sonde):
    stacks = (
        spread("_start;main;drive;parse", 30)
        + spread("_start;main;drive;backend;app+0x10;optimize", 40)
        + spread("_start;main;drive;backend;emit", 28)
        + spread("_start;main;options", 2)
    )
    found = by_id(sonde, "-", input=stacks)
    assert amounts(found["phases"]) == {"optimize": 40, "parse": 30, "emit": 28}
    assert "libraries" not in found
    screen = sonde("report", "-", input=stacks).stdout
    assert "40%  optimize ← … ← backend\n" in screen
    assert "28%  emit ← backend\n" in screen


def test_a_stripped_program_has_unnamed_phases(sonde):
    stacks = spread("app+0x10;app+0x20", 60) + spread("app+0x10;app+0x30", 40)
    assert amounts(by_id(sonde, "-", input=stacks)["phases"]) == {"app+0x20": 60, "app+0x30": 40}


def test_a_profile_with_a_hot_function_has_no_phases(sonde):
    stacks = spread("main;parse", 20) + spread("main;emit", 20) + "main;hot 60\n"
    assert "phases" not in by_id(sonde, "-", input=stacks)


@pytest.mark.parametrize(
    ("stack", "row"),
    [
        ("main;work", "work ← main"),
        ("main;work;work", "work ← main"),
        ("main;app+0x10;work", "work ← … ← main"),
        ("main;std::sort;work", "work ← … ← main"),
        ("main;write;__libc_write", "__libc_write ← … ← main"),
    ],
)
def test_an_arrow_shows_the_frames_that_it_skips(sonde, stack, row):
    assert f"100%  {row}\n" in sonde("report", "-", input=f"{stack} 1\n").stdout


def test_only_the_stripped_files_that_matter_are_named(sonde):
    library = """
    static volatile unsigned long sum;
    __attribute__((noinline)) static void inner(void (*then)(void)) { BODY; sum++; }
    void NAME(void (*then)(void)) { inner(then); sum++; }
    """
    bodies = {"hot": "for (long i = 0; i < 200000000; i++) sum += i", "relay": "then()"}
    for name, body in bodies.items():
        Path(f"{name}.c").write_text(library.replace("BODY", body).replace("NAME", name))
        run(tool("cc"), "-O1", "-s", "-shared", "-fPIC", "-o", f"lib{name}.so", f"{name}.c")
    Path("main.c").write_text(
        "void hot(void *), relay(void (*)(void));\n"
        "static void work(void) { hot(0); }\n"
        "int main(void) { relay(work); }\n"
    )
    run(tool("cc"), "-g", "main.c", "-L.", "-lhot", "-lrelay", f"-Wl,-rpath,{Path.cwd()}")
    recording = sonde.record("./a.out")
    assert any(name.startswith("librelay.so+0x") for name in recording.profile().functions)
    assert by_id(sonde, recording.folder)["symbols"]["text"].startswith("libhot.so: only")
    assert "librelay" not in recording.stderr


@pytest.mark.slow
def test_clangs_first_screen_has_its_phases_and_libraries(sonde):
    Path("user.cpp").write_text(REGEX_USER)
    recording = sonde.record(tool("clang++"), "-O2", "-c", "user.cpp")
    found, cpu = by_id(sonde, recording.folder), recording.profile()
    screen = sonde("report", recording.folder).stdout
    assert len(screen.splitlines()) <= 40
    table = screen.partition("By phase")[2].partition("By library")[0]
    assert re.search(r"clang::(Parse|Sema)", table)
    assert "llvm::" in table

    phases = found["phases"]
    assert 0.6 * cpu.total() < sum(amounts(phases).values()) <= cpu.total()
    assert all(row["flat"] <= cpu.cum(row["name"]) for row in phases["rows"])
    assert re.search(r"^By library +\d+% libLLVM.*% libclang", screen, re.M)
    for name, amount in amounts(found["libraries"]).items():
        assert amount == cpu.total(where=lambda s, name=name: leaf_file(s) == name)
    names = found["symbols"]["text"].partition(":")[0].split(", ")
    assert {"libLLVM", "libclang"} <= {re.match(r"[A-Za-z]*", name)[0] for name in names}
    # Chance may give another file a twentieth of some result, and only then is it named.
    for name in names:
        assert largest_unnamed_share(recording.folder, name) >= 0.05, name


def largest_unnamed_share(folder, file):
    def is_unnamed(sample):
        return any(function.startswith(f"{file}+0x") for function in sample.stack)

    profiles = [Profile(path) for path in folder.glob("*.pb.gz")]
    return max(
        profile.total(kind, is_unnamed) / (profile.total(kind) or 1)
        for profile in profiles
        for kind in profile.types
    )


def leaf_file(sample):
    mapping = sample.frames[0].mapping
    return Path(mapping.file).name if mapping else "[unknown]"


def test_rustcs_first_screen_blames_nothing_that_was_not_seen(sonde):
    recording = sonde.record(tool("rustc"), "-O", Path(__file__).parent / "programs/ledger.rs")
    screen = " ".join(sonde("report", recording.folder).stdout.split())
    peak = sonde.json("memory", "--peak", recording.folder)
    for account in peak["allocators"]:
        assert not account["is_fragmented"] or account["estimated_bytes"] < account["bytes"] / 2
    # rustup's build has jemalloc inside it. A distribution's uses malloc, and its heap is seen.
    if "linked in statically" in screen:
        assert "(only the part seen)" in screen or "Live heap" not in screen
        assert not re.search("not live heap|--heap-rate", screen)
    else:
        assert by_id(sonde, recording.folder)["allocs"]["total"] > 10 << 20
