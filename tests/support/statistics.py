"""Tolerances that follow from the number of samples."""

import math

SIGMAS = 5  # A right value lies further out less than once in a million runs.


def share_tolerance(share: float, samples: int) -> float:
    """How far the measured share of `samples` draws may lie from the true `share`."""
    assert samples > 0, "no samples"
    return SIGMAS * math.sqrt(share * (1 - share) / samples) + 2 / samples


def count_tolerance(samples: float) -> float:
    """The relative error allowed in a total estimated from this many expected samples."""
    return SIGMAS / math.sqrt(samples) + 2 / samples


def assert_share(measured: float, expected: float, samples: int, slack: float = 0.0) -> None:
    """Shares run from 0 to 1. `slack` is the error allowed beyond that of sampling."""
    allowed = share_tolerance(expected, samples) + slack
    assert abs(measured - expected) <= allowed, (
        f"share {measured:.3f} of {samples} samples is not {expected:.3f} ± {allowed:.3f}"
    )


def assert_near(measured: float, expected: float, relative: float) -> None:
    assert abs(measured - expected) <= relative * abs(expected), (
        f"{measured} is not {expected} ± {relative:.1%}"
    )
