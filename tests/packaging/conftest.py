"""Builds the project and installs it in environments outside the checkout."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.tools import HAS_INTEL_WHEEL, ROOT

UV = (sys.executable, ROOT / "scripts" / "run_uv.py", "--quiet")


def output_of(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@dataclass(frozen=True)
class Installation:
    folder: Path

    def run(self, program, *arguments):
        """Runs one of the environment's programs, with no way back to the checkout's code."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        environment["PATH"] = os.defpath
        if HAS_INTEL_WHEEL:
            # No driver but the one that the installation brought.
            environment["OCL_ICD_VENDORS"] = str(self.folder / "vendors")
        command = [self.folder / "venv" / "bin" / program, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )

    def python(self, code):
        done = self.run("python", "-c", code)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository whose one commit is the checkout as it is now, unsaved work included."""
    folder = tmp_path_factory.mktemp("repository")
    names = output_of("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0")
    for name in names:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    settings = ["user.name=test", "user.email=test@example.org", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]):
        output_of(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """The wheel. uv builds it from the source archive, so a file that either lacks shows."""
    folder = tmp_path_factory.mktemp("dist")
    output_of(*UV, "build", "--python", sys.executable, "--out-dir", folder, repository, cwd=folder)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Installs a requirement in a new environment, at the locked versions, which uv has cached."""
    folders = []

    def install(requirement):
        folder = tmp_path_factory.mktemp("installation")
        folders.append(folder)
        (folder / "vendors").mkdir()
        output_of(*UV, "venv", "--python", sys.executable, "venv", cwd=folder)
        # By a relative name, since uv splits this option at spaces.
        shutil.copy(ROOT / "requirements.lock", folder)
        options = ["--python", "venv", "--constraints", "requirements.lock"]
        output_of(*UV, "pip", "install", *options, requirement, cwd=folder)
        return Installation(folder)

    yield install
    # pytest keeps the last runs' folders, and Intel's runtime is 750 MB.
    for folder in folders:
        shutil.rmtree(folder)
