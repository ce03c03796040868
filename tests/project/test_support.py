"""The helpers that every other test trusts."""

import re
import subprocess

import pytest

from support import Profile, assert_share, go_pprof, run


def test_profile_reader_agrees_with_pprof(go_profiles):
    path = go_profiles["cpu"]
    table = go_pprof("-top", "-sample_index=samples", "-nodefraction=0", path).stdout
    rows = re.findall(
        r"^ *(\d+) +\S+ +\S+ +(\d+) +\S+ +(.+?)(?: \((?:partial-)?inline\))?$", table, re.M
    )
    profile = Profile(path)
    assert len(rows) > 3
    for flat, cum, name in rows:
        assert (profile.flat(name, "samples"), profile.cum(name, "samples")) == (
            int(flat),
            int(cum),
        )


def test_run_checks_the_status_and_shows_the_output():
    with pytest.raises(AssertionError, match="(?s)status 3, not 0.*stderr\nwhy"):
        run("sh", "-c", "echo why >&2; exit 3")


def test_run_ends_a_program_that_hangs():
    with pytest.raises(AssertionError, match="still ran after"):
        run("sleep", "100", timeout=0.05)


def test_background_program_can_be_spoken_to(background):
    cat = background("cat", stdin=subprocess.PIPE)
    cat.send("größe")
    cat.wait_for_output("größe")
    assert cat.wait().stdout == "größe\n"


def test_ordinary_user_is_not_root(user_sonde):
    assert user_sonde.runner.run("id", "-u").stdout != "0\n"


def test_share_tolerance_narrows_with_the_sample_count():
    assert_share(0.45, 0.5, samples=100)
    with pytest.raises(AssertionError):
        assert_share(0.45, 0.5, samples=10000)
