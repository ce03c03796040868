"""A stock nginx under load, with workers that drop root and are replaced."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from support import Profile, free_port, run, tool, wait_for_port, wait_until
from support.shop import ask

CONFIG = """
daemon off; worker_processes 2; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {{ listen 127.0.0.1:{port} reuseport; root {folder}; }}
}}
"""


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "index.html").write_text("x" * 1000)
        yield folder


def workers(sonde_port):
    lines = ask(sonde_port, "/debug/pprof/processes").text.splitlines()
    return {int(line.split("\t")[0]) for line in lines[1:]}


def check_window(sonde_port, pids):
    profile = Profile(ask(sonde_port, "/debug/pprof/profile?seconds=3").body)
    assert pids <= set(profile.by_label("pid"))
    assert profile.share("[truncated]") <= 0.01
    assert profile.share("ngx_master_process_cycle") >= 0.99
    assert profile.cum("ngx_http_output_filter") > 0
    for pid in pids if os.geteuid() == 0 else ():
        assert not re.search(r"^Uid:\s+0\s", Path(f"/proc/{pid}/status").read_text(), re.M)


@pytest.mark.slow
def test_one_profile_holds_both_workers_also_after_a_reload(sonde, background, site):
    port, sonde_port = free_port(), free_port()
    (site / "nginx.conf").write_text(CONFIG.format(port=port, folder=site))
    nginx = [tool("nginx"), "-e", "error.log", "-p", site, "-c", "nginx.conf"]
    recording, _ = sonde.start_recording(
        *nginx, settings=["--http", f":{sonde_port}", "--cpu-hz", 250]
    )
    wait_for_port(port)
    background(tool("wrk"), "-t1", "-c32", "-d100s", f"http://127.0.0.1:{port}/")
    first = wait_until(lambda: len(found := workers(sonde_port)) == 2 and found)
    check_window(sonde_port, first)

    run(*nginx, "-s", "reload")
    second = wait_until(lambda: len(now := workers(sonde_port)) == 2 and not now & first and now)
    check_window(sonde_port, second)

    assert ask(sonde_port, "/pprof/cmdline").text == str(tool("nginx").resolve())
    perl = run(
        tool("google-pprof"), "--text", "--seconds=2", f"127.0.0.1:{sonde_port}", env={"HOME": "."}
    )
    assert "ngx_http_output_filter" in perl.stdout
    recording.stop(status=0)
