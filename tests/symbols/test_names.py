"""Names, lines and inline chains, from every form in which toolchains leave them."""

import json
import os
import random
import re
import shutil
import socket
from pathlib import Path

import pytest

from support import free_port, program, run, tool, wait_until

SHAPES = Path(__file__).resolve().parent / "programs/shapes.cc"
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"


def lookup(file, addresses, *flags, **options):
    listed = "".join(f"{address:#x}\n" for address in addresses)
    return json.loads(run(program("symbol_lookup"), file, *flags, input=listed, **options).stdout)


def symbols(file, *flags):
    """Each symbol's addresses, as binutils sees them."""
    rows = [line.split() for line in run(tool("nm"), "-S", *flags, file).stdout.splitlines()]
    spans = [(row[3], int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4]
    return {name.split("@")[0]: range(start, start + size) for name, start, size in spans}


def section(file, name):
    table = run(tool("readelf"), "-SW", file).stdout
    start, size = re.search(rf" {re.escape(name)} +\w+ +(\w+) \w+ (\w+)", table).groups()
    return range(int(start, 16), int(start, 16) + int(size, 16))


def chains(found):
    return {tuple(frame["name"] for frame in chain) for chain in found["answers"]}


def line_of(mark):
    return next(n for n, line in enumerate(SHAPES.read_text().splitlines(), 1) if mark in line)


def build(*flags, compiler="g++", name="shapes"):
    run(tool(compiler), "-O2", "-g", "-pthread", *flags, os.path.relpath(SHAPES), "-o", name)
    return Path(name).absolute()


def split(binary, debug):
    Path(debug).parent.mkdir(parents=True, exist_ok=True)
    run(tool("objcopy"), "--only-keep-debug", binary, debug)
    run(tool("strip"), binary)


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run(tool("readelf"), "-n", binary).stdout)[1]


def assert_fully_named(binary, **options):
    found = lookup(binary, section(binary, ".text"), **options)
    assert (found["quality"], found["advice"]) == ("lines", "")
    inlined = ("geometry::Box<int>::fill", "geometry::middle", "geometry::outer")
    assert chains(found) >= {
        inlined,
        ("geometry::Box<double>::fill", "geometry::middle", "geometry::outer"),
        ("geometry::(anonymous namespace)::hidden<unsigned long>", "geometry::outer"),
        ("geometry::(anonymous namespace)::hidden<char>", "geometry::outer"),
        ("geometry::apart<1>",),
        ("geometry::apart<2>",),
        ("local_after_export",),
    }
    assert any(c[0] == "geometry::Box<short>::fill" and "operator()" in c[1] for c in chains(found))
    assert len({name for c in chains(found) for name in c if name.startswith("twice<")}) == 2
    chain = next(c for c in found["answers"] if tuple(f["name"] for f in c) == inlined)
    marks = ["the innermost line", "the middle line", "the outer line"]
    assert [frame["line"] for frame in chain] == [line_of(mark) for mark in marks]
    assert {frame["file"] for frame in chain} == {str(SHAPES)}
    assert chain[-1]["start_line"] == line_of("the start line")
    assert chain[-1]["system_name"] == "_ZN8geometry5outerEi"


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", "-gdwarf-5"),
        ("g++", "-gdwarf-4 -no-pie"),
        ("g++", "-gz=zlib"),
        ("g++", "-flto"),
        ("g++", "-gsplit-dwarf"),
        ("g++", "-Wl,--compress-debug-sections=zlib-gnu"),
        ("g++", "-Wl,--compress-debug-sections=zstd"),
        ("clang++", "-gdwarf-5"),
        ("clang++", "-gdwarf-4 -ffunction-sections -Wl,--gc-sections"),
    ],
)
def test_dwarf_in_the_file(compiler, flags):
    if "zstd" in flags and "zstd" not in run("ld", "--help").stdout:
        pytest.skip("the linker compresses with zstd from binutils 2.40 on")
    assert_fully_named(build(*flags.split(), compiler=compiler))


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "checksum"])
def test_debuglink_is_followed_only_to_the_same_build(flags):
    binary = build(*flags)
    split(binary, ".debug/shapes.dbg")
    run(tool("objcopy"), "--add-gnu-debuglink=.debug/shapes.dbg", binary)
    assert_fully_named(binary)

    split(build(*flags, "-O1", name="other"), ".debug/shapes.dbg")
    assert lookup(binary, [])["quality"] == "exports"


