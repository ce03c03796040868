"""The bar of resident memory, with the lost and the kept blocks."""

import pytest
from web_support import serve, start_shop

from support import program

MIB = 2**20


def parts_on(page):
    return dict(page.rows(".parts"))


@pytest.mark.slow
def test_the_parts_of_memory_open_and_lead_to_their_stacks(page, sonde):
    recording = sonde.record(program("web_shop"), "map").folder
    table = sonde.json("memory", recording)
    page.open(serve(sonde, recording))
    page.click("#finding-memory td a:text-is('mmap')")
    table = table["peak"] if "peak" in page.route else table
    parts = {part["id"]: part for part in table["parts"]}
    assert page.values(".headline") == [table["resident_bytes"]]
    assert parts_on(page) == {name: part["bytes"] for name, part in parts.items()}
    assert page.text(".opened h2") == "mmap"
    assert page.rows(".opened")[0] == ("fill_cellar", 128 * 2**20)
    page.click(".opened td a")
    assert page.values(".matches") == [128 * 2**20]
    page.back()

    page.click(".memory-bar a[title^=files]")
    page.click("text=All its stacks")
    assert page.hover_box(0.5, 0)[1] == parts["files"]["bytes"]
    page.choose("Profile and sample type", "mmap · mapped_space")
    assert "not for this profile" in page.text("#chip-part")


@pytest.mark.slow
def test_lost_and_kept_blocks_are_those_of_the_command(page, sonde):
    """The shop keeps its last receipt and loses the others."""
    shop, folder = start_shop(sonde, "rest", "--leaks")
    shop.wait_for_output("resting")
    page.open(serve(sonde, f"pid:{shop.pid}"), view="memory")
    assert sum(parts_on(page).values()) == page.values(".headline")[0]
    assert page.texts(".leaks") == [], "nothing pauses the program unasked"
    page.on("#check-leaks", "click")
    page.on("#leaks-lost", "waitFor")
    lost = page.values("#leaks-lost header")[0]
    assert lost >= 12 * MIB and "ring_up" in page.text("#leaks-lost table")
    page.click("text=All their stacks")
    assert page.hover_box(0.5, 0)[1] == lost
    page.call("goto", "about:blank")
    shop.wait()

    report = sonde.json("leaks", folder)
    page.open(serve(sonde, folder))
    page.call("setViewportSize", {"width": 1280, "height": 500})
    page.click("#finding-lost h2 a")
    assert page.on("#leaks-lost h2", "boundingBox")["y"] < 480, "it is in view"
    for verdict in ("lost", "kept"):
        assert page.values(f"#leaks-{verdict} header") == [report[verdict]["bytes"]]
    owner = report["kept"]["owners"][0]
    assert page.rows("#leaks-kept")[0][1] == owner["bytes"]
    page.click("#leaks-kept a:has-text('last_receipt')")
    assert page.values(".matches")[0] >= MIB
