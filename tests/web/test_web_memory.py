"""The bar of resident memory, with the lost and the kept blocks."""

import pytest
from web_support import serve

from support import program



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
