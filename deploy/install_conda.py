"""Installs conda.lock in /opt. The Dockerfile puts that file and install_tools.py beside it."""

import os
import tomllib
from pathlib import Path

from install_tools import install_conda

for folder, specs in tomllib.loads(Path("conda.lock").read_text()).items():
    install_conda(Path("/opt", folder), specs)
# rattler's threads can crash an interpreter that shuts down right after an install.
os._exit(0)
