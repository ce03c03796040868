"""malloc and free of an allocator that is linked in, against the same program bare."""

from harness import Bench, Command, measure, side_by_side
from suites._peers import printed, with_env

PAIRS = 20_000_000
GOAL_NS = 3.5
# How to link each, and how to turn its own sampler on.
ALLOCATORS = {
    "jemalloc": (["-l:libjemalloc_pic.a", "-lm"], {"MALLOC_CONF": "prof:true"}),
    "tcmalloc": (
        ["-no-pie", "-l:libtcmalloc.a", "-lstdc++", "-lunwind", "-lm"],
        {"TCMALLOC_SAMPLE_PARAMETER": "524288"},
    ),
}


def run(bench: Bench) -> None:
    source = bench.shared("bench/malloc_pairs.c")
    for name, (libraries, sampler) in ALLOCATORS.items():
        measure(Command([bench.tool("cc"), "-O2", "-pthread", source, *libraries, "-o", name]))
        bare = Command([bench.folder / name, 1, PAIRS])
        others = {"sonde": bench.profiled(bare), "its own sampler": with_env(bare, **sampler)}
        result = side_by_side(bare, others, bench.rounds)
        added = result.added("sonde", printed)
        beside = [f"bare {result.value('bare', printed).median:.1f} ns"] + [
            f"{other} {result.added(other, printed):+.1f} ns"
            for other in ("control", "its own sampler")
        ]
        bench.row(
            f"{name}, added to a pair",
            f"{added:.1f} ns",
            f"{GOAL_NS} ns",
            added.median <= GOAL_NS,
            "; ".join(beside),
        )
