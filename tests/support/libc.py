"""Other libcs, and programs that run on them. The first use of a glibc fetches it, so a test that
uses one is a slow test."""

import fcntl
import functools
import platform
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


def kernel_headers(root: Path = Path("/"), processor: str = "x86_64") -> Path:
    """Those under that root, without those of its libc."""
    folder = BUILD / "libc/kernel-headers"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("linux", "asm-generic", f"{processor}-linux-gnu/asm"):
        run("ln", "-sfn", root / "usr/include" / name, folder / Path(name).name)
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


def missing_names(library: str, compiler: list) -> Path:
    """The folder of a library that has what glibc's C++ runtime wants and musl lacks."""
    folder = BUILD / "libc/programs/musl-names"
    folder.mkdir(parents=True, exist_ok=True)
    if not (names := folder / library).exists():
        source = "int __cpu_model[4], __strftime_l, __pthread_key_create;"
        source += "void __cpu_indicator_init(void) {}"
        source += "long getauxval(long); long __getauxval(long key) { return getauxval(key); }"
        run(*compiler, "-shared", "-fPIC", "-xc", "-", "-o", names, input=source)
    return folder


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
        folder = missing_names("ld-linux-x86-64.so.2", [tool("musl-gcc")])
        compiler, *options = glibc("2.28").compiler(is_cxx)
        first = [compiler, "-DON_MUSL", f"-Wl,-rpath={folder}"]
        return [*first, *options, f"-Wl,--dynamic-linker={self.loader}"]


@dataclass
class Arm64Libc(Libc):
    """For programs in the emulated machine. That has no compiler, so scripts/test-arm64 asks for
    each program beforehand, outside it."""

    name: str

    def program(self, name: str) -> Path:
        if platform.machine() == "aarch64":
            return BUILD / "libc/programs" / self.name / name
        return super().program(name)

    def compiler(self, is_cxx: bool) -> list:
        """As on x86-64, a C++ program for musl has glibc's headers and its C++ runtime."""
        parts = BUILD.parent / "arm64-root"
        musl, old = parts / "musl", parts / "glibc-2.17"
        is_musl = self.name == "arm64-musl"
        loader = (
            musl / "lib/ld-musl-aarch64.so.1" if is_musl else old / "lib64/ld-linux-aarch64.so.1"
        )
        if is_musl and not is_cxx:
            root, headers = musl, "aarch64-linux-musl"
            folders = [f"lib/{headers}", f"usr/lib/{headers}"]
        else:
            root, headers, folders = old, "", ["cxx/lib", "lib64", "usr/lib64"]
        compiler = parts / f"compiler/usr/bin/aarch64-linux-gnu-{'g++' if is_cxx else 'gcc'}-12"
        options = [f"--sysroot={root}", "-idirafter", root / "usr/include" / headers]
        if is_musl and is_cxx:
            names = missing_names("libnames.so", self.compiler(is_cxx=False)) / "libnames.so"
            options += ["-DON_MUSL", f"-Wl,--push-state,--no-as-needed,{names},--pop-state"]
        return [
            *(compiler, *options, "-idirafter", kernel_headers(parts / "root", "aarch64")),
            *(f"-{option}{root / folder}" for folder in folders for option in "BL"),
            *(f"-Wl,-rpath={root / folder}" for folder in folders[:2]),
            *([] if is_cxx else ["-static-libgcc", "-mno-outline-atomics"]),
            f"-Wl,--dynamic-linker={loader},--disable-new-dtags",
        ]


@functools.cache
def glibc(version: str = CURRENT) -> Glibc:
    root = fetched(version)
    debian = root / "lib/x86_64-linux-gnu"
    return Glibc(version, root, debian if debian.exists() else root / "lib64")


def libc(name: str) -> Libc:
    """ "musl", a version of glibc, "arm64-musl" or "arm64-glibc-2.17"."""
    if name.startswith("arm64-"):
        return Arm64Libc(name)
    return Musl() if name == "musl" else glibc(name)
