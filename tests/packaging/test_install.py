"""The main job, from each thing that a user can get, outside the checkout."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import BUILD, ROOT, Profile, Sonde, run, tool

CONSUMER = Path(__file__).with_name("consumer")
EXAMPLES = "share/doc/sonde/examples"


def assert_main_job(prefix: Path):
    """Profiles the example that was installed with it, in both ways of starting."""
    sonde = Sonde(prefix, Path.cwd())
    run("cc", "-O2", "-g", prefix / EXAMPLES / "demo/demo.c", "-o", "demo")
    recording = sonde.record("./demo", 10000, settings=["--cpu-hz", 250])
    assert sonde.top(recording.folder)["rows"][0]["name"] == "checksum"
    assert recording.profile("heap").share("remember_session") > 0.8

    maps = sonde.record("cat", "/proc/self/maps").stdout
    assert f"{prefix}/lib/libsonde.so" in maps


def assert_example_profiles_itself(labels_example):
    profile = Profile(run(labels_example, text=False).stdout)
    assert {key for sample in profile.samples for key in sample.labels} > {
        "thread",
        "process",
        "pid",
    }


def build_examples(project, *options):
    """Names the targets, as a user may: what they need at run time must come with them."""
    run("cmake", "-S", project, "-B", "built", *options)
    targets = ["example_labels", "example_fibers", "example_own_server"]
    run("cmake", "--build", "built", "-j", os.cpu_count(), "--target", *targets, timeout=600)
    assert_example_profiles_itself("built/example_labels")


def head_commit():
    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the sources is no git repository")
    return run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder)
    return folder


def test_installed_tree_works_after_a_move(prefix):
    assert_main_job(prefix)


def test_install_has_every_part(prefix):
    for part in (
        "bin/sonde",
        "lib/libsonde.so",
        "include/sonde.h",
        "include/sonde.hpp",
        "share/man/man1/sonde.1",
        "share/man/man3/sonde.3",
        "share/bash-completion/completions/sonde",
        "share/zsh/site-functions/_sonde",
    ):
        assert (prefix / part).is_file()


@pytest.mark.slow
def test_examples_build_with_pkg_config(prefix):
    """By the command in each example's own first comment."""
    for source in [p for end in ("c", "cc", "rs") for p in (prefix / EXAMPLES).glob(f"*/*.{end}")]:
        shutil.copy(source, ".")
        command = re.search(r"^\W+ ((?:cc|c\+\+|rustc) [^&\n]*)", source.read_text(), re.M)[1]
        run("sh", "-c", command, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    assert_example_profiles_itself("./labels")


@pytest.mark.slow
def test_examples_build_with_find_package(prefix):
    build_examples(prefix / EXAMPLES, f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.mark.slow
@pytest.mark.timeout(700)
def test_examples_build_with_fetch_content():
    build_examples(CONSUMER, f"-DREPOSITORY={ROOT.as_uri()}", f"-DCOMMIT={head_commit()}")


@pytest.mark.slow
@pytest.mark.timeout(700)
def test_clone_builds_and_installs_as_documented(tmp_path):
    head_commit()
    run("git", "clone", "-q", ROOT.as_uri(), "clone")
    run("cmake", "-S", "clone", "-B", "built")
    commands = Path("built/compile_commands.json").read_text()
    assert "-Werror" not in commands
    assert " -O2 " in commands
    run("cmake", "--build", "built", "-j", os.cpu_count(), timeout=600)
    run("cmake", "--install", "built", "--prefix", "prefix")
    shutil.rmtree("clone")
    shutil.rmtree("built")
    assert_main_job(tmp_path / "prefix")


def test_tarball_works_wherever_it_is_unpacked(packages, tmp_path):
    (tarball,) = packages.glob("sonde-*.tar.gz")
    prefix = tmp_path / "größe with spaces"
    prefix.mkdir()
    run("tar", "xf", tarball, "-C", prefix, "--strip-components=1")
    assert_main_job(prefix)


def test_deb_works_and_names_what_it_needs(packages, tmp_path):
    (deb,) = packages.glob("sonde_*.deb")
    run("dpkg-deb", "--extract", deb, "root")
    assert_main_job(tmp_path / "root/usr")
    assert Path("root/usr/share/man/man1/sonde.1.gz").is_file()
    assert Path("root/usr/share/zsh/vendor-completions/_sonde").is_file()

    depends = run("dpkg-deb", "--field", deb, "Depends").stdout.strip()
    run(tool("dpkg-checkbuilddeps"), "-I", "-d", depends, "/dev/null")
    wanted = set(re.findall(r"(?:^|, )([^ ,]+)", depends))
    # A package may stand in for another, as libcurl4t64 does for libcurl4.
    listing = run("dpkg-query", "-W", "-f", "${db:Status-Status} ${binary:Package} ${Provides}\n")
    rows = [line.replace(",", " ").split() for line in listing.stdout.splitlines()]
    named = [
        name
        for status, name, *provided in rows
        if status == "installed" and wanted & {name.removesuffix(":amd64"), *provided}
    ]
    given = {Path(path).name for path in run("dpkg-query", "--listfiles", *named).stdout.split()}
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", "root/usr/bin/sonde").stdout)
    assert {*needed, "libcurl.so.4"} - given == set()
    assert any(name.startswith("libcapstone.so.") for name in given)
