"""A program that the agent cannot work in runs as it does bare, and is named with the cause."""

import functools
import os
import re
import shutil
from pathlib import Path

import pytest

from support import AGENT, program, run, tool
from support.libc import glibc
from support.puppet import visible_comments

SOURCE = Path(__file__).with_name("programs") / "shows_itself.c"
MUSL_LOADER = "/lib/ld-musl-x86_64.so.1"
OLD = [pytest.param(version, marks=pytest.mark.slow) for version in ("2.17", "2.28", "2.31")]
KINDS = ["musl", "32-bit", *OLD]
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
    """`guest(KIND)` is a program of that kind, with a library."""

    def compile_for(kind, output, *arguments):
        if kind in ("musl", "32-bit"):
            compiler = [tool("musl-gcc")] if kind == "musl" else ["cc", "-m32"]
            run(*compiler, "-o", output, *arguments)
        else:
            glibc(kind).compile(output, *arguments)

    @functools.cache
    def build(kind):
        folder = tmp_path_factory.mktemp("guest")
        library = folder / "libgreet.so"
        compile_for(kind, library, SOURCE, "-DLIBRARY", "-shared", "-fPIC")
        compile_for(
            kind, folder / "guest", SOURCE, "-pthread", "-no-pie", "-Wl,--no-as-needed", library
        )
        return folder / "guest"

    return build


def cause(kind):
    return {"musl": "runs on musl", "32-bit": "is 32-bit"}.get(kind, f"runs on glibc {kind}")


def loader_of(kind):
    if kind in ("musl", "32-bit"):
        return [MUSL_LOADER, "--"] if kind == "musl" else ["/lib/ld-linux.so.2"]
    return glibc(kind).command()


def assert_as_bare(sonde, command, reason, settings=(), same=lambda text: text, **options):
    bare = run(*command, status=7, **options)
    recorded = sonde.record(*command, settings=["-q", *settings], status=7, **options)
    assert same(recorded.stdout) == same(bare.stdout)
    assert (
        re.sub(
            r"(?m)^sonde: .* (not recorded|statically linked|read from outside).*\n",
            "",
            recorded.stderr,
        )
        == bare.stderr
    )
    if "--exec" in settings:
        return recorded.stderr
    notes = visible_comments(recorded.profile("cpu"))
    assert re.search(
        f"was not recorded: .*{reason}|{reason}, so it was read from outside", notes
    ), command
    assert "did not enter" not in notes and "never reached" not in notes
    return notes


def in_any_order(text):
    """A shell exports its variables in the order of its hash table."""
    return sorted(text.splitlines())


@pytest.mark.parametrize("kind", KINDS)
def test_as_the_command(sonde, guest, kind):
    command = [guest(kind), "a b", ""]
    fate = "runs on musl, so it was read from outside" if kind == "musl" else "was not recorded"
    assert f"guest {fate}" in assert_as_bare(sonde, command, cause(kind))
    assert cause(kind) in assert_as_bare(sonde, command, None, settings=["--exec"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("way", WAYS)
def test_by_each_way_of_starting(sonde, guest, kind, way):
    def same(text):
        # Without its path, an old glibc's program can only be run again as /proc/self/exe.
        return in_any_order(re.sub(r"name \w+", "", text) if way == "fexecve" else text)

    path = {"PATH": f"/missing::{guest(kind).parent}:/bin"}
    assert_as_bare(sonde, [program("starter"), way, guest(kind)], cause(kind), same=same, env=path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("parent", [[], ["env"]])
def test_as_an_interpreter_and_through_its_loader(sonde, guest, kind, parent):
    script = Path("script").resolve()
    script.write_text(f"#! {guest(kind)} -x y\n")
    script.chmod(0o755)
    assert_as_bare(sonde, [*parent, script, "z"], cause(kind))
    assert_as_bare(sonde, [*parent, *loader_of(kind), guest(kind), "", "z"], cause(kind))


@pytest.mark.parametrize("kind", ["musl", *OLD])
def test_from_a_parent_without_an_agent(sonde, guest, kind):
    assert_as_bare(sonde, [program("starter_static"), "posix_spawn", guest(kind)], cause(kind))


@pytest.mark.parametrize("kind", ["musl", *OLD])
@pytest.mark.parametrize("preload", ["", "libm.so.6 libm.so.6"])
def test_the_programs_own_settings_are_kept_to_the_letter(sonde, guest, kind, preload):
    env = {"LD_PRELOAD": preload, "ASAN_OPTIONS": "a=b", "LONG": "x" * 5000}
    env |= {f"V{i}": i for i in range(300)}
    command = [program("starter_static"), "execv", guest(kind)]
    assert_as_bare(sonde, command, cause(kind), env=env)
    assert_as_bare(sonde, ["env", guest(kind)], cause(kind), env=env)


@pytest.mark.parametrize("kind", ["musl", *OLD])
def test_preloaded_by_hand(guest, kind):
    bare, preloaded = (run(guest(kind), env={"LD_PRELOAD": a}, status=7) for a in (None, AGENT))
    assert (preloaded.stdout, preloaded.stderr) == (bare.stdout, bare.stderr)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change the root")
@pytest.mark.parametrize("way", ["execve", "posix_spawn", "system", "popen"])
@pytest.mark.parametrize("kind", ["native", OLD[0]])
def test_under_another_root(sonde, guest, kind, way):
    """The native program's root lacks the agent. The old one's has it, and neither has /proc."""
    inner = Path("/usr/bin/env") if kind == "native" else guest(kind)
    listed = run("ldd", "/bin/sh", inner).stdout
    files = {"/bin/sh", inner, *re.findall(r"(/\S+) (?:\(0x|=>)", listed)}
    if kind == "native":
        inner = Path("/bin/script")
        Path("bin").mkdir()
        Path("bin/script").write_text("#!/bin/sh\n/usr/bin/env; exit 7\n")
        Path("bin/script").chmod(0o755)
    else:
        files.add(AGENT.resolve())
    for file in files:
        Path(f".{file}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, f".{file}")
    reason = "cannot be read under its root" if kind == "native" else cause(kind)
    assert_as_bare(sonde, [program("starter"), f"jailed-{way}", inner], reason, same=in_any_order)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["pidfd_spawn", "pidfd_spawnp"])
def test_pidfd_spawn_follows_a_child_and_spares_another(sonde, guest, way):
    starter = glibc().command(program("starter"))
    path = {"PATH": f"{guest('32-bit').parent}:/bin"}
    assert_as_bare(sonde, [*starter, way, guest("32-bit")], "is 32-bit", env=path)
    assert "2 processes" in sonde.record(*starter, f"cleared-{way}", "/bin/true", env=path).stderr
