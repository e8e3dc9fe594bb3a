import pytest

from tests.support.tools import RUNTIMES


@pytest.fixture(scope="session")
def best_device(device_ids):
    """For tests of what is the same on every runtime."""
    return device_ids[RUNTIMES[0]]
