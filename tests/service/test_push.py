"""`push`, against a strict stand-in for Pyroscope."""

import base64
import contextlib
import itertools
import ssl

import pytest

from support import assert_near, count_tolerance, free_port, program, run, wait_until
from support.pyroscope import ENDLESS, HANG, RATE_LIMITED, Pyroscope, series_of
from support.shop import Shop

MIB = 1 << 20
OFTEN = ["--push-every", "1s"]


@pytest.fixture
def server():
    with contextlib.closing(Pyroscope()) as stand_in:
        yield stand_in
    assert stand_in.violations == []


def summed(pushes, function, kind):
    return sum(push.profile.cum(function, kind) for push in pushes)


def test_every_profile_arrives_with_deltas_that_sum_to_the_recording(sonde, server):
    settings = ["--push", server.url, "--wall", "--heap-rate", "4K", "--mutex-fraction", 1]
    shop = Shop(sonde, *settings, *OFTEN)
    shop.do("keep 16")
    shop.do("contend 5")
    wait_until(
        lambda: sum(summed([p], "keep_orders", None) > 0 for p in server.named("memory")) > 1
    )
    shop.do("burn 200")  # Only the last interval holds all of this.
    shop.run.wait()

    assert {push.name for push in server.pushes} == {
        *["process_cpu", "memory", "mutex", "block", "goroutines", "wall"],
        *["peak_space", "growth_space", "threadcreate"],
    }
    assert {push.service for push in server.pushes} == {"shop"}
    for name, file, function, kind in [
        ("process_cpu", "cpu", "burn_on_request", "cpu"),
        ("memory", "allocs", "keep_orders", "alloc_space"),
        ("mutex", "mutex", "hold_ledger", "delay"),
        ("block", "block", "read_ledger", "delay"),
    ]:
        recorded = sonde.top("-sample_index", kind, "--profile", file, shop.folder)["by_name"]
        assert_near(summed(server.named(name), function, kind), recorded[function]["cum"], 0.001)
    live = server.named("memory")[-1].profile.cum("keep_orders", "inuse_space")
    assert_near(live, 16 * MIB, count_tolerance(256))
    for earlier, later in itertools.pairwise(push.profile for push in server.named("memory")):
        assert earlier.time_ns + earlier.duration_ns == later.time_ns


def test_service_labels_tenant_and_credentials(sonde, server, tmp_path):
    (tmp_path / "auth").write_text("grafana:p@ss/word\n")
    labels = ["zone=Zürich 1", "team-name=a,b}", "__name__=x", "long=" + "é" * 2000]
    settings = ["--push", server.url + "/base/", "--service", "web shop", "--push-tenant", "t1"]
    settings += ["--push-auth", "@auth", *[f"--label={label}" for label in labels]]
    Shop(sonde, *settings).run.wait()
    push = server.named("goroutines")[0]
    assert push.service == "web_shop"
    assert push.labels["zone"] == "Zürich 1"
    assert push.labels["exported___name__"] == "x"
    assert push.labels["long"] == "é" * 1024
    assert "hostname" in push.labels
    assert {sample.labels["team_name"] for sample in push.profile.samples} == {"a,b}"}
    assert push.headers["X-Scope-OrgID"] == "t1"
    assert base64.b64decode(push.headers["Authorization"].split()[1]) == b"grafana:p@ss/word"
    assert not server.named("wall")


def test_credentials_reach_no_log_and_no_profile(sonde, server):
    server.script = [401, 500]
    url = server.url.replace("://", "://grafana:hunter2@")
    shop = Shop(sonde, "--push", url, "--verbose")
    log = shop.run.wait().stderr
    encoded = base64.b64encode(b"grafana:hunter2").decode()
    assert server.pushes[0].headers["Authorization"] == f"Basic {encoded}"
    assert "status 401; check push-auth" in log
    assert "1 profile never reached" in log
    comments = sonde("top", shop.folder).stdout + sonde("report", shop.folder).stdout
    for text in [log, comments, *(push.raw.decode("latin-1") for push in server.pushes)]:
        assert "hunter2" not in text
        assert encoded not in text


@pytest.mark.slow
def test_passing_errors_are_retried_with_growing_pauses_and_nothing_is_lost(sonde, server):
    server.script = [503, 429, 408]
    shop = Shop(sonde, "--push", server.url, *OFTEN)
    wait_until(lambda: server.pushes)
    times, bodies = zip(*server.attempts[:4], strict=True)
    assert len(set(bodies)) == 1
    for pause, (earlier, later) in zip([0.5, 1, 2], itertools.pairwise(times), strict=True):
        assert later - earlier >= pause
    wait_until(lambda: len(server.named("goroutines")) > 4)
    log = shop.run.wait().stderr
    assert log.count("cannot push") == 1
    assert "never reached" not in log


@pytest.mark.parametrize("state", ["dead", pytest.param(HANG, marks=pytest.mark.slow)])
def test_dead_or_hung_server_leaves_the_program_and_its_files_alone(sonde, server, state):
    server.outage = HANG
    url = server.url if state == HANG else f"http://127.0.0.1:{free_port()}"
    shop = Shop(sonde, "--push", url, *OFTEN)
    wait_until(lambda: server.attempts or "cannot push" in shop.run.stderr)
    shop.do("burn 100")
    assert "never reached" in shop.run.wait().stderr
    assert "burn_on_request" in sonde.top(shop.folder)["by_name"]


