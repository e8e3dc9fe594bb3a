"""What a user gets from the wheel or a git URL, with and without extras."""

import json
import zipfile

import pytest

SPEC = """\
kind: add
dtype: i32
shape: [2, 3]
axes: [1]
inputs:
  x: {values: [[1, 2, 3], [40, 50, 60]]}
"""


@pytest.fixture(scope="module")
def sdk_only(install, wheel):
    return install(f"redfarm @ {wheel.as_uri()}")


def run_spec(installation, *flags):
    (installation.folder / "spec.yaml").write_text(SPEC)
    return installation.run("redfarm", "run", "spec.yaml", *flags)


def test_the_wheel_holds_every_package_file_and_nothing_else(wheel, repository):
    packages = [
        init.parent
        for folder in ("clients/python", "proto", "service", "workers")
        for init in (repository / folder).glob("*/__init__.py")
    ]
    files = {
        path.relative_to(package.parent).as_posix()
        for package in packages
        for path in package.rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {name for name in names if ".dist-info/" not in name} == files
    assert {f"{package.name}/py.typed" for package in packages} <= names
    assert {f"redfarm_proto/v1/{name}.proto" for name in ("farm", "job", "spec")} <= names
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_local_extra_runs_a_job(source, install, wheel, repository):
    url = wheel.as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    installation = install(f"redfarm[local] @ {url}")
    done = run_spec(installation, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    job = json.loads(done.stdout)
    assert (job["status"], job["verified"]) == ("succeeded", True)
    assert job["output"]["values"] == [6, 150]


def test_the_sdk_alone_imports_and_brings_no_server_library(sdk_only):
    location, *installed = sdk_only.python(
        "import importlib.metadata, redfarm\n"
        "from redfarm import FarmError, JobError, SpecError, connect, load, local\n"
        "print(redfarm.__file__)\n"
        "for found in importlib.metadata.distributions(): print(found.name.lower())"
    ).splitlines()
    assert location.startswith(str(sdk_only.folder))
    assert "grpcio" in installed
    assert not {"celery", "fsspec", "intel-opencl-rt", "pyopencl", "redis"} & set(installed)


def test_an_embedded_run_without_the_extra_says_what_to_install(sdk_only):
    done = run_spec(sdk_only)
    assert done.returncode == 3
    (line,) = done.stderr.splitlines()
    assert 'pip install ".[local]"' in line


@pytest.mark.parametrize(
    ("command", "extra"), [("up", "service"), ("serve", "service"), ("worker", "worker")]
)
def test_a_server_command_without_its_extra_says_what_to_install(sdk_only, command, extra):
    done = sdk_only.run("redfarm", command)
    assert done.returncode == 3
    (line,) = done.stderr.splitlines()
    assert extra in line.partition("pip install")[2]
