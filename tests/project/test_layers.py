"""Holds the sources to the layout in docs/architecture.md."""

import re
from pathlib import Path

import pytest

from support import ROOT

LONGEST_FILE = 600


def read_layout():
    """Each folder's name, with its path and the names of the folders that it may use."""
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `((?:src/)?(\w+))/` \|.*\|(.*)\|$", page, re.M)
    return {
        name: (ROOT / path, set(re.findall(r"\w+", uses)))
        for path, name, uses in rows
        if path.startswith(("src/", "include"))
    }


LAYOUT = read_layout()


def sources(folder: Path):
    return [path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".hpp", ".S")]


def layers_used(source: Path):
    """The layer of each of the project's own headers that the file includes."""
    for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
        for base in (source.parent, ROOT / "src", ROOT / "include"):
            if (path := (base / header).resolve()).is_file():
                parts = path.relative_to(ROOT).parts
                yield header, parts[1] if parts[0] == "src" else parts[0]
                break


def test_every_folder_is_in_the_table():
    assert {path.name for path in (ROOT / "src").iterdir()} | {"include"} <= set(LAYOUT)


def test_the_table_has_no_cycle():
    placed = set()
    for name, (_, uses) in LAYOUT.items():
        assert uses & set(LAYOUT) <= placed, f"{name} uses a folder that is listed after it"
        placed.add(name)


@pytest.mark.parametrize("layer", LAYOUT)
def test_includes_follow_the_table(layer):
    folder, allowed = LAYOUT[layer]
    strays = [
        f"{source.relative_to(ROOT)} includes {header}"
        for source in sources(folder)
        for header, used in layers_used(source)
        if used not in allowed | {layer}
    ]
    assert strays == []


def test_processor_specific_code_is_only_in_arch():
    specific = re.compile(r"\bREG_R[A-Z0-9]{2}\b|__x86_64__|__builtin_ia32|%%[re][a-ds][xip]\b")
    strays = [
        str(source.relative_to(ROOT))
        for source in sources(ROOT / "src/agent")
        if "arch" not in source.parts and specific.search(source.read_text())
    ]
    assert strays == []


def test_no_source_file_is_too_long_to_have_one_job():
    lengths = {path.name: path.read_text().count("\n") for path in sources(ROOT / "src")}
    assert {name: lines for name, lines in lengths.items() if lines > LONGEST_FILE} == {}
