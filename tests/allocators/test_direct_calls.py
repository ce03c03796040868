"""Calls that bind straight to an allocator, past the agent's wrappers."""

import pytest

from support import program
from support.puppet import EXACT

pytestmark = pytest.mark.unsanitized("a sanitizer refuses RTLD_DEEPBIND")

TYPES = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
CTYPES = """
import ctypes
libc = ctypes.CDLL("libc.so.6")
libc.strdup.restype = libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
for _ in range(50):
    libc.free(libc.strdup(b"x" * 77776))
kept = libc.malloc(88888)
"""


def values(profile, function):
    return tuple(profile.flat(function, kind) for kind in TYPES)


@pytest.mark.parametrize("mode", ["deepbind", "dlmopen", "own"])
def test_a_plugins_blocks_and_threads_are_seen(sonde, mode):
    env = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=8192"}  # jemalloc needs the room.
    recording = sonde.record(program("binds_directly"), mode, settings=EXACT, env=env)
    heap = recording.profile("heap")
    assert values(heap, "host_buffers") == (100, 500_000, 10, 50_000)
    assert values(heap, "plugin_keep") == (30, 90_000, 10, 30_000)
    assert values(heap, "plugin_worker") == (200, 1_400_000, 200, 1_400_000)
    assert heap.cum("churns") == 0
    assert recording.profile("threadcreate").cum("plugin_run_thread") == 200
    before, after = map(int, recording.stdout.split())
    assert after - before < 2000, "ended threads keep the agent's memory"


def test_a_free_through_ctypes_is_no_leak(sonde):
    heap = sonde.record("/usr/bin/python3", "-c", CTYPES, settings=EXACT).profile("heap")
    assert heap.total("alloc_objects", bytes=77777) == 50
    assert heap.total("inuse_objects", bytes=77777) == 0
    assert heap.total("inuse_objects", bytes=88888) == 1


def test_where_libc_cannot_be_hooked_there_is_no_live_heap(sonde):
    command = [program("forbids_code"), "refuse", program("binds_directly"), "deepbind"]
    recording = sonde.record(*command, settings=EXACT)
    assert values(recording.profile("heap"), "host_buffers") == (100, 500_000, 0, 0)
    assert "is called directly, and cannot be hooked" in " ".join(recording.stderr.split())
