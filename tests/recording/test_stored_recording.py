"""A recording made by the first release, of xz on two threads, opens whole in this one."""

from pathlib import Path

import pytest

from support import Profile

FOLDER = Path(__file__).with_name("version1")
PROFILES = sorted(path.name.removesuffix(".pb.gz") for path in FOLDER.glob("*.pb.gz"))


@pytest.mark.parametrize("name", PROFILES)
def test_each_profile_has_its_total(sonde, name):
    assert (
        sonde.top("--profile", name, FOLDER)["total"] == Profile(FOLDER / f"{name}.pb.gz").total()
    )


def test_the_report_has_its_facts(sonde):
    assert len(PROFILES) == 10
    report = sonde.json("report", FOLDER)
    assert report["headline"].endswith("653 ms, exit status 0")
    assert "300 ms sampled of 308 ms" in report["findings"][0]["text"]


def test_the_thread_dump_is_there(sonde):
    assert "3 threads" in sonde("threads", FOLDER).stdout
    assert "0x56509ddec280" in sonde("threads", "--format", "json", FOLDER).stdout


def test_a_recording_from_arm64_opens_on_any_processor(sonde):
    """Of xz again. The other one, from x86-64, is opened on arm64 by scripts/test-arm64."""
    folder = FOLDER.with_name("from_arm64")
    paths = sorted(folder.glob("*.pb.gz"))
    assert len(paths) == 11
    for path in paths:
        name = path.name.removesuffix(".pb.gz")
        assert sonde.top("--profile", name, folder)["total"] == Profile(path).total()
    assert "912 ms sampled of 948 ms" in sonde.json("report", folder)["findings"][0]["text"]
    assert sonde.top(f"{folder}@0s..")["total"] == 912_000_000
    assert "waits for condition 0x5555bc6a7438" in sonde("threads", folder).stdout
