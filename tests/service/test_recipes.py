"""The systemd recipe in examples/fleet, run as systemd would run it."""

import os
import re
import shlex
import signal
import socket
import struct
from pathlib import Path

from support import ROOT, Profile, free_port, wait_until
from support.shop import ask

DROP_IN = (ROOT / "examples/fleet/sonde.conf").read_text()


def unit(sonde, tmp_path, port):
    """The drop-in's command and environment, with this test's own paths and port."""
    text = DROP_IN.replace("%%", "%").replace("/usr/bin/sonde", str(sonde.path))
    text = text.replace("/var/lib", str(tmp_path)).replace(":6060", f":{port}")
    text = text.replace("/etc/redis/redis.conf", "--port 0 --unixsocket redis.sock --save ''")
    words = " ".join(re.findall(r"^Environment=(.*)", text, re.M)).split()
    command = shlex.split(re.findall(r"^ExecStart=(.+)", text, re.M)[0])
    return command, dict(word.split("=") for word in words)


def sender_of_ready(notify):
    while True:
        message, ((_, _, credentials),), _, _ = notify.recvmsg(4096, socket.CMSG_SPACE(12))
        if b"READY=1" in message:
            return struct.unpack("iII", credentials)[0]


def has_ended(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_notify_service_keeps_its_pid_and_restarts_into_a_new_folder(sonde, tmp_path):
    port = free_port()
    command, env = unit(sonde, tmp_path, port)
    (tmp_path / "sonde-redis").mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(f"\0notify-{os.urandom(8).hex()}")
        notify.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        notify.settimeout(60)
        env["NOTIFY_SOCKET"] = "@" + notify.getsockname()[1:].decode()
        for _ in range(2):
            service = sonde.runner.start(*command, env=env)
            assert sender_of_ready(notify) == service.pid
            assert ask(port, "/debug/pprof/heap").status == 200
            processes = sonde.json("ps")["processes"]
            (collector,) = (p["collector"] for p in processes if p["pid"] == service.pid)
            os.kill(collector, signal.SIGTERM)  # KillMode=control-group signals them all.
            service.stop(status=0)
            wait_until(lambda collector=collector: has_ended(collector))

    folders = list((tmp_path / "sonde-redis").iterdir())
    assert len(folders) == 2
    for folder in folders:
        assert Profile(folder / "heap.pb.gz").default_type == "inuse_space"
        assert "so far" not in sonde.json("report", folder)["headline"]
