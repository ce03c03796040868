"""C++'s plain operators go straight to glibc only where nobody has replaced a part of the way."""

import pytest

from support import run

USER = """
#include <cstdio>
#include <new>
extern "C" { int calls; }
static int handled;
struct Node { long words[4]; };
int main() {
    int before = calls;
    for (int i = 0; i < 1000; i++) {
        Node *volatile one = new Node, *volatile many = new Node[2];
        delete one;
        delete[] many;
    }
    int made = calls - before;
    std::set_new_handler([] { if (++handled == 3) std::set_new_handler(nullptr); });
    volatile size_t too_much = size_t{1} << 60;
    try { void *volatile block = operator new(too_much); (void)block; }
    catch (const std::bad_alloc &) { handled += 10; }
    printf("%d %d\\n", made, handled);
}
"""
PRELUDE = """
#include <cstddef>
#include <new>
extern "C" { extern int calls; void *__libc_malloc(size_t); void __libc_free(void *); }
"""
REPLACEMENTS = {
    "nothing": ("", "0 13"),
    "new": (
        "void *operator new(size_t n) { calls++; void *p = __libc_malloc(n);"
        " if (!p) throw std::bad_alloc(); return p; }",
        "2000 10",
    ),
    "delete": ("void operator delete(void *p) noexcept { calls++; __libc_free(p); }", "2000 13"),
    "malloc": (
        'extern "C" void *malloc(size_t n) { calls++; return __libc_malloc(n); }',
        "2000 13",
    ),
    "free": ('extern "C" void free(void *p) { calls++; __libc_free(p); }', "2000 13"),
}


@pytest.mark.parametrize("place", ["program", "library"])
@pytest.mark.parametrize("replaced", REPLACEMENTS)
def test_a_replacement_still_gets_every_call(sonde, tmp_path, replaced, place):
    source, expected = REPLACEMENTS[replaced]
    user, own, program = tmp_path / "user.cc", tmp_path / "own.cc", tmp_path / "program"
    user.write_text(USER)
    own.write_text(PRELUDE + source)
    if place == "library":
        run("c++", "-shared", "-fPIC", own, "-o", tmp_path / "libown.so")
        own = tmp_path / "libown.so"
    run("c++", "-rdynamic", user, "-Wl,--no-as-needed", own, "-o", program)
    assert run(program).stdout.strip() == expected
    assert sonde.record(program).stdout.strip() == expected
