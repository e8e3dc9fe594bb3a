import pytest

from tests.ci.projects import Project


@pytest.fixture
def project(tmp_path):
    yield Project.create(tmp_path)
    assert not list(tmp_path.rglob("ran"))
