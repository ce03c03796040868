"""Code that LLVM compiles at run time."""

from pathlib import Path

import pytest
from generated_support import FAST, is_generated

from support import run, tool

SOURCE = """
#include <time.h>
volatile long sink;
__attribute__((noinline)) void inner(void) { for (int i = 0; i < 1000000; i++) sink += i; }
__attribute__((noinline)) void outer(void) { while (clock() < CLOCKS_PER_SEC / 2) inner(); }
int main(void) { outer(); return 0; }
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mcjit", "orc"])
def test_lli_is_named_and_unwound_without_frame_pointers(sonde, kind):
    Path("a.c").write_text(SOURCE)
    run(tool("clang"), "-O1", "-fomit-frame-pointer", "-fPIC", "-S", "-emit-llvm", "a.c")
    cpu = sonde.record(tool("lli"), f"-jit-kind={kind}", "a.ll", settings=FAST).profile()
    inside = [sample for sample in cpu.samples if sample.stack[0] == "inner"]
    assert cpu.flat("inner") > cpu.total() / 4
    for sample in inside:
        assert is_generated(sample.frames[0])
        assert sample.stack[1:3] == ["outer", "main"]
        assert "__libc_start_main" in sample.stack
