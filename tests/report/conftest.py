import pytest

import redfarm


@pytest.fixture(scope="package")
def embedded():
    with redfarm.local() as farm:
        yield farm
