"""Stripped code without unwind tables still has one name for each function."""

import re
from pathlib import Path

import pytest

from support import assert_share, program, run, tool

WORK = Path(__file__).resolve().parent / "programs/work.c"


def strip_everything(source):
    run(tool("objcopy"), "--strip-all", "-R", ".eh_frame", "-R", ".eh_frame_hdr", source, "bare")


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_samples_of_one_function_share_a_row(sonde, level):
    run(tool("cc"), level, "-DPROGRAM", "-fno-asynchronous-unwind-tables", WORK, "-o", "work")
    (start,) = re.findall(r"0*(\w+) t inner\b", run(tool("nm"), "work").stdout)
    strip_everything("work")
    cpu = sonde.record("./bare", settings=["--cpu-hz", 250]).profile()
    samples = cpu.total("samples")
    assert_share(cpu.flat(f"bare+0x{start}", "samples") / samples, 1, samples, slack=0.3)


def test_a_real_program_is_divided_as_its_unwind_tables_were():
    original = tool("readelf")
    frames = run(tool("readelf"), "--debug-dump=frames,no-follow-links", original).stdout
    extents = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"pc=(\w+)\.\.(\w+)", frames)]
    starts = {(start + end) // 2: start for start, end in extents if end - start >= 64}
    strip_everything(original)
    asked = "".join(f"{address:x}\n" for address in starts)
    names = run(program("symbol_lookup"), "bare", input=asked).stdout
    found = [int(start, 16) for start in re.findall(r'"name": ?"bare\+0x(\w+)', names)]
    assert len(found) > 0.9 * len(starts) > 100
    assert len(set(found) & set(starts.values())) > 0.7 * len(found)
    assert len(set(found)) > 0.98 * len(found), "functions were joined"
