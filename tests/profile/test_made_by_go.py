"""Profiles that Go writes here and now give pprof's tables. These need no outside test data."""

import pytest

from support import go_pprof

each_kind = pytest.mark.parametrize("kind", ["cpu", "mem", "block"])


def rows(run, *words):
    table = run("-symbolize=none", "-top", "-trim=false", *words).stdout.partition("cum%\n")[2]
    return sorted(table.splitlines())  # pprof's versions order ties differently.


@each_kind
@pytest.mark.parametrize("granularity", ["-functions", "-addresses"])
def test_the_table_is_pprofs(sonde, go_profiles, kind, granularity):
    words = [granularity, "-sample_index=0", go_profiles[kind]]
    assert rows(sonde, *words) == rows(go_pprof, *words) != []


@each_kind
def test_a_converted_file_keeps_its_rows_in_pprof(sonde, go_profiles, kind):
    sonde("convert", "-symbolize=none", "-o", "ours.pb.gz", go_profiles[kind])
    theirs = rows(go_pprof, "-addresses", go_profiles[kind])
    assert rows(go_pprof, "-addresses", "ours.pb.gz") == theirs != []
