"""Holds what the agent imports to agent_symbols.txt, and what it exports to wrappers."""

import re
from pathlib import Path

from support import AGENT, BUILD, ROOT, run


def read_allowlist():
    text = re.sub(r"#.*", "", Path(__file__).with_name("agent_symbols.txt").read_text())
    return {name: set(body.split()) for name, body in re.findall(r"\[(.+)\]([^[]*)", text)}


ALLOWED = read_allowlist()


def symbols(path, *options):
    listed = run("nm", "--format=just-symbols", *options, path).stdout
    return {name.split("@")[0] for name in listed.split()}


def signal_safe_objects():
    """Those whose source opens with a comment that says, without exception, "Signal-safe."."""
    folder = BUILD / "src/agent/CMakeFiles/sonde_agent.dir"
    for source in (ROOT / "src/agent").rglob("*.c"):
        if re.match(r"/\*((?!\*/).)*Signal-safe\.", source.read_text(), re.S):
            yield folder / f"{source.relative_to(ROOT / 'src/agent')}.o"
    yield from folder.glob("__/wire/*.o")


def test_agent_needs_libc_alone():
    needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", AGENT).stdout))
    assert {name for name in needed if not name.startswith("ld-linux")} == {"libc.so.6"}


def test_agent_runs_on_glibc_2_35():
    versions = re.findall(r"@GLIBC_2\.(\d+)", run("nm", "-D", "-u", AGENT).stdout)
    assert max(map(int, versions)) <= 35


def test_agent_imports_only_what_is_allowed():
    assert symbols(AGENT, "-D", "-u") - ALLOWED["signal-safe"] - ALLOWED["elsewhere"] == set()


def test_signal_safe_files_call_neither_unsafe_functions_nor_wrappers():
    wrappers = {n for n in symbols(AGENT, "-D", "--defined-only") if not n.startswith("sonde_")}
    unsafe = (symbols(AGENT, "-D", "-u") | wrappers) - ALLOWED["signal-safe"]
    calls = {path: symbols(path, "-u") & unsafe for path in signal_safe_objects()}
    assert len(calls) > 10
    assert {path.name: names for path, names in calls.items() if names} == {}


def test_agent_exports_only_its_api_and_wrappers():
    libraries = [
        run("c++", f"-print-file-name={name}").stdout.strip()
        for name in ("libc.so.6", "libstdc++.so.6")
    ]
    wrappable = set().union(*(symbols(path, "-D", "--defined-only") for path in libraries))
    declared = set(re.findall(r"\b(sonde_\w+)\(", (ROOT / "include/sonde.h").read_text()))
    exported = symbols(AGENT, "-D", "--defined-only")
    assert declared <= exported
    assert {n for n in exported - declared - wrappable if not n.startswith("SONDE_")} == set()
