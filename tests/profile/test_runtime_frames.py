"""-fold_runtime on real stacks, since a list of names goes stale without notice."""

import re
from pathlib import Path

import pytest

from support import Profile, free_port, program, run, tool, wait_for_port
from support.writer import Line, Place, write_profile

PROGRAMS = Path(__file__).parent / "programs"

# Looser than the list under test, and made without it.
INTERNAL = re.compile(
    r"alloc(?!::vec)|free|operator (new|delete)|raw_vec|mutex|rwlock|futex|pthread_|_lock|^runtime\.",
    re.IGNORECASE,
)


def folded(sonde, *source):
    sonde("convert", "-fold_runtime", "-o", "folded.pb.gz", *source)
    return Profile("folded.pb.gz")


def names_below_users(profile):
    """What each sample runs inside one of the test program's own functions, leaf first."""
    for sample in profile.samples:
        for depth, name in enumerate(sample.stack):
            if re.match(r"(main\.|runtime_load::)?use[_A-Z]", name):
                yield [re.sub(r"(?<=\w)<.*>", "", inner) for inner in sample.stack[:depth]]


def assert_internals_are_folded(sonde, source):
    before, after = Profile(source), folded(sonde, source)
    assert any(stack and INTERNAL.search(stack[0]) for stack in names_below_users(before))
    assert [s for s in names_below_users(after) if s and INTERNAL.search(s[0])] == []
    assert after.total() == before.total()


@pytest.mark.parametrize(
    "allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
)
@pytest.mark.unsanitized("it preloads an allocator")
def test_c_and_cpp(sonde, allocator):
    recording = sonde.record(
        program("runtime_load"), settings=["--cpu-hz", 250], env={"LD_PRELOAD": allocator}
    )
    assert_internals_are_folded(sonde, recording.folder / "cpu.pb.gz")
    allocations = folded(sonde, "--profile=allocs", recording.folder)
    assert allocations.flat("use_containers") == allocations.cum("use_containers") > 0


@pytest.mark.slow
def test_rust(sonde):
    run(tool("rustc"), "-O", "-g", "-o", "load", PROGRAMS / "runtime_load.rs")
    recording = sonde.record("./load", settings=["--cpu-hz", 250])
    assert_internals_are_folded(sonde, recording.folder / "cpu.pb.gz")
    allocations = folded(sonde, "--profile=allocs", recording.folder)
    assert {tuple(stack) for stack in names_below_users(allocations)} == {()}


@pytest.mark.slow
def test_go_from_its_own_server(sonde, background):
    run(tool("go"), "build", "-o", "server", PROGRAMS / "go_server.go")
    port = free_port()
    background("./server", f"127.0.0.1:{port}")
    wait_for_port(port)
    sonde("convert", "-seconds=2", "-o", "cpu.pb.gz", f"127.0.0.1:{port}")
    assert_internals_are_folded(sonde, "cpu.pb.gz")
    text = sonde.top("-sample_index=alloc_space", f"127.0.0.1:{port}/debug/pprof/heap?debug=1")
    assert text["rows"][0]["name"] == "main.useHeap"


LIBC = Place(address=1, binary="/lib/libc.so.6")
JEMALLOC = Place(address=2, binary="/lib/libjemalloc.so.2")


@pytest.mark.parametrize(
    ("stack", "kept"),
    [
        ("main;malloc;unlisted_helper;mmap", "main"),
        (["main", "work", JEMALLOC, LIBC], "main;work"),
        (["main", "pthread_cond_wait", LIBC], "main"),
        (
            ["main", Place((Line("std::allocator<int>::allocate"), Line("work"))), "new"],
            "main;work",
        ),
        ("main;std::vector<int>::push_back;operator new", "main"),
        ("main;std::vector<int>::push_back", None),
        ("runtime.main;main.work;runtime.mapassign;runtime.memhash", "runtime.main;main.work"),
        ("main;std::allocator_traits<A>::construct;Widget::Widget", None),
        ("main;malloc;__restore_rt;on_signal", None),
        ("runtime.gcBgMarkWorker;runtime.scanobject", None),
    ],
)
def test_only_what_the_program_did_not_write_is_folded(sonde, stack, kept):
    result = folded(sonde, write_profile("in", [(stack, (1, 1))]))
    assert ";".join(reversed(result.samples[0].stack)) == (kept or stack)
