"""Nothing in interface.txt may disappear. Additions need no change here."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import interface

from support import free_port

RECORDED = interface.recorded()


def test_symbols_commands_and_options_remain():
    built = interface.built()
    # The loader binds a reference without a version to a name's default one.
    built["symbols"] |= {name.partition("@@")[0] for name in built["symbols"]}
    promised = {k: names for k, names in RECORDED.items() if k not in ("routes", "settings")}
    assert promised.keys() - built.keys() == set()
    assert {k: names - built[k] for k, names in promised.items() if names - built[k]} == {}


def test_settings_remain():
    assert RECORDED["settings"] - interface.built()["sonde run"] == set()


def test_routes_remain(sonde):
    port = free_port()
    host = ["sh", "-c", "echo started; read line"]
    running, _ = sonde.start_recording(
        *host, settings=["--http", f":{port}", "--flight", "5s"], stdin=PIPE
    )
    running.wait_for_output("started")

    def status(route):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{route}", timeout=60) as response:
            return route, response.status

    with ThreadPoolExecutor(8) as pool:
        assert dict(pool.map(status, RECORDED["routes"])) == dict.fromkeys(RECORDED["routes"], 200)
