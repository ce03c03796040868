"""malloc and free, against the same allocator bare."""

from harness import Bench, Command, in_turns, measure, side_by_side
from suites._peers import heaptrack, printed, with_env

PAIRS = 12_000_000
LIBRARIES = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc.so.4",
    "mimalloc": "libmimalloc.so.2",
}
OWN_SAMPLERS = {
    "jemalloc": {"MALLOC_CONF": "prof:true"},
    "tcmalloc": {"TCMALLOC_SAMPLE_PARAMETER": "524288"},
}


def compare(bench: Bench, allocator: str, threads: int) -> None:
    bare = Command([bench.folder / "pairs", threads, PAIRS], {"LD_PRELOAD": LIBRARIES[allocator]})
    others = {"sonde": bench.profiled(bare)}
    if allocator in OWN_SAMPLERS:
        others["its own sampler"] = with_env(bare, **OWN_SAMPLERS[allocator])
    if threads == 1:
        result = side_by_side(bare, others, bench.rounds)
    else:  # They must really run at once, or sharing a cache line would cost them nothing.
        result = in_turns(bare, others, bench.rounds)
    ratio = result.ratio("sonde", printed)
    goal = 1.12 if allocator in ("tcmalloc", "mimalloc") else 1.15
    beside = [f"bare {result.value('bare', printed).median:.1f} ns"] + [
        f"{name} {result.ratio(name, printed):.2f}×"
        for name in ["control", *others]
        if name != "sonde"
    ]
    bench.row(
        f"{allocator}, {threads} thread{'s' * (threads > 1)}",
        f"{ratio:.2f}×, +{result.added('sonde', printed).median:.1f} ns",
        f"{goal}×",
        ratio.median <= goal,
        "; ".join(beside),
    )


def run(bench: Bench) -> None:
    source = bench.shared("bench/malloc_pairs.c")
    measure(Command([bench.tool("cc"), "-O2", "-pthread", source, "-o", "pairs"]))
    for allocator in LIBRARIES:
        for threads in (1, 2):
            compare(bench, allocator, threads)

    short = Command([bench.folder / "pairs", 1, PAIRS // 6])
    others = {"sonde": bench.profiled(short, "--heap-rate", 1), "peer": heaptrack(bench, short)}
    result = side_by_side(short, others, min(bench.rounds, 3))
    exact, peer = result.ratio("sonde"), result.ratio("peer")
    bench.row(
        "glibc, every block (`--heap-rate 1`)", f"{exact:.0f}×", beside=f"heaptrack {peer:.0f}×"
    )
