"""Fixtures for every end-to-end test. Plain helpers come from `import support`."""

import contextlib
import os
import pwd
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support.statistics")

from support import AGENT, BUILD, SANITIZED, SONDE, Runner, Sonde, run, tool  # noqa: E402

TEST_SECONDS = 180


def pytest_configure():
    """Keeps the developer's settings, the network and signal dispositions out of the tests."""
    for name in list(os.environ):
        foreign = name.startswith(("SONDE_", "PPROF_", "DEBUGINFOD_")) or name == "NO_COLOR"
        if foreign or name.lower().endswith("_proxy"):
            del os.environ[name]

    # Under nohup or a script's `&` these are ignored, and every program would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_runtest_setup(item):
    if SANITIZED and (marker := item.get_closest_marker("unsanitized")):
        pytest.skip(f"not with sanitizers: {marker.args[0]}")


@pytest.fixture(autouse=True)
def _time_limit(request):
    marker = request.node.get_closest_marker("timeout")
    seconds = marker.args[0] if marker else TEST_SECONDS
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread can be interrupted. `support.run` still has its limit.
        return
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"the test ran for {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path / "pprof"))


@pytest.fixture
def background():
    """`background(PROGRAM, ARG…)` starts a `support.Background` that ends with the test."""
    with contextlib.closing(Runner()) as runner:
        yield runner.start


@pytest.fixture
def sonde(tmp_path):
    """The built `sonde`, working in the test's own folder."""
    built = Sonde(BUILD, tmp_path)
    with contextlib.closing(built.runner):
        yield built


@pytest.fixture(scope="module")
def module_sonde(tmp_path_factory):
    """As `sonde`, for fixtures that record once for a whole file of tests."""
    built = Sonde(BUILD, tmp_path_factory.mktemp("module"))
    with contextlib.closing(built.runner):
        yield built


@pytest.fixture(scope="session")
def _public_prefix():
    """A copy of the build that every user can read, wherever the checkout is."""
    with tempfile.TemporaryDirectory(prefix="sonde-prefix-") as name:
        prefix = Path(name)
        prefix.chmod(0o755)
        for folder in (SONDE.parent, AGENT.parent):
            shutil.copytree(folder, prefix / folder.name, symlinks=True)
        yield prefix


@contextlib.contextmanager
def _as_ordinary_user(prefix):
    with tempfile.TemporaryDirectory(prefix="sonde-user-", ignore_cleanup_errors=True) as name:
        identity = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(name, nobody.pw_uid, nobody.pw_gid)
        env = {"HOME": name, "XDG_RUNTIME_DIR": None, "PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
        ordinary = Sonde(prefix, Path(name), env=env, **identity)
        with contextlib.closing(ordinary.runner):
            yield ordinary


@pytest.fixture
def user_sonde(_public_prefix):
    """As `sonde`, but never as root. The user can reach only what is public or in
    `user_sonde.folder`, so copy test programs there: `shutil.copy(program(NAME), folder)`."""
    with _as_ordinary_user(_public_prefix) as ordinary:
        yield ordinary


@pytest.fixture(scope="module")
def module_user_sonde(_public_prefix):
    """As `user_sonde`, for a whole file of tests."""
    with _as_ordinary_user(_public_prefix) as ordinary:
        yield ordinary


@pytest.fixture(scope="session")
def go_profiles(tmp_path_factory):
    """Paths by kind, of the profiles that Go's compiler writes of itself. "mem" is in the old
    text format."""
    folder = tmp_path_factory.mktemp("go")
    body = "(a []int) (s int) { for _, v := range a { s += v * len(append(a, s)) }; return }\n"
    (folder / "a.go").write_text("package a\n" + "".join(f"func F{i}{body}" for i in range(1000)))
    paths = {kind: folder / kind for kind in ("cpu", "mem", "block")}
    options = [f"-{kind}profile={path}" for kind, path in paths.items()]
    run(tool("go"), "tool", "compile", "-p=a", "-c=4", *options, "a.go", cwd=folder)
    return paths
