"""-fold_runtime on real stacks, since a list of names goes stale without notice."""

import re
from pathlib import Path

import pytest

from support import Profile, free_port, program, run, tool, wait_for_port, wait_until
from support.writer import Line, Place, write_profile

PROGRAMS = Path(__file__).parent / "programs"

# Looser than the list under test, and made without it. A container's own work is no internal.
INTERNAL = re.compile(r"(?i)alloc|free|operator (new|del)|mutex|futex|pthread_|lock\b|^runtime\.")
NOT_INTERNAL = re.compile(r"<?(alloc::vec|std::(vector|_Vector|_Rb_tree|_Sp_|__shared))|clock")
USER = re.compile(r"(main\.|runtime_load::)?use[_A-Z]")


def folded(sonde, *source):
    sonde("convert", "-fold_runtime", "-o", "folded.pb.gz", *source)
    return Profile("folded.pb.gz")


def ends_in_internals(sample):
    """Whether one of the test program's own functions is running something of the runtime's."""
    leaf = re.sub(r"(?<=\w)<.*>", "", sample.stack[0])
    is_internal = INTERNAL.search(leaf) and not NOT_INTERNAL.match(leaf) and not USER.match(leaf)
    return is_internal and any(USER.match(name) for name in sample.stack)


def assert_internals_are_folded(sonde, source):
    before, after = Profile(source), folded(sonde, source)
    assert before.total(where=ends_in_internals) > 0
    # A sample may land in an inlined accessor that only has such a word in its name.
    left = {sample.stack[0] for sample in after.samples if ends_in_internals(sample)}
    assert after.total(where=ends_in_internals) <= 0.05 * before.total(), left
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
    user = next(name for name in allocations.functions if name.endswith("use_containers"))
    assert allocations.flat(user) == allocations.cum(user) > 0


@pytest.mark.slow
def test_go_from_its_own_server(sonde, background):
    run(tool("go"), "build", "-o", "server", PROGRAMS / "go_server.go")
    port = free_port()
    background("./server", f"127.0.0.1:{port}")
    wait_for_port(port)

    def has_sampled_internals():
        sonde("convert", "-seconds=1", "-o", "cpu.pb.gz", f"127.0.0.1:{port}")
        return Profile("cpu.pb.gz").total(where=ends_in_internals) > 0

    wait_until(has_sampled_internals, "a sample inside Go's runtime")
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


def test_thread_of_the_runtime_is_not_charged_to_the_start_of_threads(sonde):
    start = [Place((Line(name),), binary="/lib/libc.so.6") for name in ("clone3", "start_thread")]
    result = folded(sonde, write_profile("in", [([*start, JEMALLOC, LIBC], (1, 1))]))
    assert len(result.samples[0].stack) == 4
