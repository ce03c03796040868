"""What each route answers."""

import html
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Profile, assert_near, count_tolerance, wait_until
from support.shop import Shop

MIB = 1 << 20
HEAP = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]


@pytest.fixture(scope="module")
def shop(module_sonde):
    settings = ["--http", ":0", "--heap-rate", "4K", "--mutex-fraction", 1, "--verbose"]
    running = Shop(module_sonde, *settings, arguments=["fork", "two words", "<i>"])
    running.do("keep 32")
    running.do("contend 10")
    return running


@pytest.mark.parametrize(
    ("name", "types", "function"),
    [
        ("heap", HEAP, "keep_orders"),
        ("allocs", HEAP, "keep_orders"),
        ("peak", ["inuse_objects", "inuse_space"], "keep_orders"),
        ("growth", ["objects", "space"], "keep_orders"),
        ("mutex", ["contentions", "delay"], "hold_ledger"),
        ("block", ["contentions", "delay"], "read_ledger"),
        ("threads", ["threads"], "wait_for_delivery"),
        ("goroutine", ["goroutine"], "wait_for_delivery"),
        ("threadcreate", ["threadcreate"], "hold_ledger"),
    ],
)
def test_named_profile_as_binary_and_as_text(shop, name, types, function):
    reply = shop.ask(f"/debug/pprof/{name}")
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.headers["Content-Disposition"] == f'attachment; filename="{name}"'
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert "Content-Encoding" not in reply.headers
    assert reply.body[:2] == b"\x1f\x8b"
    profile = Profile(reply.body)
    assert profile.types == types
    assert profile.cum(function) > 0
    assert profile.duration_ns == 0

    text = shop.ask(f"/debug/pprof/{name}?debug=1")
    assert text.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert function in text.text


def test_every_profile_has_a_delta_that_leaves_out_the_past(shop):
    names = ["heap", "allocs", "peak", "growth", "mutex", "block", "threads", "threadcreate"]
    with ThreadPoolExecutor(len(names)) as pool:
        replies = pool.map(lambda name: shop.ask(f"/debug/pprof/{name}?seconds=1"), names)
    for name, reply in zip(names, replies, strict=True):
        assert reply.headers["Content-Disposition"] == f'attachment; filename="{name}-delta"'
        profile = Profile(reply.body)
        assert profile.duration_ns >= 1e9, name
        assert not {"keep_orders", "hold_ledger", "wait_for_delivery"} & profile.functions, name


def test_profiles_merge_the_tree_and_pid_picks_one_process(shop):
    both = {"add_up_prices", "print_receipts"}
    wait_until(lambda: both <= shop.profile("cpu").functions)
    assert both & shop.profile(f"cpu?pid={shop.child}").functions == {"print_receipts"}
    assert set(shop.profile(f"cpu?pid={shop.pid}").by_label("pid")) == {shop.pid}


def test_many_readers_each_get_their_own_window(shop):
    lengths = [1, 2] * 16
    with ThreadPoolExecutor(len(lengths)) as pool:
        profiles = list(pool.map(lambda n: shop.profile(f"profile?seconds={n}"), lengths))
    for seconds, profile in zip(lengths, profiles, strict=True):
        assert profile.duration_ns >= seconds * 1e9
        assert 0 < profile.total() < 2 * profile.duration_ns
    assert "add_up_prices" in set().union(*(profile.functions for profile in profiles))


def test_parked_thread_has_the_whole_window_as_wall_time(shop):
    asked_ns = time.monotonic_ns()
    wall = shop.profile("wall?seconds=2")
    took_ns = time.monotonic_ns() - asked_ns
    # The window was open for the time asked at least, and for no longer than the request took.
    assert 2e9 - 2 * wall.period <= wall.cum("wait_for_delivery") <= took_ns + 2 * wall.period


def test_trace_takes_fractions_of_a_second(shop, sonde, tmp_path):
    (tmp_path / "trace").write_bytes(shop.ask("/debug/pprof/trace?seconds=0.3").body)
    threads = sonde.json("trace", "threads", "trace")["threads"]
    assert "clerk" in {thread["name"] for thread in threads}


