"""The wrappers are in place early, cover what current libraries offer, and invent nothing."""

import re
from pathlib import Path

import pytest

from support import AGENT, program, run
from support.libc import glibc

PROGRAMS = Path(__file__).with_name("programs")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
MIB = 1 << 20
FREES = [
    "free_sized",
    "__libc_free",
    "__libc_realloc",
    "cfree",
    "__libc_cfree",
    "dallocx",
    "sdallocx",
    "rallocx",
    "tc_free",
    "tc_cfree",
    "tc_free_sized",
    "tc_realloc",
    "tc_delete",
    "tc_deletearray_sized",
    "mi_free",
    "mi_cfree",
    "mi_free_size",
    "mi_realloc",
    "mi_reallocf",
]


def test_what_a_librarys_constructor_does_is_recorded(sonde):
    run("cc", "-O1", "-shared", "-fPIC", "-o", "libearly.so", PROGRAMS / "early_library.c")
    Path("main.c").write_text("int main(void) { return 0; }")
    run("cc", "main.c", "-Wl,--no-as-needed", Path("libearly.so").resolve())
    recording = sonde.record("./a.out")
    cpu = recording.profile("cpu")
    names = ("early_constructor", "early_thread")
    for name, used in zip(names, recording.stdout.split(), strict=True):
        assert abs(cpu.cum(name) - int(used)) <= 5 * 10e6  # Five samples.
    assert 32 * MIB <= recording.profile("heap").cum("early_constructor") < 34 * MIB


def assert_frees_are_seen(sonde, command, expected, **options):
    bare = run(*command, **options)
    assert set(expected.split()) <= set(bare.stdout.split())
    recording = sonde.record(*command, settings=["--heap-rate", "16K"], **options)
    assert recording.stdout == bare.stdout
    heap = recording.profile("heap")
    assert heap.cum("pass_blocks") < MIB
    assert 64 * MIB <= heap.cum("keep_grown") < 65 * MIB


@pytest.mark.unsanitized("it preloads another allocator")
@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("libc.so.6", "__libc_free __libc_realloc"),
        ("libjemalloc.so.2", "1 dallocx sdallocx rallocx"),
        ("libtcmalloc_minimal.so.4", "1 cfree tc_free tc_free_sized tc_realloc"),
        ("libmimalloc.so.2", "1 mi_free mi_free_size mi_realloc"),
    ],
)
def test_an_allocators_own_frees_are_seen_and_no_others_appear(sonde, library, expected):
    env = {"LD_PRELOAD": LIBRARIES / library}
    # jemalloc leaves glibc's names alone, and its blocks must not be given to those.
    names = [name for name in FREES if "jemalloc" not in library or "__libc" not in name]
    assert_frees_are_seen(sonde, [program("other_frees"), *names], expected, env=env)


def test_free_sized_is_seen(sonde):
    """No allocator of Debian 12 has it. This one's passes neither `free` nor `__libc_free`."""
    Path("sized.c").write_text(
        """#include <dlfcn.h>
        void free_sized(void *block, unsigned long size) {
            ((void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_LAZY), "free"))(block);
        }"""
    )
    run("cc", "-shared", "-fPIC", "-o", "libsized.so", "sized.c")
    env = {"LD_PRELOAD": Path("libsized.so").resolve()}
    assert_frees_are_seen(sonde, [program("other_frees"), "free_sized"], "free_sized", env=env)


def test_the_rarer_blocking_calls_are_waits(sonde):
    recording = sonde.record(program("rare_waits"))
    clocks = dict(line.split() for line in recording.stdout.splitlines())
    assert len(clocks) == 5
    for function, elapsed in clocks.items():
        assert 40e6 <= recording.profile("block").cum(function) <= int(elapsed), function


def definitions(path):
    """Each name, with the address of each version in the order of their age."""
    found = {}
    for line in run("nm", "-D", "--defined-only", path).stdout.splitlines():
        address, _, symbol = line.split()
        name, _, version = symbol.partition("@")
        age = tuple(map(int, re.findall(r"\d+", version)))
        found.setdefault(name, []).append((age, address, version))
    return {name: sorted(versions) for name, versions in found.items()}


def imports(letters):
    lines = [line.split() for line in run("nm", "-D", "-u", AGENT).stdout.splitlines()]
    return {name for letter, name in lines if letter in letters}


def test_the_agent_asks_for_no_version_and_gets_the_current_functions():
    """A reference without a version is bound to the oldest."""
    assert "Version References" not in run("objdump", "-p", AGENT).stdout
    libc = definitions(LIBRARIES / "libc.so.6") | definitions(LIBRARIES / "ld-linux-x86-64.so.2")
    used = {name for name in imports("Uw") if not name.startswith("_ITM_")} - {"_dl_debug_addr"}
    assert used <= set(libc)
    assert max(libc[name][0][0] for name in used) <= (2, 35)
    changed = {name for name in used if len({address for _, address, _ in libc[name]}) > 1}
    assert changed <= {"memcpy"}  # The older is memmove.


def test_musl_has_all_that_the_agent_cannot_load_without():
    assert imports("U") <= set(definitions("/lib/ld-musl-x86_64.so.1"))


@pytest.mark.slow
def test_glibc_2_17_has_all_that_the_agent_cannot_load_without():
    assert imports("U") <= set(definitions(glibc("2.17").libraries / "libc.so.6"))


# Functions that allocate, free, wait, lock or start a program, by their names.
FAMILIES = r"""alloc$|^c?free(_|$)|memalign|exec(l|v)|spawnp?$|^p(open|close)$|
^system$|fork$|wait|sleep$|
join|lock$|poll(_chk)?$|select$|^(__)?p?(read|write)v?(64)?(v?2)?(_chk)?$|^(__)?(recv|send)|^accept|
splice$|^tee$|sync$|syncfs|^msg(rcv|snd)|^sem(timed)?op|^mq_.*(send|receive)|suspend(64)?$|^copy_file|
^dup\d?$|^close(_range|from)?$|^lockf"""
LEFT_ALONE = {
    "never waits": r"try(rd|wr)?(lock|wait|join)|^sigblock|^aio_fsync",
    "another name, which no header uses": r"^__(?!.*_chk$)|^_IO_",
    "does not give memory": r"^(pkey|inet6_option)_alloc$",
    "an old interface, or an inner one": r"^(xdr|svc|_obstack|_dl_)",
    "seen through the fork handlers, or the exec that follows": r"^(v?fork|pthread_atfork)$",
    "no lock": r"clock$|^m(un)?lock$",
}


@pytest.mark.slow
def test_every_such_function_of_a_current_glibc_is_wrapped_or_excused():
    offered = definitions(glibc().libraries / "libc.so.6")
    public = {n for n, versions in offered.items() if "PRIVATE" not in versions[0][2]}
    wanted = {name for name in public if re.search(FAMILIES, name, re.X)}
    optional = set(re.findall(r"\w+", run("strings", AGENT).stdout))
    wrapped = set(definitions(AGENT)) | (optional - imports("Uw"))
    assert {"pidfd_spawn", "pidfd_spawnp", "malloc", "epoll_pwait2"} <= wanted & wrapped
    excused = "|".join(LEFT_ALONE.values())
    assert " ".join(sorted(n for n in wanted - wrapped if not re.search(excused, n))) == ""
