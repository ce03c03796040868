"""`sonde disasm`, against objdump, addr2line and `go tool pprof -disasm`."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import SONDE, go_pprof, run, tool
from support.writer import Line, Place, write_profile

SOURCE = r"""
static volatile unsigned long sum;
static inline void mix(long steps) { for (long i = 0; i < steps; i++) sum += i * i; }
__attribute__((noinline)) static void churn(int is_new) {
    if (is_new)
        __asm__("kmovd %k0, %eax; vpcmpeqb 64(%rdi), %ymm16, %k1; rdpkru; rdsspq %rax;"
                "vpternlogd $0xde, 0x1234(%rdi,%rsi), %ymm17, %ymm18; vpdpbusd %zmm1, %zmm2, %zmm3;"
                "vaddps {rn-sae}, %zmm1, %zmm2, %zmm3; gf2p8affineqb $1, %xmm1, %xmm2; vzeroupper");
    mix(300000000); /* The whole loop is inlined, so every sample is in mix. */
}
__attribute__((noinline)) static void descend(int depth, int is_new) {
    depth > 0 ? descend(depth - 1, is_new) : churn(is_new);
    sum++;
}
int main(int argc, char **argv) { descend(argc + 2, argc > 5); return 0; }
"""
LINKS = {"pie": [], "fixed": ["-no-pie"], "lld": ["-fuse-ld=lld"]}


def build(path, *flags):
    path.with_suffix(".c").write_text(SOURCE)
    run(tool("cc"), "-O1", "-g", *flags, "-o", path, path.with_suffix(".c"))
    return path


@pytest.fixture(scope="module", params=LINKS)
def recorded(request, module_sonde, tmp_path_factory):
    binary = build(tmp_path_factory.mktemp("disasm") / "app", *LINKS[request.param])
    return binary, module_sonde.record(binary)


def objdump(binary, function):
    listing = run(tool("objdump"), f"--disassemble={function}", "--no-show-raw-insn", binary).stdout
    return {int(at, 16): word for at, word in re.findall(r"^ +(\w+):\t(\S+)", listing, re.M)}


def routine(sonde, *arguments):
    (row,) = sonde.json("disasm", *arguments)["rows"]
    return row


def test_instructions_and_lines_are_those_of_binutils(sonde, recorded):
    binary, recording = recorded
    instructions = routine(sonde, "^churn$", recording.folder)["instructions"]
    expected = objdump(binary, "churn")
    assert [each["address"] for each in instructions] == list(expected)
    for each in instructions:
        if each["flat"]:
            assert each["text"][:3].strip() == expected[each["address"]][:3]
    places = run(tool("addr2line"), "-e", binary, *map(hex, expected)).stdout
    assert [each["line"] for each in instructions] == list(map(int, re.findall(r":(\d+)", places)))


def test_costs_are_those_of_the_samples(sonde, recorded):
    _, recording = recorded
    cpu = recording.profile()
    churn = routine(sonde, "^mix$", recording.folder)
    assert churn["name"] == "churn"
    assert churn["flat"] == sum(each["flat"] for each in churn["instructions"]) == cpu.cum("churn")
    descend = routine(sonde, "descend", recording.folder)
    assert descend["cum"] == cpu.cum("descend") > 0
    (call,) = (each for each in descend["instructions"] if each["target"] == "churn")
    assert (call["text"][:4], call["cum"]) == ("call", cpu.cum("churn"))


def test_costs_are_those_of_pprof(sonde, tmp_path):
    # Go's pprof finds the code of a C program only at a fixed address.
    binary = build(tmp_path / "app", "-no-pie")
    recording = sonde.record(binary)
    arguments = ["-disasm=churn", "-unit=ms", binary, recording.folder / "cpu.pb.gz"]

    def costs(listing):
        return re.findall(r"^ +(\d+ms) +(\d+ms) +([0-9a-f]+):", listing, re.M)

    assert costs(sonde(*arguments).stdout) == costs(go_pprof(*arguments).stdout) != []


def test_the_shell_and_intels_syntax(sonde, recorded):
    _, recording = recorded
    listing = sonde("disasm", "churn", recording.folder).stdout
    assert re.search(r"%r.*;mix app\.c:3$", listing, re.M)
    assert listing in sonde("shell", recording.folder, input="disasm churn\n").stdout
    assert "qword ptr" in sonde("-disasm=churn", "-intel_syntax", recording.folder).stdout
    assert "no matches" in sonde("disasm", "absent", recording.folder, status=1).stderr


@pytest.mark.parametrize(
    ("link", "loss"), [*((link, "--strip-all") for link in LINKS), ("pie", "--strip-sections")]
)
def test_an_unnamed_function_has_one_row_and_the_files_own_addresses(sonde, tmp_path, link, loss):
    binary = build(tmp_path / "whole", *LINKS[link])
    run(tool("llvm-objcopy"), loss, binary, "app")
    expected = objdump(binary, "churn")
    name = f"app+{min(expected):#x}"
    recording = sonde.record("./app")
    assert sonde.top(recording.folder)["rows"][0]["name"] == name
    instructions = routine(sonde, name, recording.folder)["instructions"]
    assert [each["address"] for each in instructions] == list(expected)
    by_address = Counter()
    for row in sonde.top("-addresses", recording.folder)["rows"]:
        if row["name"].endswith(name):
            by_address[int(row["name"].split()[0], 16)] += row["flat"]
    assert by_address == Counter({each["address"]: each["flat"] for each in instructions})


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_builds_code_is_never_shown(sonde, tmp_path, build_id):
    binary = build(tmp_path / "app", f"-Wl,--build-id={build_id}")
    recording = sonde.record(binary)
    shutil.copy(binary, "kept")
    build(binary, "-O0", f"-Wl,--build-id={build_id}")
    assert "another build" in sonde("disasm", "churn", recording.folder, status=1).stderr
    instructions = routine(sonde, "churn", "kept", recording.folder)["instructions"]
    assert [each["address"] for each in instructions] == list(objdump(Path("kept"), "churn"))


def test_a_profile_without_addresses_says_so(sonde):
    assert "no file or address" in sonde("disasm", "f", "-", input="main;f 1\n", status=1).stderr


def test_capstone_is_not_loaded_at_the_start():
    assert "capstone" not in run(tool("objdump"), "-p", SONDE).stdout


FOREIGN = """
void outer(long), *table[4];
__attribute__((noinline, visibility("hidden"))) long inner(long n) { return n * n; }
long caller(long n) { while (n % 7) n = inner(n) + 1; outer(n); return (long)table[n]; }
"""


@pytest.mark.parametrize(
    ("target", "flags"),
    [("x86_64", ()), ("aarch64", ()), ("aarch64", ("-mbranch-protection=standard",))],
)
def test_either_processors_code_is_read(sonde, target, flags):
    """With protected branches, arm64's stubs are longer."""
    Path("lib.c").write_text(FOREIGN)
    how = ("-O1", "-fPIC", "-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,-z,pac-plt" * len(flags))
    run(tool("clang"), f"--target={target}-linux-gnu", *filter(None, how), *flags, "lib.c")
    listing = run(
        tool("llvm-objdump"), "--disassemble-symbols=caller", "--no-show-raw-insn", "a.out"
    )
    expected = re.findall(r"^ +(\w+): +\t(\S+)[^<\n]*(?:<([\w@]+)>)?", listing.stdout, re.M)
    place = Place((Line("caller"),), int(expected[0][0], 16), str(Path("a.out").absolute()))
    profile = write_profile("foreign.pb.gz", [([place], (1, 10**7))])
    instructions = routine(sonde, "caller", profile)["instructions"]
    assert [each["address"] for each in instructions] == [int(at, 16) for at, _, _ in expected]
    assert instructions[0]["flat"] == 10**7
    assert [each["target"] or "" for each in instructions] == [name for _, _, name in expected]
    assert {each["target"] for each in instructions} == {None, "inner", "outer@plt"}
    assert any(each["text"].startswith(("bl ", "callq ")) for each in instructions)
