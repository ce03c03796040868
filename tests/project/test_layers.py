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
