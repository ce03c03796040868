"""Other profilers, at their own defaults or at Sonde's rates, and shared ways to print."""

from harness import Bench, Command, Comparison, Usage


def printed(usage: Usage) -> float:
    """The figure that a program of bench/programs prints last."""
    return float(usage.stdout.split()[-1])


def with_env(command: Command, **env: object) -> Command:
    return Command(command.words, {**command.env, **env}, command.collector)


def gperftools(command: Command, hz: int = 100) -> Command:
    return with_env(
        command, LD_PRELOAD="libprofiler.so.0", CPUPROFILE="cpu", CPUPROFILE_FREQUENCY=hz
    )


def heaptrack(bench: Bench, command: Command) -> Command:
    return Command([bench.tool("heaptrack"), "-o", "heaptrack", *command.words], command.env)


def perf(bench: Bench, command: Command) -> Command:
    """With DWARF stacks, since these programs have no frame pointers."""
    options = ["-q", "-F", 100, "-e", "cpu-clock", "--call-graph", "dwarf", "--no-buildid"]
    return Command([bench.tool("perf"), "record", *options, "--", *command.words], command.env)


def cpu_row(bench: Bench, measure: str, result: Comparison, limit: float) -> None:
    """Sonde's CPU time against the bare program's, with every other variant beside it."""
    ratio = result.ratio("sonde")
    others = sorted(set(result.rounds[0]) - {"bare", "sonde"})
    beside = [f"{name} {result.ratio(name):.3f}×" for name in others]
    if finish := result.value("sonde", lambda usage: usage.finish_cpu).median:
        beside.append(f"symbols and files, once: {finish:.2f} s")
    bench.row(measure, f"{ratio:.3f}×", f"{limit:.2f}×", ratio.median <= limit, "; ".join(beside))