def test_debug_file_is_found_by_build_id():
    binary = build()
    identity = build_id(binary)
    split(binary, f"store/.build-id/{identity[:2]}/{identity[2:]}.debug")
    assert_fully_named(binary, env={"SONDE_SYMBOL_PATH": "absent::store"})


def share_debug_info():
    binary = build()
    run(tool("dwz"), "-m", "common.debug", "-M", "common.debug", binary, shutil.copy(binary, "two"))
    return binary


def test_dwz_shared_file_is_used_and_missed():
    binary = share_debug_info()
    run(tool("objcopy"), "--compress-debug-sections", binary)
    assert_fully_named(binary, cwd="/")

    os.remove("common.debug")
    found = lookup(binary, section(binary, ".text"))
    assert ("geometry::outer",) in chains(found)
    assert "dwz" in found["advice"]


def test_debuginfod_supplies_the_debug_file_and_its_shared_part(background, tmp_path):
    binary = share_debug_info()
    split(binary, "served/shapes.debug")
    shutil.move("common.debug", "served/common.debug")
    port = free_port()
    server = [tool("debuginfod"), "-F", "-d", ":memory:", "-p", port, tmp_path / "served"]
    background(*server, env={"LD_PRELOAD": program("loopback_only.so")})
    url = f"http://127.0.0.1:{port}"

    def indexed(file):
        asked = f"{url}/buildid/{build_id(file)}/debuginfo"
        return run(tool("curl"), "-sfo", "/dev/null", asked, status=None).returncode == 0

    wait_until(lambda: indexed(binary) and indexed("served/common.debug"), "the server's scan")
    env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
    assert_fully_named(binary, env=env)


@pytest.mark.slow
def test_silent_debuginfod_server_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
        assert "did not answer in time" in lookup("/usr/bin/sleep", [], env=env)["advice"]


def test_symbol_table_alone_names_functions():
    binary = build("-g0")
    found = lookup(binary, section(binary, ".text"))
    assert chains(found) >= {("geometry::apart<1>",), ("local_after_export",), ("main",)}
    assert found["quality"] == "functions"
    assert "-g" in found["advice"]


def test_stripped_function_is_named_by_its_start_never_by_a_neighbour():
    binary = build("-rdynamic", "-fno-toplevel-reorder")
    spans = symbols(binary)
    run(tool("strip"), binary)
    local = spans["_ZL18local_after_exporti"]
    assert chains(lookup(binary, local)) == {(f"shapes+{local.start:#x}",)}
    found = lookup(binary, spans["exported"])
    assert (chains(found), found["quality"]) == ({("exported",)}, "exports")


def test_mini_debug_info_names_local_functions():
    binary = build()
    local = symbols(binary)["_ZL18local_after_exporti"]
    split(binary, "mini")
    run(tool("strip"), "--strip-debug", "mini")
    run(tool("xz"), "mini")
    run(tool("objcopy"), "--add-section", ".gnu_debugdata=mini.xz", binary)
    assert chains(lookup(binary, local)) == {("local_after_export",)}


@pytest.mark.parametrize(
    ("flags", "stubs"), [([], ".plt"), (["-fcf-protection", "-Wl,-z,ibtplt"], ".plt.sec")]
)
def test_plt_stubs_are_named_after_their_targets(flags, stubs):
    binary = build(*flags)
    assert ("puts@plt",) in chains(lookup(binary, section(binary, stubs)))


def test_globals_are_named_with_an_offset_when_inside():
    binary = build()
    spans = symbols(binary)
    asked = [spans["_ZN8geometry9lone_lockE"].start, spans["table"].start + 64, spans["main"].start]
    assert lookup(binary, asked, "--data")["answers"] == ["geometry::lone_lock", "table+0x40", None]


