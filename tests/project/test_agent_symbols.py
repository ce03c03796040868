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


def signal_safe_functions():
    """The public functions of each file whose first comment says "Signal-safe", less those that
    the comment goes on to name."""
    folder = BUILD / "src/agent/CMakeFiles/sonde_agent.dir"
    for source in (ROOT / "src/agent").rglob("*.c"):
        if heading := re.match(r"/\*(?:(?!\*/).)*Signal-safe(.*?)\*/", source.read_text(), re.S):
            built = folder / f"{source.relative_to(ROOT / 'src/agent')}.o"
            yield from symbols(built, "-g", "--defined-only") - set(re.findall(r"\w+", heading[1]))
    for built in folder.glob("__/*/*.o"):  # The folders that it shares with the collector.
        yield from symbols(built, "-g", "--defined-only")


def references():
    """For each function of the agent, the symbols that it calls or takes the address of. Static
    functions of one name count as one, which errs on the strict side."""
    code = run("objdump", "-d", "--no-show-raw-insn", AGENT).stdout
    found = {}
    for name, body in re.findall(r"^\w+ <([^>@]+)[^>]*>:\n(.*?)\n$", code, re.M | re.S):
        found.setdefault(name, set()).update(re.findall(r"<([\w.]+)(?:@[^>+]*)?>", body))
    return found


def test_agent_needs_libc_alone():
    needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", AGENT).stdout))
    assert {name for name in needed if not name.startswith("ld-linux")} == {"libc.so.6"}


def test_agent_imports_only_what_is_allowed():
    assert symbols(AGENT, "-D", "-u") - ALLOWED["signal-safe"] - ALLOWED["elsewhere"] == set()


def test_signal_safe_functions_reach_neither_unsafe_functions_nor_wrappers():
    wrappers = {n for n in symbols(AGENT, "-D", "--defined-only") if not n.startswith("sonde_")}
    unsafe = (symbols(AGENT, "-D", "-u") | wrappers) - ALLOWED["signal-safe"]
    graph = references()
    paths = {name: name for name in signal_safe_functions()}
    assert "cpu_on_signal" in paths
    pending = list(paths)
    for caller in pending:
        for name in graph.get(caller, set()) - paths.keys():
            paths[name] = f"{paths[caller]} > {name}"
            if name not in unsafe:
                pending.append(name)
    assert paths.keys() >= {"__sigaction", "pthread_self"}, "calls into libc were not seen"
    assert [path for name, path in paths.items() if name in unsafe] == []


def test_agent_exports_only_its_api_and_wrappers():
    libraries = [
        run("c++", f"-print-file-name={name}").stdout.strip()
        for name in ("libc.so.6", "libstdc++.so.6", "libgcc_s.so.1")
    ]
    wrappable = set().union(*(symbols(path, "-D", "--defined-only") for path in libraries))
    declared = set(re.findall(r"\b(sonde_\w+)\(", (ROOT / "include/sonde.h").read_text()))
    exported = symbols(AGENT, "-D", "--defined-only")
    assert declared <= exported
    others = {n for n in exported - declared - wrappable if not n.startswith("SONDE_")}
    assert others == {"__gmon_start__"}  # Through this the loader starts it early.
