import pytest

import redfarm


@pytest.fixture(scope="session")
def run():
    """Runs a spec on this machine's default device, and gives its verified result."""
    with redfarm.local() as farm:

        def run(spec, **options):
            result = farm.submit(spec, **{"samples": 1, **options}).result()
            assert result.verified
            return result

        yield run
