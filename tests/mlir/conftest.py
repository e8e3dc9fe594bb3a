import pytest


@pytest.fixture(scope="session")
def run(embedded):
    """Runs a spec on this machine's default device, and gives its verified result."""

    def run(spec, **options):
        result = embedded.submit(spec, **{"samples": 1, **options}).result()
        assert result.verified
        return result

    return run