@pytest.mark.slow
def test_too_many_stacks_are_folded_and_the_total_stays(sonde, server):
    shop = Shop(sonde, "--push", server.url, "--push-every", "1h", "--heap-rate", 1)
    shop.do("stacks 40000")
    shop.run.wait()
    (memory,) = (push.profile for push in server.named("memory"))
    assert memory.cum("[other stacks]", "alloc_space") > 0
    whole = sonde.top("--profile", "allocs", shop.folder)["total"]
    assert memory.total("alloc_space") == whole >= 40000 * 100


def test_resources_are_not_filed_under_the_servers_own_profiles(sonde, server):
    names = {
        "gpu_alloc": "gpu_alloc",
        "inuse_slots": "Inuse_slots",
        "vcpus": "vCpus",
        "disk_block": "disk_block",
        "mutex_pool": "Mutex_pool",
        "samples": "samples",
        "delay": "delay",
        "objects": "Objects",
        "memory": "Memory",
        "amount": "amount",
    }
    shop = Shop(sonde, "--push", server.url, path=program("sprawl"))
    for name in names:
        shop.do(f"resource {name}")
    shop.run.wait()
    for name, filed in names.items():
        profile = server.named(filed)[-1].profile
        assert profile.types == [f"{name}_amount", name]
        assert profile.total(f"{name}_amount") == 7


def test_labels_with_many_values_make_few_series(sonde, server):
    shop = Shop(sonde, "--push", server.url, "--heap-rate", 1, path=program("sprawl"))
    shop.do("tenants 600")
    shop.run.wait()
    pushed = [push.profile for push in server.named("memory")]
    assert 200 < max(len(series_of(profile)) for profile in pushed) <= 251
    whole = sonde.top("--profile", "allocs", shop.folder)["total"]
    assert sum(profile.total("alloc_space") for profile in pushed) == whole


@pytest.mark.slow
def test_a_rate_limit_that_says_422_is_named_and_waited_out(sonde, server):
    server.script = [RATE_LIMITED] * 3
    shop = Shop(sonde, "--push", server.url, *OFTEN)
    wait_until(lambda: len(server.attempts) > 3)
    assert len({body for _, body in server.attempts[:4]}) == 1
    assert "status 422; its rate limit was reached" in shop.run.stderr


def test_one_connection_serves_every_push(sonde, server):
    Shop(sonde, "--push", server.url).run.wait()
    assert len(server.attempts) > 1
    assert len(server.clients) == 1


def test_the_status_counts_whatever_follows_it(sonde, server):
    server.answer_headers = {"Content-Length": ENDLESS}
    log = Shop(sonde, "--push", server.url).run.wait().stderr
    assert "cannot push" not in log
    assert len(server.named("goroutines")) == 1


@pytest.mark.slow
def test_retry_after_is_obeyed(sonde, server):
    server.script, server.answer_headers = [429], {"Retry-After": 2}
    Shop(sonde, "--push", server.url, *OFTEN)
    wait_until(lambda: len(server.attempts) > 1)
    assert server.attempts[1][0] - server.attempts[0][0] >= 2


def test_a_redirect_is_explained(sonde, server):
    server.outage, server.answer_headers = 308, {"Location": "/elsewhere"}
    assert "308; set push to" in Shop(sonde, "--push", server.url).run.wait().stderr


@pytest.mark.slow
@pytest.mark.unsanitized("the sanitizer's library must be loaded first")
def test_a_silent_name_server_does_not_hold_up_the_end(sonde):
    silent = {"LD_PRELOAD": program("silent_resolver.so")}
    shop = Shop(sonde, "--push", "http://pyroscope.invalid", env=silent)
    assert "never reached" in shop.run.wait(timeout=60).stderr


def test_tls_checks_the_certificate(sonde, tmp_path):
    run(
        *["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=stand-in"],
        *["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"],
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with contextlib.closing(Pyroscope(tls)) as server:
        assert "certificate" in Shop(sonde, "--push", server.url).run.wait().stderr
        assert server.attempts == []
        Shop(sonde, "--push", server.url, "--push-ca", tmp_path / "cert.pem").run.wait()
        assert server.named("goroutines")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["--push", "pyroscope:4040"], "push"),
        (["--push", "http://user:hunter2/x@127.0.0.1:1"], "push-auth"),
        (["--push", "http://127.0.0.1:1", "--push-auth", "hunter2"], "USER:PASSWORD"),
        (["--push", "http://127.0.0.1:1", "--push-ca", "missing.pem"], "missing.pem"),
        (["--push", "http://127.0.0.1:1", "--label", "zone"], "label"),
        (["--push", "http://127.0.0.1:1", *[f"--label=k{i}=v" for i in range(20)]], "room for"),
    ],
)
def test_mistake_fails_before_the_program_starts(sonde, tmp_path, settings, reason):
    message = sonde("run", *settings, "--", "touch", "started", status=125).stderr
    assert reason in message
    assert "hunter2" not in message
    assert not (tmp_path / "started").exists()
