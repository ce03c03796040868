import pytest


@pytest.fixture(params=["sonde", "user_sonde"])
def any_sonde(request):
    """As root, if we are that, and as an ordinary user."""
    return request.getfixturevalue(request.param)
