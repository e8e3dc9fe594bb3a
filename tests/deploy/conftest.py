"""Resolves the compose files with the real docker-compose, which needs no engine for that."""

import json
import subprocess
from functools import cache

import pytest

from tests.support.tools import COMMANDS, ROOT


def _config(overrides, variables):
    files = ["docker-compose.yml", *(f"deploy/compose.{name}.yml" for name in overrides)]
    command = [COMMANDS / "docker-compose", *(f"--file={file}" for file in files)]
    # Neither a developer's variables nor their .env file.
    command += ["--env-file=/dev/null", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="session")
def compose():
    @cache
    def resolved(*overrides, **variables):
        done = _config(overrides, variables)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return resolved


@pytest.fixture(scope="session")
def refusal():
    def message(override):
        done = _config([override], {})
        assert done.returncode != 0
        return done.stderr

    return message
