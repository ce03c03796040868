"""Every structured output stays well-formed, whatever bytes the profile's texts hold."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import run
from support.paths import tool
from support.writer import Line, Place, write_profile

TEXTS = [
    "a\uffffb\ufffec",
    bytes(range(128)).decode(),
    bytes(range(128, 256)).decode(errors="surrogateescape"),
    "\udced\udca0\udc80 \udcf4\udc90\udc80\udc80 \x85\u2028\U0010ffff",
    "]]> <!-- </script> </svg> <a href='x'> -->",
    "&amp; &#0; &#xffff; &nbsp; &bogus; & &#",
    '\\N \\G \\l \\" \\',
    "é" * 700 + "\uffff" * 700,
]


@pytest.fixture(params=range(len(TEXTS)))
def source(request, tmp_path):
    text = TEXTS[request.param]
    stack = ["main", Place((Line(text, text, 1),), binary=text), Place(address=1, binary=text)]
    samples = [(stack, (3,), {text: text}), (stack[:2], (2,))]
    return write_profile(tmp_path / "odd", samples, types=[(text, text)], comments=[text])


def test_pictures_are_well_formed(sonde, source):
    for command in "flame", "graph":
        sonde(command, "-lines", "-o", "out.svg", source)
        assert "main" in "".join(ElementTree.parse("out.svg").getroot().itertext())
    sonde("graph", "-o", "out.dot", source)
    Path("out.dot").read_bytes().decode()
    assert not run(tool("dot"), "-Tsvg", "-o", "out.svg", "out.dot").stderr


def test_the_flame_page_keeps_its_data_inside_one_element(sonde, source):
    sonde("flame", "-o", "out.html", source)
    page = Path("out.html").read_bytes().decode()
    data, _, rest = page.partition('id="profile">')[2].partition("</script>")
    assert json.loads(data)["upright"]["total"] == 5
    assert "<!--" not in data
    assert rest.startswith('\n<script type="module">')


def test_json_is_valid(sonde, source):
    for command in ["top"], ["tree"], ["traces"], ["tags"], ["peek", "."], ["diff", source]:
        output = sonde(*command, "--format", "json", source, text=False).stdout
        assert json.loads(output.decode())
