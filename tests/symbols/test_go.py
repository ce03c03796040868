"""Go programs are named and unwound from their own tables. The `go` on PATH builds them."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from support import program, run, tool
from support.profile import Profile

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).resolve().parent / "programs"
KINDS = {
    "plain": ([], ""),
    "pie": (["-buildmode=pie"], ""),
    "cgo": ([], ""),
    "cgo-pie": (["-buildmode=pie"], ""),
    "cgo-lld": (["-buildmode=pie"], "-extldflags=-fuse-ld=lld"),
    "cgo-library": (["-buildmode=c-shared"], ""),
}


def build(kind="plain", strip="", name="shapes"):
    flags, link = KINDS[kind]
    has_c = kind.startswith("cgo")
    if "lld" in kind:
        tool("ld.lld")
    sources = [PROGRAMS / "shapes.go", *[PROGRAMS / "with_c.go"] * has_c]
    command = ["build", *flags, f"-ldflags={link} {strip}".replace("= ", "="), "-o", name]
    run(tool("go"), *command, *sources, env={"CGO_ENABLED": int(has_c), "CC": "gcc"})
    return Path(name).absolute()


def lookup(file, addresses):
    listed = "".join(f"{address:#x}\n" for address in addresses)
    return json.loads(run(program("symbol_lookup"), file, input=listed).stdout)


def functions(file):
    rows = [row.split(None, 3) for row in run(tool("nm"), "-S", file).stdout.splitlines()]
    sized = [row for row in rows if len(row) == 4 and row[2] in "Tt"]
    return {name: range(int(at, 16), int(at, 16) + int(size, 16)) for at, size, _, name in sized}


def remove_section_headers(file):
    image = bytearray(file.read_bytes())
    image[40:48], image[60:64] = bytes(8), bytes(4)
    file.write_bytes(image)


def line_of(mark):
    lines = (PROGRAMS / "shapes.go").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if mark in line)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stripped_program_has_names_lines_and_inlined_calls(kind):
    whole = build(kind)
    run(tool("strip"), "-o", "stripped", whole)
    stripped = Path("stripped").absolute()
    spans = functions(whole)
    fills = [at for name, span in spans.items() if name.endswith(".fill") for at in span]
    starts = {name: span[0] for name, span in spans.items() if re.fullmatch(r"fmt\.\w+", name)}
    assert len(starts) > 2
    for _ in "with section headers", "without":
        found = lookup(stripped, fills)
        lines = {
            tuple((frame["name"].split("[")[0], frame["file"], frame["line"]) for frame in chain)
            for chain in found["answers"]
        }
        source = str(PROGRAMS / "shapes.go")
        assert (
            ("main.inner", source, line_of("// in inner")),
            ("main.middle", source, line_of("// calls inner")),
            ("main.(*box", source, line_of("// calls middle")),
        ) in lines
        if kind.startswith("cgo"):
            assert found["advice"].startswith("outside its Go code, only exported functions")
        else:
            assert (found["quality"], found["advice"]) == ("lines", "")
        named = lookup(stripped, starts.values())["answers"]
        assert [chain[-1]["name"] for chain in named] == list(starts)
        remove_section_headers(stripped)


def test_the_c_of_a_cgo_program_keeps_its_names():
    whole = build("cgo")
    [[frame]] = lookup(whole, [functions(whole)["in_c"][0]])["answers"]
    assert (frame["name"], Path(frame["file"]).name, frame["line"]) == ("in_c", "with_c.go", 4)


def test_lines_are_those_of_gos_addr2line():
    whole, stripped = build(), build(strip="-s -w", name="stripped")
    code = [at for name, span in functions(whole).items() if "." in name for at in span]
    addresses = random.Random(1).sample(code, 5000)
    listed = "".join(f"{address:#x}\n" for address in addresses)
    told = run(tool("go"), "tool", "addr2line", whole, input=listed).stdout.splitlines()
    # It gives the outermost function with the innermost line, and -1 for padding.
    pairs = zip(told[::2], told[1::2], lookup(stripped, addresses)["answers"], strict=True)
    known = [pair for pair in pairs if not pair[1].endswith((":-1", ":0"))]
    assert len(known) > 4000
    for name, place, chain in known:
        assert (chain[-1]["name"], f"{chain[0]['file']}:{chain[0]['line']}") == (name, place)


def test_the_stack_is_whole_at_every_instruction():
    output = run(program("symbol_step"), build(strip="-s -w"), env={"GOGC": "off"}).stdout
    lines = [line.split() for line in output.splitlines()]
    [own] = [line[:0:-1] for line in lines if line[0] == "own"]
    stacks = [line for line in lines if line[0] != "own"]
    assert own in [stack[: len(own)] for stack in stacks]

    names = {tuple(frame.rsplit(":", 1)[0] for frame in stack) for stack in stacks}
    switches = {"mcall", "morestack", "systemstack", "gogo"}
    for stack in names:
        if stack[0] == "runtime.goexit":
            assert stack[1:3] == ("runtime.main", "main.main")
        else:
            assert stack[0].removeprefix("runtime.") in switches, stack
    assert any(stack[:2] == ("runtime.morestack", "runtime.newstack") for stack in names)

    # A frame pointer that is followed too early or too late would leave a caller out.
    allocating = {stack for stack in names if "runtime.(*mheap).alloc.func1" in stack}
    version = re.search(r"go1\.(\d+)", run(tool("go"), "version").stdout)
    assert allocating
    for stack in allocating:
        callers = stack[: stack.index("runtime.(*mheap).alloc.func1")]
        if int(version[1]) < 21:
            assert callers == ("runtime.systemstack",)
        else:
            assert callers[-2:] == ("runtime.(*mheap).alloc", "runtime.systemstack")


def test_samples_on_the_system_stack_reach_their_goroutine(sonde):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf events are forbidden")
    command = ["build", "-ldflags=-s -w", "-o", "clock", PROGRAMS / "clock.go"]
    run(tool("go"), *command, env={"CGO_ENABLED": 0})
    host = sonde.runner.start("./clock", stdin=subprocess.PIPE)
    host.wait_for_output("ready")
    attached = sonde.start("attach", "--outside", "--cpu-hz=500", "-o", "out", host.pid)
    attached.wait_for_output("Ctrl-C stops")
    host.wait()
    attached.wait()
    cpu = Profile("out/cpu.pb.gz")
    callers = ["time.Now", "main.readClock", "main.main", "runtime.main", "runtime.goexit"]
    whole = cpu.total(where=lambda s: "time.now" in s.stack and s.stack[-5:] == callers)
    assert whole >= 0.9 * cpu.cum("time.now") > 0
