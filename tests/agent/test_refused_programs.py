"""A program that the agent cannot work in runs as it does bare, and is named with the cause."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import program, run
from support.libc import glibc
from support.puppet import visible_comments

SOURCE = Path(__file__).with_name("programs") / "shows_itself.c"
CAUSE = "is 32-bit"
WAYS = [
    "execve",
    "execv",
    "execvp",
    "execvpe",
    "execl",
    "execle",
    "execlp",
    "fexecve",
    "execveat",
    "syscall",
    "raw_execveat",
    "vfork",
    "posix_spawn",
    "posix_spawnp",
    "old_spawn",
    "spawn_elsewhere",
    "system",
    "popen",
    "wordexp",
    "cleared-execve",
    "cleared-posix_spawnp",
]

pytestmark = pytest.mark.unsanitized("the tests set LD_PRELOAD and ASAN_OPTIONS for `sonde` too")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """A 32-bit program, with a library."""
    folder = tmp_path_factory.mktemp("guest")
    library = folder / "libgreet.so"
    run("cc", "-m32", "-o", library, SOURCE, "-DLIBRARY", "-shared", "-fPIC")
    run("cc", "-m32", "-o", folder / "guest", SOURCE, "-pthread", "-Wl,--no-as-needed", library)
    return folder / "guest"


def assert_as_bare(sonde, command, reason, settings=(), same=lambda text: text, **options):
    bare = run(*command, status=7, **options)
    recorded = sonde.record(*command, settings=["-q", *settings], status=7, **options)
    assert same(recorded.stdout) == same(bare.stdout)
    assert (
        re.sub(
            r"(?m)^sonde: .* not recorded.*\n",
            "",
            recorded.stderr,
        )
        == bare.stderr
    )
    if "--exec" in settings:
        return recorded.stderr
    notes = visible_comments(recorded.profile("cpu"))
    assert re.search(f"was not recorded: .*{reason}", notes), command
    assert "did not enter" not in notes and "never reached" not in notes
    return notes


def in_any_order(text):
    """A shell exports its variables in the order of its hash table."""
    return sorted(text.splitlines())


def test_as_the_command(sonde, guest):
    command = [guest, "a b", ""]
    assert "guest was not recorded" in assert_as_bare(sonde, command, CAUSE)
    assert CAUSE in assert_as_bare(sonde, command, None, settings=["--exec"])


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_by_each_way_of_starting(sonde, guest, way):
    def same(text):
        return in_any_order(re.sub(r"name \w+", "", text) if way == "fexecve" else text)

    path = {"PATH": f"/missing::{guest.parent}:/bin"}
    assert_as_bare(sonde, [program("starter"), way, guest], CAUSE, same=same, env=path)


@pytest.mark.parametrize("parent", [[], ["env"]])
def test_as_an_interpreter_and_through_its_loader(sonde, guest, parent):
    script = Path("script").resolve()
    script.write_text(f"#! {guest} -x y\n")
    script.chmod(0o755)
    assert_as_bare(sonde, [*parent, script, "z"], CAUSE)
    assert_as_bare(sonde, [*parent, "/lib/ld-linux.so.2", guest, "", "z"], CAUSE)


def test_the_programs_own_settings_are_kept_to_the_letter(sonde, guest):
    env = {"LD_PRELOAD": "libm.so.6 libm.so.6", "ASAN_OPTIONS": "a=b", "LONG": "x" * 5000}
    assert_as_bare(sonde, ["env", guest], CAUSE, env=env | {f"V{i}": i for i in range(300)})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change the root")
@pytest.mark.parametrize("way", ["execve", "posix_spawn", "system", "popen"])
def test_under_a_root_that_lacks_the_agent(sonde, way):
    listed = run("ldd", "/bin/sh", "/usr/bin/env").stdout
    Path("bin").mkdir()
    Path("bin/script").write_text("#!/bin/sh\n/usr/bin/env; exit 7\n")
    Path("bin/script").chmod(0o755)
    for file in {"/bin/sh", "/usr/bin/env", *re.findall(r"(/\S+) (?:\(0x|=>)", listed)}:
        Path(f".{file}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, f".{file}")
    command = [program("starter"), f"jailed-{way}", "/bin/script"]
    assert_as_bare(sonde, command, "cannot be read under its root", same=in_any_order)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["pidfd_spawn", "pidfd_spawnp"])
def test_pidfd_spawn_follows_a_child_and_spares_another(sonde, guest, way):
    starter = glibc().command(program("starter"))
    path = {"PATH": f"{guest.parent}:/bin"}
    assert_as_bare(sonde, [*starter, way, guest], CAUSE, env=path)
    assert "2 processes" in sonde.record(*starter, f"cleared-{way}", "/bin/true", env=path).stderr
