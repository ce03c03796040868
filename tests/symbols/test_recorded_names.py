"""Names as they reach a recording."""

import shutil
from pathlib import Path

from support import program, run, tool


def test_overwritten_and_deleted_plugins_keep_their_own_names(user_sonde):
    host, first, second = (
        shutil.copy(program(name), user_sonde.folder)
        for name in ("swapped_plugins", "symbols_first.so", "symbols_second.so")
    )
    cpu = user_sonde.record(host, first, "first", second, "second").profile()
    assert cpu.share("first_local") > 0.4
    assert cpu.share("second_local") > 0.4


def test_report_names_a_stripped_file_and_its_advice_works(sonde):
    Path("symbols").mkdir()
    run(
        tool("objcopy"), "--only-keep-debug", program("symbols_first.so"), "symbols/plugin.so.debug"
    )
    run(tool("strip"), program("symbols_first.so"), "-o", "stripped.so")
    command = [program("swapped_plugins"), "stripped.so", "first"]

    bare = sonde.record(*command)
    nameless = max(bare.profile().functions, key=bare.profile().flat)
    assert nameless.startswith("plugin.so+0x")
    assert bare.profile().share(nameless) > 0.8
    remark = bare.stderr[bare.stderr.index("Symbols") :]
    assert "plugin.so" in remark
    assert "SONDE_SYMBOL_PATH" in remark

    named = sonde.record(*command, env={"SONDE_SYMBOL_PATH": "symbols"})
    assert named.profile().share("first_local") > 0.8
    assert "SONDE_SYMBOL_PATH" not in named.stderr
