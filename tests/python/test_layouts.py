"""Holds src/python/layouts.c to each version's own headers."""

import re
from pathlib import Path

import pytest
from pythons import VERSIONS, fetched

from support import ROOT, run


def numbers(pattern, text):
    return {name: int(value) for name, value in re.findall(pattern, text)}


def stated(minor):
    rows = re.findall(r"\{(\.minor = .*?)\}", (ROOT / "src/python/layouts.c").read_text(), re.S)
    (row,) = [r for r in (numbers(r"\.(\w+) = (\d+)", r) for r in rows) if r["minor"] == minor]
    return row, numbers(r"PYTHON_(\w+) = (\d+)", (ROOT / "src/python/layouts.h").read_text())


def check_headers(folder):
    source = Path(__file__).with_name("print_layout.c.in")
    run("cc", "-w", f"-I{folder}", f"-I{folder}/internal", "-x", "c", source, "-o", "layout")
    true = [(name, int(n)) for name, n in map(str.split, run("./layout").stdout.splitlines())]
    row, common = stated(dict(true)["minor"])
    assert row == {name: number for name, number in true if name.islower()}
    shared = [(name, number) for name, number in true if name.isupper()]
    assert len(shared) >= 9
    assert shared == [(name, common[name]) for name, _ in shared]


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_layout_is_that_of_the_headers(version):
    check_headers(fetched(version) / f"include/python{version}")


def test_every_layout_has_a_version_in_the_tests():
    _, common = stated(9)
    assert [f"3.{minor}" for minor in range(common["OLDEST"], common["NEWEST"] + 1)] == VERSIONS
