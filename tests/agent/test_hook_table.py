"""Holds src/agent/os/hook_table.h against what the library really defines and exports."""

import re

from support import AGENT, ROOT, run


def rows(*lists):
    """The first column of these lists, as the preprocessor reads them."""
    source = "#define NAME(name, ...) name\n" + " ".join(f"{name}(NAME)" for name in lists)
    table = ROOT / "src/agent/os/hook_table.h"
    names = run("cc", "-E", "-P", "-include", table, "-", input=source).stdout.split()
    assert names
    return names


def functions(*options):
    listed = run("nm", "--defined-only", *options, AGENT).stdout
    return set(re.findall(r" [Tti] (\S+)", listed))


def test_each_function_is_listed_once():
    names = rows("EACH_REAL_FUNCTION")
    assert sorted(names) == sorted(set(names))


def test_the_exported_wrappers_are_those_of_the_table():
    exported = {name for name in functions("-D") if not name.startswith("sonde_")}
    old = {name for name in exported if name.endswith("@GLIBC_2.2.5")}
    assert old == {f"{name}@GLIBC_2.2.5" for name in rows("EACH_OLD_VERSION")}
    wanted = set(rows("EACH_REAL_FUNCTION"))
    wanted -= set(rows("EACH_TRY_LOCK", "EACH_LIBC_CALL", "EACH_OPTIONAL_HOOK"))
    entry_points = {"__gmon_start__"}
    assert {name.partition("@")[0] for name in exported - old} == wanted | entry_points


def test_the_hidden_wrappers_are_the_optional_ones_and_musls():
    hidden = {match[1] for name in functions() if (match := re.fullmatch(r"wrap_(\w+)", name))}
    for_musl = {f"musl_{name}" for name in rows("EACH_MUSL_HOOK")}
    assert hidden == set(rows("EACH_OPTIONAL_HOOK")) | for_musl


def test_the_libraries_have_every_function_that_is_not_optional():
    """A wrapper calls its real function without a check."""
    defined = set()
    for library in ("libc.so.6", "libstdc++.so.6", "libgcc_s.so.1"):
        path = run("c++", f"-print-file-name={library}").stdout.strip()
        defined.update(re.findall(r" (\w+)@@", run("nm", "-D", "--defined-only", path).stdout))
    only_for_musl = {"pthread_atfork"}
    wanted = set(rows("EACH_REAL_FUNCTION")) - set(rows("EACH_OPTIONAL_HOOK")) - only_for_musl
    assert wanted <= defined
