"""Files that the real gperftools and jemalloc write, named from local binaries."""

import shutil
from pathlib import Path

from support import program, run
from support.writer import write_cpu_profile

HOARD = 48 * 65536


def record(library, path=None, **env):
    run(path or program("spin_and_hoard"), env={"LD_PRELOAD": library, **env})


def test_a_gperftools_cpu_profile_is_named_from_the_program(sonde):
    record("libprofiler.so.0", CPUPROFILE="cpu", CPUPROFILE_FREQUENCY="250")
    assert sonde.top("cpu")["rows"][0]["name"] == "spin"
    assert sonde.top("-symbolize=none", "cpu")["rows"][0]["name"] == "[spin_and_hoard]"


def test_a_tcmalloc_heap_profile_is_charged_to_the_caller(sonde):
    record("libtcmalloc.so.4", HEAPPROFILE="heap")
    assert sonde.top(next(Path().glob("heap.*.heap")))["by_name"]["hoard"]["flat"] == HOARD


def test_a_jemalloc_heap_profile_is_charged_to_the_caller(sonde):
    record("libjemalloc.so.2", MALLOC_CONF="prof:true,prof_final:true,lg_prof_sample:0")
    assert sonde.top(next(Path().glob("jeprof.*.heap")))["by_name"]["hoard"]["flat"] == HOARD


def test_a_binary_stands_in_for_a_program_that_has_moved(sonde):
    copy = Path(shutil.copy(program("spin_and_hoard"), "gone")).resolve()
    record("libprofiler.so.0", copy, CPUPROFILE="cpu", CPUPROFILE_FREQUENCY="250")
    copy.unlink()
    assert "gone" in sonde("top", "cpu").stderr
    assert sonde.top(program("spin_and_hoard"), "cpu")["rows"][0]["name"] == "spin"


def test_a_file_of_another_build_is_never_used(sonde):
    binary = program("spin_and_hoard")
    Path("heap").write_text(
        "heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x1101\n"
        f"MAPPED_LIBRARIES:\n0-9000: {binary} (@0) 0123456789abcdef\n"
    )
    for sources in ["heap"], [binary, "heap"]:
        assert "build" in sonde("top", *sources).stderr
        assert list(sonde.top(*sources)["by_name"]) == ["[spin_and_hoard]"]


def test_names_are_demangled_as_asked(sonde):
    Path("stacks").write_text("_ZN2ns3FooIiE3barEi 1\n")
    for mode, name in {
        "": "ns::Foo::bar",
        "demangle=templates": "ns::Foo<int>::bar",
        "demangle=full": "ns::Foo<int>::bar(int)",
        "demangle=none": "_ZN2ns3FooIiE3barEi",
        "none": "_ZN2ns3FooIiE3barEi",
    }.items():
        assert list(sonde.top(f"-symbolize={mode}", "stacks")["by_name"]) == [name]
    source = write_cpu_profile("cpu", {"main": 1})
    assert "remote" in sonde("top", "-symbolize=remot", source, status=2).stderr
