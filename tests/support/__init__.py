"""What the end-to-end tests share. The fixtures are in tests/conftest.py."""

from support.commands import Recording, Sonde, go_pprof
from support.paths import AGENT, BUILD, ROOT, SANITIZED, SONDE, program, shared, tool
from support.process import Background, Runner, free_port, run, wait_for_port, wait_until
from support.profile import Frame, Profile, Sample
from support.statistics import assert_near, assert_share, count_tolerance, share_tolerance
from support.terminal import Terminal
from support.trace import check_trace

__all__ = [
    "AGENT",
    "BUILD",
    "ROOT",
    "SANITIZED",
    "SONDE",
    "Background",
    "Frame",
    "Profile",
    "Recording",
    "Runner",
    "Sample",
    "Sonde",
    "Terminal",
    "assert_near",
    "assert_share",
    "check_trace",
    "count_tolerance",
    "free_port",
    "go_pprof",
    "program",
    "run",
    "share_tolerance",
    "shared",
    "tool",
    "wait_for_port",
    "wait_until",
]
