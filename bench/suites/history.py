"""The history: its cost and size on real programs, and a simulated week (takes some minutes)."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

from harness import Bench, Command, Job, Spread, free_port, measure, wait_for_port

# Both edges follow a periodic save, and the first save has loaded the symbols.
SETTLE_S, WINDOW_S = 22, 40
HOUR, WEEK = 3600, 7 * 24 * 3600
SETTINGS: dict[str, list[str]] = {"on": [], "off": ["--history", "0"]}


def measure_window(bench: Bench, name: str, jobs: Mapping[str, Job]) -> None:
    """The agent does the same either way, so the cost is the two collectors' difference."""
    history = bench.folder / f"{name}-on/history.sonde"

    def reading() -> list[float]:
        collectors = [jobs[side].collector_cpu() for side in ("on", "off")]
        return [*collectors, jobs["on"].cpu(), history.stat().st_size]

    time.sleep(SETTLE_S)
    before = reading()
    time.sleep(WINDOW_S)
    on, off, whole, size = (after - first for first, after in zip(before, reading(), strict=True))
    share = 100 * (on - off) / whole
    beside = f"{1000 * (on - off) / WINDOW_S:.2f} ms a second, at {whole / WINDOW_S:.1f} cores"
    bench.row(f"{name}: CPU that the history adds", f"{share:.2f}%", "0.2%", share <= 0.2, beside)
    hourly = size / whole * HOUR / 2**20
    bench.row(f"{name}: an hour of one busy core", f"{hourly:.1f} MiB", beside="new names included")


def start_pair(
    bench: Bench, stack: contextlib.ExitStack, name: str, words: Mapping[str, list[object]]
) -> dict[str, Job]:
    return {
        side: stack.enter_context(
            Job(bench.profiled(Command(words[side]), "-o", f"{name}-{side}", *settings))
        )
        for side, settings in SETTINGS.items()
    }


def redis(bench: Bench) -> None:
    ports = {side: free_port() for side in SETTINGS}
    server: list[object] = [bench.tool("redis-server"), "--bind", "127.0.0.1", "--save", ""]
    client: list[object] = [
        bench.tool("redis-benchmark"),
        "-l",
        "-q",
        "-r",
        100_000,
        "-P",
        16,
        "-t",
        "set,get",
    ]
    with contextlib.ExitStack() as stack:
        jobs = start_pair(
            bench, stack, "redis", {s: [*server, "--port", p] for s, p in ports.items()}
        )
        for port in ports.values():
            wait_for_port(port)
            stack.enter_context(Job(Command([*client, "-p", port])))
        measure_window(bench, "redis", jobs)


def db_bench(bench: Bench) -> None:
    words: list[object] = [
        bench.tool("db_bench"),
        "--benchmarks=overwrite",
        f"--duration={2 * (SETTLE_S + WINDOW_S)}",
    ]
    with contextlib.ExitStack() as stack:
        jobs = start_pair(bench, stack, "db_bench", {s: [*words, f"--db=db-{s}"] for s in SETTINGS})
        measure_window(bench, "db_bench", jobs)


def queries(bench: Bench, folder: Path) -> None:
    ranges = ["..", "1d..3d", "-1h..", "-50m..-20m", "-10m..-599s", "..-30m"]
    for profile in ("cpu", "heap"):
        times = {
            span: Spread.of(
                1000
                * measure(
                    Command([bench.sonde, "top", "--profile", profile, f"{folder}@{span}"])
                ).wall
                for _ in range(bench.rounds)
            )
            for span in ranges
        }
        worst = max(times, key=lambda span: times[span].median)
        best = min(spread.median for spread in times.values())
        bench.row(
            f"`top` of `{profile}` in it, the slowest of {len(ranges)} ranges",
            f"{times[worst]:.0f} ms",
            "200 ms",
            times[worst].median <= 200,
            f"that is `@{worst}`; the quickest takes {best:.0f} ms",
        )


def week(bench: Bench) -> None:
    synth = bench.program("history").with_name("history_synth")
    output = measure(Command([synth, "output=week", 16, WEEK, 3 * HOUR])).stdout
    hours = [[int(word) for word in line.split()] for line in output.splitlines()]
    largest = max(hour[2] for hour in hours) / 2**20
    bench.row(
        "A week of 16 busy cores: the file at its largest",
        f"{largest:.1f} MiB",
        "64 MiB",
        largest <= 64,
    )
    said = measure(Command([bench.sonde, "top", "week@-3600.05s..-3599.95s"])).stderr
    bench.row(
        "Its latest hour", "widened" if said else "at full detail", "at full detail", not said
    )
    share = 100 * (hours[-1][3] - hours[-4][3]) / 1e9 / (3 * HOUR * 16)
    bench.row(
        "CPU of writing its last three hours, rewrites included",
        f"{share:.3f}%",
        "0.2%",
        share <= 0.2,
        "of the 16 cores",
    )
    daily = [max(hour[1] for hour in hours[day * 24 : day * 24 + 24]) / 2**20 for day in range(7)]
    bench.row(
        "The collector's memory, on the second day and the last",
        f"{daily[1]:.0f} and {daily[6]:.0f} MiB",
        "flat",
        daily[6] <= 1.25 * daily[1],
        "each day's most: " + ", ".join(f"{size:.0f}" for size in daily),
    )
    queries(bench, Path("week"))


def run(bench: Bench) -> None:
    redis(bench)
    db_bench(bench)
    week(bench)
