"""The standalone tarball, in roots that have nothing installed.
TARBALL names one that has been made already, such as one for another processor."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from container import Container

from support import (
    BUILD,
    ROOT,
    Profile,
    Terminal,
    count_tolerance,
    program,
    run,
    tool,
)
from support.libc import UNAVAILABLE, glibc
from support.puppet import collector_of, visible_comments

pytestmark = pytest.mark.slow

PLACE = Path("/opt/größe with spaces")
RUNTIME = "lib/sonde/runtime"
PUPPET = ROOT / "tests/recording/programs/puppet.c"
HZ = 250
BLOCK = 64 << 20  # Always sampled, and stands for itself alone.
FOLDED = "main;größe 3\nmain;other 1\n"
PORT = 8443  # Every container has a network of its own.


@pytest.fixture(scope="module")
def public():
    with tempfile.TemporaryDirectory(prefix="sonde-standalone-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def make_tarball(folder):
    command = [ROOT / "scripts/tarball", "-o", folder]
    done = run(*command, env={"BUILD_DIR": BUILD}, status=None, timeout=600)
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def unpacked(public):
    tarball = Path(os.environ.get("TARBALL") or make_tarball(public))
    run(tool("busybox"), "tar", "xzf", ROOT / tarball, "-C", public)
    return public / tarball.name.removesuffix(".tar.gz")


@pytest.fixture
def empty(public, unpacked):
    """Its `sonde` is reached through two links."""
    with contextlib.closing(Container(Path(tempfile.mkdtemp(dir=public)), unpacked, PLACE)) as box:
        box.path("/usr/bin").mkdir(parents=True)
        box.path("/opt/current").symlink_to(PLACE.name)
        box.path("/usr/bin/sonde").symlink_to("../../opt/current/bin/sonde")
        box.sonde.path = Path("/usr/bin/sonde")
        (box.home / "folded").write_text(FOLDED)
        yield box


def add_puppet(box, libc):
    """Gives the root that libc and no other, and a puppet that runs on it."""
    if libc == "none":
        return box.add(program("puppet_static"))
    if libc == "own":
        return add_with_libraries(box, program("puppet"))
    source = ["-O2", "-g", "-D_GNU_SOURCE", PUPPET, "-pthread"]
    if libc == "musl":
        # Alpine's compiler asks for the index of unwind tables, and Debian's wrapper does not.
        run(tool("musl-gcc"), "-Wl,--eh-frame-hdr", "-o", "puppet", *source)
        files = Path("/lib").glob("ld-musl-*")
    else:
        old = glibc(libc)
        old.compile("puppet", *source)
        parts = ("libc.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", old.loader.name)
        files = [old.libraries / part for part in parts]
    for file in files:
        box.add(file, file)
    return box.add("puppet")


def add_with_libraries(box, source):
    for library in re.findall(r"\s(/\S+) \(0x", run("ldd", source).stdout):
        box.add(library, library)
    return box.add(source)


def assert_spun(profile, milliseconds):
    """A collector that is kept from the CPU loses samples from outside, and must say so."""
    ratio = profile.cum("spin") / (milliseconds * 10**6)
    allowed = count_tolerance(milliseconds * HZ / 1000)
    has_dropped = "A ring of perf events was full" in visible_comments(profile)
    assert (0 if has_dropped else 1 - allowed) < ratio < 1 + allowed
    assert all("obey" in s.stack for s in profile.samples if "spin" in s.stack)


def assert_reads_folded(sonde, *source, **options):
    rows = sonde.top(*source, **options)["by_name"]
    assert (rows["größe"]["flat"], rows["main"]["cum"]) == (3, 4)


LIBCS = ["none", "own", "2.17", "musl"]


@pytest.mark.parametrize("libc", LIBCS)
def test_records_and_reads(empty, libc):
    puppet = add_puppet(empty, libc)
    recording = empty.sonde.record(puppet, "spin 600", f"leak {BLOCK}", settings=["--cpu-hz", HZ])
    assert "cannot" not in recording.stderr
    assert_spun(recording.profile(), 600)
    if libc != "none":
        assert recording.profile("heap").cum("leak") == BLOCK

    listing = empty.sonde("disasm", "^spin$", recording.folder).stdout
    wanted = run("objdump", "--disassemble=spin", "--no-show-raw-insn", empty.path(puppet)).stdout
    addresses = re.findall(r"^ +([0-9a-f]+):\t", wanted, re.M)
    assert addresses and re.findall(r" ([0-9a-f]+): \w", listing) == addresses


@pytest.mark.parametrize("libc", LIBCS)
def test_attaches_and_serves(empty, libc):
    puppet = add_puppet(empty, libc)
    host = empty.inside.start(puppet, "listen", stdin=subprocess.PIPE)
    host.wait_for_output("listening")
    attached = empty.sonde.start("attach", "-o", "out", "--cpu-hz", HZ, "--http", ":6060", host.pid)
    attached.wait_for_output("Ctrl-C")
    for order in ("spin 600", f"leak {BLOCK}"):
        host.send(order)
        host.wait_for_output(f"done {order}")
    if libc != "none":
        empty.beside.run(tool("curl"), "-sfo", "heap", "http://127.0.0.1:6060/debug/pprof/heap")
        assert Profile(empty.home / "heap").cum("leak") == BLOCK
    assert "listen_to_stdin" in empty.sonde("threads", f"pid:{host.pid}").stdout
    assert RUNTIME not in Path(f"/proc/{host.pid}/maps").read_text()
    attached.stop(signal.SIGINT, status=0)
    assert_spun(Profile(empty.home / "out/cpu.pb.gz"), 600)
    host.wait()


def test_serves_its_pages(empty):
    empty.sonde.start("web", "--http", ":6060", "folded").wait_for_output(":6060")
    page = empty.beside.run(tool("curl"), "-sf", "http://127.0.0.1:6060/").stdout
    assert page == (ROOT / "web/index.html").read_text()


def test_sees_a_linked_allocator(empty):
    puppet = add_with_libraries(empty, program("puppet_own_jemalloc"))
    assert empty.sonde.record(puppet, f"leak {BLOCK}").profile("heap").cum("leak") == BLOCK


def test_the_library_finds_its_collector(empty):
    Path("own.c").write_text(
        "#include <sonde.h>\n#include <stdlib.h>\nvoid *volatile kept;\n"
        f'int main(void) {{ if (sonde_start("")) return 1; kept = malloc({BLOCK});'
        'return sonde_write_profile("heap", 1) != 0; }'
    )
    prefix = empty.path(PLACE)
    flags = run("pkg-config", "--cflags", "--libs-only-l", "sonde", env=pkg_config_in(prefix))
    run("cc", "own.c", *shlex.split(flags.stdout), f"-L{prefix}/lib", f"-Wl,-rpath,{PLACE}/lib")
    done = empty.inside.run(add_with_libraries(empty, "./a.out"), text=False)
    assert Profile(done.stdout).cum("main") == BLOCK


def pkg_config_in(prefix):
    Path("prefix").symlink_to(prefix)
    return {"PKG_CONFIG_PATH": "prefix/lib/pkgconfig"}


def test_the_probe_lets_a_signal_to_the_job_arrive_once(empty):
    """Real-time signals are counted, and arrive in the order of their numbers."""
    puppet = add_puppet(empty, "none")
    job, _ = empty.sonde.start_recording(
        puppet, "catch 40", "catch 41", "listen", stdin=subprocess.PIPE
    )
    job.wait_for_output("listening")
    os.killpg(job.pid, 40)
    job.send_signal(41)
    job.wait_for_output("got 41")
    done = job.wait()
    assert (done.stdout.count("got 40"), done.stdout.count("got 41")) == (1, 1)
    assert "signal-probe" not in done.stderr


def test_the_loaders_variables_are_the_programs_alone(empty):
    """They name a library and a libc that would each stop Sonde."""
    busybox, puppet = empty.add(tool("busybox")), add_puppet(empty, "own")
    Path("picky.c").write_text(
        "#include <errno.h>\n#include <string.h>\n#include <unistd.h>\n"
        "__attribute__((constructor)) static void check(void) {"
        '    if (strstr(program_invocation_name, "sonde")) _exit(9); }'
    )
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "picky.c", "-o", "picky.so")
    empty.write("/other/libm.so.6", "no library" * 100)
    given = [f"LD_PRELOAD={empty.add('picky.so')}", "LD_LIBRARY_PATH=/other", "LD_BIND_NOW=1"]
    job = empty.inside.start(
        *(busybox, "env", "-i", *given, empty.sonde.path, "run", "-o", "out", "--"),
        *(puppet, "pid", "listen"),
        stdin=subprocess.PIPE,
    )
    job.wait_for_output("listening")
    process = Path("/proc", re.search(r"pid (\d+)", job.stdout)[1])
    seen = dict(entry.split("=", 1) for entry in (process / "environ").read_text().split("\0")[:-1])
    assert seen.pop("LD_PRELOAD").endswith("/libsonde.so:/bin/picky.so")
    del seen["SONDE_SESSION"], seen["ASAN_OPTIONS"]
    assert seen == {"LD_LIBRARY_PATH": "/other", "LD_BIND_NOW": "1"}
    mapped = set(re.findall(rf"{PLACE}/(.*)", (process / "maps").read_text()))
    assert mapped == {"lib/libsonde.so.0"}

    collector = Path(f"/proc/{collector_of(job.pid)}/maps").read_text()
    # It also maps the program's files, but only to read their symbols.
    loaded = re.findall(r" r-xp .* (/.*\.so\b.*)", collector)
    assert loaded and all(RUNTIME in file for file in loaded)
    job.wait()


def test_a_library_for_an_old_glibc_may_be_in_ld_so_preload(empty):
    old = glibc("2.17")
    Path("everywhere.c").write_text(
        "#include <dlfcn.h>\n#include <unistd.h>\n__attribute__((constructor)) static void greet()"
        '{ if (dlsym(0, "pthread_create")) write(2, "here", 4); }'
    )
    run("cc", "-c", "-fPIC", "everywhere.c")
    needed = [old.libraries / name for name in ("libdl.so.2", "libpthread.so.0", "libc.so.6")]
    run("ld", "-shared", "everywhere.o", *needed, "-o", "everywhere.so")
    for library in needed:
        empty.add(library, f"/lib/{library.name}")
    empty.write("/etc/ld.so.preload", empty.add("everywhere.so"))
    assert empty.sonde("top", "folded").stderr == "here"


@pytest.mark.parametrize("place", ["a:b;$ORIGIN", "lib/sonde/runtime"])
def test_works_under_any_name(empty, place):
    prefix = Path("/srv", place)
    empty.path(prefix).parent.mkdir(parents=True)
    empty.path(PLACE).rename(empty.path(prefix))
    empty.sonde.path = prefix / "bin/sonde"
    puppet = add_puppet(empty, "own")
    assert empty.sonde.record(puppet, f"leak {BLOCK}").profile("heap").cum("leak") == BLOCK


def test_reads_without_proc_or_modules(empty):
    (empty.home / "wide").write_text(FOLDED, encoding="utf-16")
    empty.start_privileged(f"busybox mount -t tmpfs none {empty.root}/proc; echo hidden", "hidden")
    assert_reads_folded(empty.sonde, "wide")


def test_a_launcher_on_its_own_says_what_is_missing(empty):
    alone = empty.add(empty.path(PLACE) / "bin/sonde")
    message = empty.inside.run(alone, status=125).stderr
    assert f"{RUNTIME}/ld.so: it is missing" in message


def test_the_shell_takes_any_name_with_no_locale(empty):
    def start(*command, env, **streams):
        return empty.sonde.start("shell", "folded", env=env, **streams)

    terminal = Terminal(start)
    terminal.type("", then=") ")
    terminal.type("peek ^größe$\n", then="| größe")


@pytest.fixture
def served(empty):
    """An HTTPS server for `profiles.test`, with the files of the home. Gives its certificate."""
    empty.beside.run(
        *[tool("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-out", "cert.pem"],
        *["-keyout", "key.pem", "-subj", "/CN=test", "-addext", "subjectAltName=DNS:profiles.test"],
    )
    server = [tool("openssl"), "s_server", "-WWW", "-cert", "cert.pem", "-key", "key.pem"]
    empty.beside.start(*server, "-accept", f"127.0.0.7:{PORT}").wait_for_output("ACCEPT")
    empty.write("/etc/hosts", "127.0.0.7 profiles.test\n")
    return (empty.home / "cert.pem").read_text()


URL = f"https://profiles.test:{PORT}/folded"


def test_https_finds_the_systems_certificates(empty, served):
    assert "certificate" in empty.sonde("top", URL, status=1).stderr
    for place, env in [
        ("/etc/ssl/certs/ca-certificates.crt", {}),
        ("/etc/ssl/certs/0123abcd.0", {}),
        ("/etc/pki/tls/certs/ca-bundle.crt", {}),
        ("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", {}),
        ("/etc/ssl/ca-bundle.pem", {}),
        ("/etc/ssl/cert.pem", {"SSL_CERT_FILE": "/gone"}),
        ("/own/trusted", {"SSL_CERT_FILE": "/own/trusted"}),
        ("/own/0123abcd.0", {"SSL_CERT_DIR": "/own"}),
    ]:
        empty.write(place, served)
        assert_reads_folded(empty.sonde, URL, env=env)
        empty.path(place).unlink()
    assert_reads_folded(empty.sonde, "-tls_ca=cert.pem", URL)
    stranger = URL.replace("profiles.test", "127.0.0.7")
    assert "certificate" in empty.sonde("top", "-tls_ca=cert.pem", stranger, status=1).stderr


def test_names_resolve_by_dns_and_no_module_is_loaded(empty, served):
    Path("module.c").write_text(
        "#include <unistd.h>\n__attribute__((constructor)) static void end(void) { _exit(9); }"
    )
    run("cc", "-shared", "-fPIC", "module.c", "-o", "module.so")
    empty.add("module.so", "/lib/libnss_foreign.so.2")
    empty.write("/etc/nsswitch.conf", "hosts: foreign files dns\npasswd: foreign files\n")
    empty.write("/etc/hosts", "")
    empty.write("/etc/resolv.conf", "nameserver 127.0.0.53\n")
    top = ["-tls_ca=cert.pem", URL]
    assert "resolve" in empty.sonde("top", *top, status=1, env={"HOME": None}).stderr
    empty.start_privileged(
        f"{tool('dnsmasq')} --no-daemon --conf-file=/dev/null --no-resolv --no-hosts "
        "--bind-interfaces --listen-address=127.0.0.53 --local=/test/ "
        "--host-record=profiles.test,127.0.0.7",
        ready="started",
    )
    assert_reads_folded(empty.sonde, *top)


def test_debuginfod_supplies_names_over_https(empty, served):
    """The server is a stand-in: the real one has no TLS."""
    whole = program("puppet")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", whole).stdout)[1]
    (empty.home / "buildid" / build_id).mkdir(parents=True)
    shutil.copy(whole, empty.home / "buildid" / build_id / "debuginfo")
    run("strip", whole, "-o", "stripped")
    empty.write("/etc/pki/tls/certs/ca-bundle.crt", served)
    puppet = add_with_libraries(empty, "./stripped")
    for urls, named in (("", 0), (f"https://profiles.test:{PORT}", BLOCK)):
        recording = empty.sonde.record(puppet, f"leak {BLOCK}", env={"DEBUGINFOD_URLS": urls})
        assert recording.profile("heap").cum("leak") == named


def test_a_library_can_be_replaced(empty):
    """libiberty, which every other build links statically."""
    (empty.home / "mangled").write_text("_ZN4shop4cartEv 1\n")
    assert list(empty.sonde.top("mangled")["by_name"]) == ["shop::cart"]
    Path("own.c").write_text(
        "typedef void put(const char *, unsigned long, void *);"
        "int rust_demangle_callback(void) { return 0; }"
        "int cplus_demangle_v3_callback(const char *name, int options, put *to, void *context)"
        '{ to("mine", 4, context); return 1; }'
    )
    run("cc", "-shared", "-fPIC", "own.c", "-o", "own.so")
    empty.add("own.so", PLACE / RUNTIME / "libiberty.so")
    assert list(empty.sonde.top("mangled")["by_name"]) == ["mine"]


def test_every_library_has_its_notices_and_its_source(unpacked):
    notices = unpacked / "share/doc/sonde/third-party"
    rows = re.findall(r"^(\S+) +([\w.+-]+)=\d\S+ +\S", (notices / "NOTICE").read_text(), re.M)
    listed = {name for name, _ in rows}
    files = [path for path in (unpacked / RUNTIME).glob("*.so*") if not path.is_symlink()]
    assert {"ld.so", "libc.so.6", "libiberty.so"} <= listed <= {path.name for path in files}
    for stand_in in (path for path in files if path.name not in listed):
        sizes = {row.split()[1] for row in run("nm", "-DS", stand_in).stdout.splitlines()}
        assert len(sizes - {"A"}) == 1, f"{stand_in.name} has code, and no notice"
    for _, source in rows:
        text = (notices / "copyright" / source).read_text()
        for licence in re.findall(r"common-licenses/([\w.-]*\w)", text):
            assert (notices / "common-licenses" / licence).is_file()
    assert {"GPL-3", "LGPL-2", "LGPL-2.1", "LGPL-3"} <= set(os.listdir(notices / "common-licenses"))
