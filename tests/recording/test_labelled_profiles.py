"""Labels, lock names and the program's own profiles, as they reach the files."""

import pytest

from support import program

TENANT = {"tenant": "Zoë 東京", "route": "/pay"}


@pytest.fixture(scope="module")
def recording(module_sonde):
    settings = ["--heap-rate", 1, "--mutex-fraction", 1, "--drop-frames", "shop_unlock"]
    return module_sonde.record(program("tenants"), settings=settings)


def test_an_inner_label_hides_an_outer_one_until_it_is_popped(recording):
    heap = recording.profile("heap")
    assert heap.flat("main", **TENANT) == 12345
    assert heap.flat("main", tenant="outer", route="/pay") == 23456


def test_a_lock_is_named_by_its_symbol_in_a_library_that_no_stack_passes_through(recording):
    held = recording.profile("mutex").flat("holds_the_lock", lock="library_lock", **TENANT)
    waited = recording.profile("block").flat(
        "waits_for_the_lock", lock="library_lock", reason="mutex", thread="waiter", **TENANT
    )
    assert held >= 20e6 and waited >= 20e6


def test_a_wait_that_is_not_for_a_lock_names_none(recording):
    block = recording.profile("block")
    assert set(block.by_label("lock")) == {None, "library_lock"}
    assert block.flat("holds_the_lock", reason="sleep", **TENANT) >= 20e6


def test_threads_are_charged_to_the_stack_that_started_them(recording):
    threadcreate = recording.profile("threadcreate")
    assert threadcreate.total() == threadcreate.flat("holds_the_lock", **TENANT) == 1


def test_a_resource_gets_a_file_with_what_is_still_open(recording):
    connections = recording.profile("connections")
    assert connections.flat("opens_connections", **TENANT) == 4
    assert connections.total("amount") == 40
