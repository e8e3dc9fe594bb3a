import pytest

import redfarm


@pytest.fixture(scope="session")
def remote(farm_address):
    with redfarm.connect(farm_address) as farm:
        yield farm


@pytest.fixture(params=["embedded", "remote"])
def farm(request):
    return request.getfixturevalue(request.param)
