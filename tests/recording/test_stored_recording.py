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
