"""Reading large profiles, beside `go tool pprof` (takes some minutes)."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Bench, Command, Spread, Usage, measure

FUNCTIONS = 30_000


def made_profile(bench: Bench, stacks: int, seed: int) -> Path:
    """Kept beside the build, as making these takes longer than reading them."""
    path = bench.sonde.parents[1] / "bench-profiles" / f"{stacks}-{seed}.pb.gz"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        maker, draft = bench.shared("bench/make_profile.py"), path.with_suffix(".tmp")
        measure(Command([sys.executable, maker, draft, stacks, FUNCTIONS, seed]))
        draft.rename(path)
    return path


def rounds_of(bench: Bench, *words: object) -> list[Usage]:
    return [measure(Command([bench.sonde, *words])) for _ in range(bench.rounds)]


def beside_pprof(
    bench: Bench, job: str, speedup: int, *words: object, by_cpu: bool = False
) -> list[Usage]:
    """Both take the same command line. pprof runs once: it is the slow side."""
    go = bench.tool("go")
    version = measure(Command([go, "env", "GOVERSION"])).stdout.strip()
    pprof = measure(Command([go, "tool", "-n", "pprof"])).stdout.strip()
    theirs = measure(Command([pprof, *words]))
    ours = rounds_of(bench, *words)
    wall = Spread.of(usage.wall for usage in ours)
    cpu = Spread.of(usage.cpu for usage in ours).median
    factor = theirs.cpu / cpu if by_cpu else theirs.wall / wall.median
    gain = "less CPU time" if by_cpu else "faster"
    beside = f"pprof of {version}: {theirs.wall:.1f} s ({theirs.cpu:.1f} s of CPU)"
    result = f"{wall:.2f} s ({cpu:.2f} s of CPU), {factor:.0f}× {gain}"
    bench.row(f"{job}: time", result, f"{speedup}× {gain}", factor >= speedup, beside)
    memory = max(usage.max_rss for usage in ours)
    share = memory / theirs.max_rss
    result = f"{memory / 1e6:.0f} MB, {share:.2f} of pprof's"
    beside = f"pprof: {theirs.max_rss / 1e6:.0f} MB"
    bench.row(f"{job}: memory", result, "a third", share <= 1 / 3, beside)
    return ours


def scaling(bench: Bench, job: str, small: list[Usage], large: list[Usage]) -> None:
    time = min(usage.cpu for usage in large) / min(usage.cpu for usage in small)
    memory = large[0].max_rss / small[0].max_rss
    result = f"{time:.1f}× the time, {memory:.1f}× the memory"
    bench.row(f"{job}: ten times the input", result, "at most 12×", max(time, memory) <= 12)


def run(bench: Bench) -> None:
    sizes = [(500_000, 1), (50_000, 1), *((10_000, seed) for seed in range(100))]
    with ThreadPoolExecutor(2) as pool:
        large, small, *parts = pool.map(lambda size: made_profile(bench, *size), sizes)

    top = beside_pprof(bench, "`top`, 500,000 stacks", 75, "-top", large)
    scaling(bench, "`top`", rounds_of(bench, "-top", small), top)
    merge = "-proto", "-output", "merged.pb.gz"
    job = "Merge 100 files of 10,000 stacks"
    merged = beside_pprof(bench, job, 25, *merge, *parts, by_cpu=True)
    scaling(bench, "Merge", rounds_of(bench, *merge, *parts[:10]), merged)
