"""Names as they reach a recording."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

from support import program, run, tool, wait_until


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


def large_copy(name, size=9 << 20):
    """Of `true`, too large for the collector to keep in memory."""
    shutil.copy(tool("true"), name)
    os.truncate(name, size)


def test_many_different_programs_do_not_use_up_the_collectors_descriptors(sonde):
    for i in range(200):
        large_copy(f"job{i}")
    recording = sonde.record(
        *["sh", "-c", "for job in job*; do ./$job --version; done"],
        settings=["--heap-rate", 1],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert "descriptors" not in recording.stderr
    allocs = recording.profile("allocs")
    assert all(allocs.total(process=f"job{i}") > 0 for i in range(200))


def test_naming_many_closed_files_at_once_does_not_use_up_the_descriptors(sonde):
    Path("job.c").write_text(
        "#include <stdlib.h>\nvoid *volatile kept;\nint main(void) { kept = malloc(1000); }"
    )
    run(tool("cc"), "-Wl,--build-id=0x" + "5a" * 20, "job.c", "-o", "first")
    image = Path("first").read_bytes()
    for i in range(150):
        Path(f"job{i}").write_bytes(image.replace(b"\x5a" * 20, b"\x5a" * 19 + bytes([i])))
        os.truncate(f"job{i}", 9 << 20)
        os.chmod(f"job{i}", 0o755)
    recording = sonde.record(
        *["sh", "-c", "for job in job[0-9]*; do ./$job; done"],
        settings=["--heap-rate", 1],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    allocs = recording.profile("allocs")
    assert [allocs.flat("main", process=f"job{i}") for i in range(150)] == [1000] * 150


def test_deleted_programs_that_have_ended_do_not_pin_their_disk_space(sonde):
    for i in range(12):
        large_copy(f"release{i}", 200 << 20)
    script = "for r in release*; do ./$r --version; rm $r; done; echo deployed; read line || true"
    running, _ = sonde.start_recording(
        "sh", "-c", script, settings=["--heap-rate", 1], stdin=subprocess.PIPE
    )
    running.wait_for_output("deployed")
    children = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()

    def pinned():
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in children)
        return {line.split()[5] for line in maps.splitlines() if "/release" in line}

    wait_until(lambda: 0 < len(pinned()) <= 2, "old releases to be closed", timeout=20)
    running.wait()


def test_unstripped_copy_names_the_recording_of_a_stripped_program(sonde):
    run(tool("strip"), program("puppet"), "-o", "stripped")
    folder = sonde.record("./stripped", "spin 200").folder
    assert "spin" not in sonde.top(folder)["by_name"]
    assert "spin" in sonde.top(program("puppet"), folder)["by_name"]
