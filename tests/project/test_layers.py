"""Holds the sources to the layout in docs/architecture.md."""

import functools
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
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


@functools.cache
def headers_used(source: Path):
    """Each of the project's own headers that the file includes, as written and as a path."""
    used = []
    for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
        for base in (source.parent, ROOT / "src", ROOT / "include"):
            if (path := (base / header).resolve()).is_file():
                used.append((header, path))
                break
    return used


def layers_used(source: Path):
    for header, path in headers_used(source):
        parts = path.relative_to(ROOT).parts
        yield header, parts[1] if parts[0] == "src" else parts[0]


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


@pytest.mark.parametrize("layer", LAYOUT)
def test_links_follow_the_table(layer):
    """The build fails on a call into any library that is not named here."""
    folder, allowed = LAYOUT[layer]
    lists = "".join(path.read_text() for path in folder.glob("CMakeLists.txt"))
    assert set(re.findall(r"\bsonde_(\w+)", lists)) & set(LAYOUT) <= allowed | {layer}


@functools.cache
def folder_includes():
    """For each folder of src/, at any depth, the others whose headers its own files include."""
    src = ROOT / "src"
    used = defaultdict(set)
    for source in sources(src):
        for _, path in headers_used(source):
            if path.parent != source.parent and path.is_relative_to(src):
                used[source.parent.relative_to(src)].add(path.parent.relative_to(src))
    return used


def assert_no_cycle(used):
    try:
        TopologicalSorter(used).prepare()
    except CycleError as error:
        pytest.fail(" is included by ".join(map(str, error.args[1])))


@pytest.mark.parametrize("depth", [2, 3, None])
def test_no_folders_include_each_other(depth):
    """Folders below `depth` count as their parent, so that a cycle cannot hide in them."""
    used = defaultdict(set)
    for folder, others in folder_includes().items():
        own = Path(*folder.parts[:depth])
        used[own] |= {Path(*other.parts[:depth]) for other in others} - {own}
    assert_no_cycle(used)


@pytest.mark.parametrize(
    ("part", "later"), [("store", "sources"), ("store", "output"), ("sources", "output")]
)
def test_the_collectors_data_flows_one_way(part, later):
    collector = ROOT / "src/collector"
    assert sources(collector / part) and sources(collector / later)
    strays = [
        f"{source.relative_to(ROOT)} includes {header}"
        for source in sources(collector / part)
        for header, path in headers_used(source)
        if path.is_relative_to(collector / later)
    ]
    assert strays == []


def test_no_two_types_have_one_name():
    places = defaultdict(list)
    for source in sources(ROOT / "src"):
        for name in re.findall(r"\b(?:struct|union|enum) (\w+) \{", source.read_text()):
            places[name].append(str(source.relative_to(ROOT)))
    # A build has one processor's header.
    for files in places.values():
        if sorted(files) == ["src/arch/aarch64.h", "src/arch/x86_64.h"]:
            files.pop()
    assert "profile" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_each_of_the_agents_folders_uses_only_those_above_it():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.partition("| In `src/agent/` |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)/`", line.split("|")[1]) for line in table.splitlines()[2:]]
    rank = {name: number for number, names in enumerate(rows) for name in names}
    agent = ROOT / "src/agent"
    assert rank.keys() == {path.name for path in agent.iterdir() if path.is_dir()}
    strays = [
        f"{source.relative_to(ROOT)} includes {used}/"
        for name in rank
        for source in sources(agent / name)
        for used in re.findall(r'#include "agent/(\w+)/', source.read_text())
        if rank[used] > rank[name]
    ]
    assert strays == []


X86 = [
    r"(?i:x86[-_]64)|__builtin_ia32|intrin\.h|cpuid\.h|user_regs_struct",
    r"\bREG_R[A-Z0-9]{2}\b|%%?[re][a-ds][xip]\b",
    r'\b(__asm__|asm) *(volatile *)?\("[^"]+" *:|\b(__asm__|asm) +volatile *\("[^"]',
    # Later processors have only the newer forms of these calls.
    r"(SYS_|KERNEL\()(open|stat|lstat|access|pipe|dup2|poll|select|pause|alarm|v?fork)\b",
    r"(SYS_|KERNEL\()(epoll_wait|readlink|getdents|arch_prctl|signalfd|eventfd)\b",
]


def test_code_that_names_the_processor_is_only_in_arch():
    """Instructions, registers, relocations and system calls. What code merely assumes about a
    stack frame or a page's size cannot be found by reading it."""
    found = [
        str(source.relative_to(ROOT / "src"))
        for source in sources(ROOT / "src")
        if source.parent != ROOT / "src/arch" and re.search("|".join(X86), source.read_text())
    ]
    assert found == []


def test_no_source_file_is_too_long_to_have_one_job():
    lengths = {path.name: path.read_text().count("\n") for path in sources(ROOT / "src")}
    assert {name: lines for name, lines in lengths.items() if lines > LONGEST_FILE} == {}
