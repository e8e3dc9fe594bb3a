"""With every extra installed, the client still loads only what it needs."""

import subprocess
import sys

import pytest

CLIENT_PACKAGES = {"redfarm", "redfarm_model", "redfarm_proto"}
SERVER_LIBRARIES = {"celery", "fsspec", "kombu", "pyopencl", "redis"}


@pytest.mark.parametrize("statement", ["from redfarm import *", "import redfarm.cli"])
def test_the_client_loads_no_server_package(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = {module.partition(".")[0] for module in modules}
    assert "redfarm" in loaded
    assert {name for name in loaded if name.startswith("redfarm")} <= CLIENT_PACKAGES
    assert not loaded & SERVER_LIBRARIES