def test_index_explains_every_profile_and_its_links_work(shop):
    page = shop.ask("/debug/pprof/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    links = set(re.findall(r'href="([^"]+)"', page.text))
    assert {"profile", "wall", "heap", "mutex", "threads?debug=2", "trace", "ui/"} <= links
    for link in links - {"flight"}:
        reply = shop.ask("/debug/pprof/" + link.replace("&amp;", "&"), "HEAD")
        assert reply.status == 200, link
    assert shop.ask("/debug/pprof").headers["Location"] == "pprof/"


def test_names_in_the_index_stay_text(sonde, tmp_path, shop):
    path = tmp_path / "<img src=x>"
    path.write_bytes(shop.path.read_bytes())
    path.chmod(0o755)
    page = Shop(sonde, "--http", ":0", path=path).ask("/debug/pprof/").text
    assert "<img" not in page
    assert "<img src=x>" in html.unescape(page)


def test_command_lines(shop):
    assert shop.ask("/debug/pprof/cmdline").text == f"{shop.path}\0fork\0two words\0<i>"
    assert shop.ask("/pprof/cmdline").text == str(shop.path)


def address_in(shop, function):
    """From the legacy heap text, whose addresses are the process's own."""
    text = shop.ask("/pprof/heap").text.split("MAPPED_LIBRARIES")[0]
    asked = "+".join(set(re.findall(r"0x[0-9a-f]+", text)))
    names = shop.ask("/pprof/symbol", "POST", asked).text
    return int(re.search(rf"^(0x\w+)\t{function}$", names, re.M)[1], 16)


def test_symbol_skips_bad_and_unknown_addresses_and_logs_them(shop):
    address = address_in(shop, "keep_orders")
    asked = f"0x{address:016X}+junk+0x10+0x{'f' * 17}++0x{address:x}\r\n"
    reply = shop.ask("/pprof/symbol", "POST", asked)
    assert reply.text == f"0x{address:016x}\tkeep_orders\n0x{address:x}\tkeep_orders\n"
    shop.run.wait_for_output("2 answered, 1 unknown, 2 bad")


def test_symbol_in_both_protocols(shop):
    address = address_in(shop, "keep_orders")
    assert shop.ask("/pprof/symbol").text == "num_symbols: 1\n"
    assert shop.ask("/pprof/symbol", "HEAD").status == 200
    expected = f"num_symbols: 1\n{address:#x} keep_orders\n"
    assert shop.ask(f"/debug/pprof/symbol?{address:#x}+0x1").text == expected
    assert shop.ask("/debug/pprof/symbol", "POST", f"{address:#x}").text == expected


@pytest.mark.parametrize(
    ("target", "status", "reason"),
    [
        *[
            (f"{route}?seconds={value}", 400, "seconds must be")
            for route in ["debug/pprof/profile", "debug/pprof/heap", "pprof/contention"]
            for value in ["0", "-1", "x", "1.5", "3601", "9" * 30, "1%00"]
        ],
        *[(f"debug/pprof/trace?seconds={v}", 400, "seconds must") for v in ["0", "nan", "601"]],
        ("debug/pprof/heap?seconds=1&debug=1", 400, "seconds and debug"),
        ("debug/pprof/heap?debug=x", 400, "debug must be"),
        ("debug/pprof/threads?format=xml", 400, "format"),
        ("debug/pprof/heap?pid=x", 400, "pid must be"),
        ("debug/pprof/heap?pid=1", 404, "pid 1 is no live process"),
        ("debug/pprof/profile?pid=1", 404, "pid 1 is no live process"),
        ("debug/pprof/threads?debug=2&pid=1", 404, "pid 1 is no live process"),
        ("debug/pprof/flight", 409, "flight"),
        ("debug/pprof/nothing", 404, "Unknown profile"),
        ("debug/pprof/../../etc/passwd", 404, "Unknown profile"),
    ],
)
def test_bad_request_gets_its_reason_in_the_form_that_pprof_shows(shop, target, status, reason):
    reply = shop.ask("/" + target)
    assert (reply.status, reply.headers["X-Go-Pprof"]) == (status, "1")
    assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert reason in reply.text


def test_other_methods_are_refused(shop):
    reply = shop.ask("/debug/pprof/heap", "DELETE")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, HEAD")


def test_switched_off_profiles_name_the_setting(sonde):
    off = Shop(sonde, "--http", ":0", "--heap-rate", 0, "--cpu-hz", 0, "--mutex-fraction", 0)
    for route, setting in [
        ("heap", "heap-rate"),
        ("growth", "heap-rate"),
        ("profile", "cpu-hz"),
        ("contention", "mutex-fraction"),
    ]:
        first_line = off.ask(f"/pprof/{route}").body.split(b"\n")[0].decode()
        assert first_line.startswith("%warn ")
        assert setting in first_line
    assert any("heap-rate" in comment for comment in off.profile("allocs").comments)


def test_contention_window_records_every_one(sonde):
    shop = Shop(sonde, "--http", ":0", "--verbose")
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(shop.ask, "/pprof/contention?seconds=3600")
        try:
            shop.run.wait_for_output("opened a window on mutex")
            shop.do("contend 23")
        finally:
            shop.run.wait()  # The program's end closes the window.
        text = pending.result().text
    assert "cycles/second = " in text
    assert "sampling period = 1\n" in text
    assert "discarded samples = 0\n" in text
    assert sum(map(int, re.findall(r"^\s*\d+\s+(\d+) @", text, re.M))) == 23


def test_contention_window_gives_the_default_back(sonde):
    shop = Shop(sonde, "--http", ":0")
    assert shop.ask("/pprof/contention?seconds=1").status == 200

    def recorded(holder):
        return shop.profile("mutex").cum(holder, "contentions")

    def added_by_a_short_one():
        before = recorded("touch_ledger")
        shop.do("touch 1")
        return recorded("touch_ledger") - before

    wait_until(lambda: added_by_a_short_one() == 5, "a contention that stands for five")
    shop.do("contend 7")
    assert recorded("hold_ledger") == 7


def test_client_that_leaves_frees_its_window(sonde):
    shop = Shop(sonde, "--http", ":0", "--verbose")
    with socket.create_connection(("127.0.0.1", shop.port)) as client:
        client.sendall(b"GET /debug/pprof/profile?seconds=3600 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    shop.run.wait_for_output("/debug/pprof/profile?seconds=3600: ")


def test_deadlock_names_both_threads_and_locks_and_the_server_still_answers(sonde):
    shop = Shop(sonde, "--http", ":0", "--heap-rate", "4K")
    shop.do("keep 8")
    shop.do("deadlock")

    def dump():
        text = shop.ask("/debug/pprof/threads?debug=2").text
        return text if "deadlock" in text[:200].lower() else None

    first = wait_until(dump).split("wait_for_delivery")[0]
    for name in ["leftie", "rightie", "left_lock", "right_lock", "take_both"]:
        assert name in first
    assert_near(shop.profile("heap").flat("keep_orders"), 8 * MIB, count_tolerance(2048))
