import re
from pathlib import Path

import pytest


@pytest.fixture
def own_maps():
    """Give it a program's output, and the perf maps of the pids there go when the test ends."""
    outputs = []
    yield outputs.append
    for pid in re.findall(r"(?:pid|paused) (\d+)", "".join(outputs)):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