def test_public_name_wins_among_aliases():
    names = ["malloc", "free", "read", "open", "fwrite", "raise", "pthread_mutex_lock", "nanosleep"]
    spans = symbols(LIBC, "-D")
    found = lookup(LIBC, [spans[name].start for name in names])
    assert [chain[-1]["name"] for chain in found["answers"]] == names


def test_libc_lines_agree_with_llvm():
    addresses = random.Random(1).sample(section(LIBC, ".text"), 1000)
    found = lookup(LIBC, addresses)
    if found["quality"] != "lines":
        pytest.skip("libc's debug symbols are not installed")
    listed = "".join(f"{address:#x}\n" for address in addresses)
    theirs = run(tool("llvm-symbolizer"), "--output-style=JSON", "-e", LIBC, input=listed).stdout
    expected = [[f["Line"] for f in json.loads(line)["Symbol"]] for line in theirs.splitlines()]
    assert [[frame["line"] for frame in chain] for chain in found["answers"]] == expected


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_instances_stay_apart(flags):
    run(tool("rustc"), "-O", "-g", *flags, SHAPES.with_suffix(".rs"))
    own = [span for name, span in symbols("shapes").items() if "6shapes" in name]
    found = chains(lookup("shapes", [address for span in own for address in span]))
    names = {name.replace("::<", "<") for chain in found for name in chain}
    assert names >= {"shapes::plain", "shapes::apart<u8>", "shapes::apart<u64>"}
    assert names >= {"shapes::inlined<u8>", "shapes::inlined<u64>"}


def test_linkage_tells_what_hides_from_the_agent():
    def linkage(*flags):
        found = lookup(build(*flags), [])
        return found["static"], found["allocator"]

    assert linkage() == (False, None)
    assert linkage("-static") == (True, None)
    assert linkage("-static-pie") == (True, None)
    assert linkage("-Wl,--no-as-needed", "-ljemalloc") == (False, None)
    assert linkage("-s", "-umalloc", "-l:libjemalloc_pic.a") == (False, "jemalloc")


def test_files_that_are_not_objects_are_explained():
    Path("script").write_text("#!/bin/sh\necho this is no ELF file\n")
    os.mkfifo("pipe")
    for name, cause in [("absent", "No such file"), ("script", "format"), ("pipe", "format")]:
        found = lookup(name, [0x1234])
        assert (found["quality"], chains(found)) == ("no file", {(f"{name}+0x1234",)})
        assert cause in found["advice"]


@pytest.mark.slow
def test_damaged_files_still_get_an_answer_for_each_address():
    whole = build().read_bytes()
    addresses = section("shapes", ".text")[::7]
    generator = random.Random(2)
    for _ in range(150):
        damaged = bytearray(whole[: generator.choice([len(whole)] * 9 + [len(whole) // 2])])
        for _ in range(generator.choice([1, 10, 100])):
            damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        Path("damaged").write_bytes(damaged)
        assert len(lookup("damaged", addresses)["answers"]) == len(addresses)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_assembly_labels_reach_to_the_next_symbol(linker):
    Path("loops.s").write_text(
        ".text; .globl bare, typed, sized; .type typed, @function; .type sized, @function\n"
        "bare: nop; bare.loop: nop\n"
        "typed: nop; nop\n"
        "sized: nop; inside: nop; .size sized, 2\n"
        "local: nop; nop\n"
        ".cfi_startproc; nop; .cfi_endproc\n"
    )
    run(tool("cc"), "-shared", f"-fuse-ld={linker}", "loops.s", "-o", "loops.so")
    start = symbols("loops.so")["sized"].start - 4
    found = [chain[0]["name"] for chain in lookup("loops.so", range(start, start + 9))["answers"]]
    named = [name for name in ("bare", "typed", "sized", "local") for _ in range(2)]
    assert found == [*named, f"loops.so+{start + 8:#x}"]
