"""The scripts behind the Makefile."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from scripts.run_uv import pip_settings
from tests.support.tools import COMMANDS, ROOT

SOURCE_FOLDERS = ("clients/python", "proto", "service", "workers")

# A package, an import that it must not make, and words from the name of the rule against it.
PLANTED_IMPORTS = [
    ("proto/redfarm_proto", "import redfarm_compiler", "only those below it"),
    ("service/redfarm_artifacts", "import redfarm_compiler", "Storage knows nothing"),
    ("service/redfarm_service", "import redfarm_runner", "drives no device"),
    ("workers/redfarm_worker", "import pyopencl", "Only the runner"),
    ("service/redfarm_service", "from redis.exceptions import RedisError", "Only the store"),
    ("workers/redfarm_compiler", "import numpy", "standard library"),
    ("workers/redfarm_compiler", "import time", "no I/O"),
    ("clients/python/redfarm", "import redfarm_runner", "inside the functions"),
]


def test_uv_gets_pips_index_settings(tmp_path, monkeypatch):
    config = """\
        [install]
        index-url = https://install.invalid/simple
        [global]
        index-url = https://global.invalid/simple
        trusted-host = global.invalid
        find-links =
            /wheels/a
            /wheels/b
    """
    (tmp_path / "pip.conf").write_text(textwrap.dedent(config))
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_TRUSTED_HOST", "environment.invalid")
    settings = pip_settings()
    assert settings["UV_INDEX_URL"] == "https://install.invalid/simple"
    assert settings["UV_FIND_LINKS"] == "/wheels/a,/wheels/b"
    assert settings["UV_INSECURE_HOST"] == "environment.invalid"


def test_the_lock_names_no_host_or_path():
    assert "/" not in (ROOT / "requirements.lock").read_text()


@pytest.fixture(scope="module")
def broken_rules(repository, tmp_path_factory):
    """import-linter's verdicts on a copy of the project that has every planted import."""
    copy = shutil.copytree(repository, tmp_path_factory.mktemp("planted") / "project")
    for package, statement, _ in PLANTED_IMPORTS:
        with (copy / package / "planted.py").open("a") as module:
            print(statement, file=module)
    path = os.pathsep.join(str(copy / folder) for folder in SOURCE_FOLDERS)
    done = subprocess.run(
        [sys.executable, COMMANDS / "lint-imports", "--no-cache"],
        cwd=copy,
        env=os.environ | {"PYTHONPATH": path, "COLUMNS": "200"},
        capture_output=True,
        text=True,
        check=False,
    )
    return [line for line in done.stdout.splitlines() if "BROKEN" in line]


@pytest.mark.parametrize("rule", [rule for _, _, rule in PLANTED_IMPORTS])
def test_each_import_rule_catches_a_planted_import(broken_rules, rule):
    assert any(rule in line for line in broken_rules), broken_rules
