"""Other libcs, and programs that run on them. The first use of a glibc fetches it, so a test that
uses one is a slow test."""

import fcntl
import functools
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import BUILD, ROOT, tool
from support.process import run

CURRENT = "2.41"
UNAVAILABLE = 77
MUSL_LOADER = Path("/lib/ld-musl-x86_64.so.1")
GAPS = Path(__file__).with_name("libc_gaps.h")


@functools.cache
def fetched(name: str) -> Path:
    """One of those that scripts/other-libc knows. Skips the test if it cannot be had here."""
    done = run(ROOT / "scripts/other-libc", name, env={"BUILD_DIR": BUILD}, status=None)
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    return BUILD / "libc" / name


def kernel_headers() -> Path:
    """This machine's, without those of its libc."""
    folder = BUILD / "libc/kernel-headers"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("linux", "asm-generic", "x86_64-linux-gnu/asm"):
        run("ln", "-sfn", f"/usr/include/{name}", folder / Path(name).name)
    return folder


class Libc:
    name: str
    loader: Path

    def compiler(self, is_cxx: bool) -> list:
        raise NotImplementedError

    def compile(self, output, *arguments, status=0) -> Path:
        """`cc ARGUMENTS`, for a program that names this libc's loader and libraries."""
        is_cxx = any(str(argument).endswith(".cc") for argument in arguments)
        compiler, *options = self.compiler(is_cxx)
        done = run(compiler, "-o", output, *arguments, *options, status=status)
        self.complaint = done.stderr
        return Path(output).resolve()

    def program(self, name: str) -> Path:
        """As `support.program`: built from the same sources and options, on the first use. Skips
        the test if it needs a function or a library that this libc lacks."""
        output = BUILD / "libc/programs" / self.name / name
        output.parent.mkdir(parents=True, exist_ok=True)
        arguments, inputs, plugins = recipe(name)
        for plugin in plugins:
            self.program(plugin)
        if "-static" in arguments:
            return BUILD / "programs" / name
        with output.with_name(f".{output.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            newest = max(path.stat().st_mtime for path in [*inputs, GAPS])
            if not output.exists() or output.stat().st_mtime < newest:
                libraries = ["-Wl,--as-needed", "-pthread", "-ldl", "-lrt", "-lm"]
                self.compile(output, "-w", "-include", GAPS, *arguments, *libraries, status=None)
                if not output.exists():
                    cause = re.search(r"(error|undefined|cannot find).*|$", self.complaint)[0]
                    pytest.skip(f"{name} cannot be built for {self.name}: {cause}")
        return output


@functools.cache
def recipe(name: str) -> tuple[list[str], list[Path], list[str]]:
    """The arguments that build programs/NAME in one step, the sources among them, and the plugins
    that it loads."""
    commands = run(tool("ninja"), "-C", BUILD, "-t", "commands", f"programs/{name}").stdout
    commands = [shlex.split(line) for line in commands.splitlines()]
    link = commands[-1]
    objects = {word for word in link if word.endswith(".o")}
    compiles = [words for words in commands[:-1] if objects.intersection(words)]
    sources = [(BUILD / words[-1]).resolve() for words in compiles]
    options = [word for word in compiles[0] if re.match(r"-([DIUOgfm]|std)", word)]
    for word in link:
        if re.match(r"-(l|Wl,|shared|static|no-pie|rdynamic)", word):
            options.append(word)
        elif re.fullmatch(r"[^/-].*\.so[.\d]*", word) and word != f"programs/{name}":
            options.append(str(BUILD / word))
    plugins = re.findall(r" -o programs/(\S+\.so) ", " ".join(sum(commands[:-1], [])))
    return [*map(str, sources), *options], sources, plugins


@dataclass
class Glibc(Libc):
    name: str
    root: Path
    libraries: Path

    @property
    def loader(self) -> Path:
        return self.libraries / "ld-linux-x86-64.so.2"

    @property
    def debug_files(self) -> Path:
        """Only the current release has them."""
        return self.root / "usr/lib/debug"

    def command(self, *command) -> list:
        """Runs one of this machine's programs on this release, which must be no older."""
        return [self.loader, "--library-path", self.libraries, *command]

    def compiler(self, is_cxx: bool) -> list:
        folders = [self.root / "usr/lib64", self.root / "usr/lib/x86_64-linux-gnu", self.libraries]
        # glibc loads libgcc to cancel a thread, and this machine's is too new for an older one.
        runtime = [fetched("c++") / "lib"] if self.name != CURRENT or is_cxx else []
        return [
            *("c++" if is_cxx else "cc", f"--sysroot={self.root}", "-idirafter", kernel_headers()),
            *(f"-{option}{folder}" for folder in runtime + folders for option in "BL"),
            *(f"-Wl,-rpath={folder}" for folder in [*runtime, self.libraries]),
            f"-Wl,--dynamic-linker={self.loader},--disable-new-dtags",
        ]


class Musl(Libc):
    name = "musl"
    loader = MUSL_LOADER

    def command(self, *command) -> list:
        return [self.loader, "--", *command]

    def compiler(self, is_cxx: bool) -> list:
        """No registry has a C++ runtime for musl. One for glibc stands in, with glibc's headers:
        musl's loader takes it, once it has the few names that it lacks."""
        if not is_cxx:  # Unlike Alpine's compiler, this wrapper asks for no index of unwind tables.
            return [tool("musl-gcc"), "-Wl,--eh-frame-hdr", "-idirafter", kernel_headers()]
        folder = BUILD / "libc/programs/musl-names"
        folder.mkdir(parents=True, exist_ok=True)
        if not (names := folder / "ld-linux-x86-64.so.2").exists():
            source = "int __cpu_model[4], __strftime_l, __pthread_key_create;"
            source += "void __cpu_indicator_init(void) {}"
            run(tool("musl-gcc"), "-shared", "-fPIC", "-xc", "-", "-o", names, input=source)
        compiler, *options = glibc("2.28").compiler(is_cxx)
        first = [compiler, "-DON_MUSL", f"-Wl,-rpath={folder}"]
        return [*first, *options, f"-Wl,--dynamic-linker={self.loader}"]


@functools.cache
def glibc(version: str = CURRENT) -> Glibc:
    root = fetched(version)
    debian = root / "lib/x86_64-linux-gnu"
    return Glibc(version, root, debian if debian.exists() else root / "lib64")


def libc(name: str) -> Libc:
    """ "musl", or a version of glibc."""
    return Musl() if name == "musl" else glibc(name)
