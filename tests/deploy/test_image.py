"""The Dockerfile agrees with the compose file and with what the tests run on."""

import re
import tomllib

from tests.support.tools import ROOT

DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()


def toml(path):
    return tomllib.loads((ROOT / path).read_text())


def test_each_image_ends_as_the_user_that_owns_its_volumes(compose):
    stages = dict(re.findall(r"^FROM \S+ AS (\S+)$(.*?)(?=^FROM |\Z)", DOCKERFILE, re.M | re.S))
    for service in compose()["services"].values():
        users = re.findall(r"^USER (\S+)", stages[service["build"]["target"]], re.M)
        assert users == [service["user"]]
        assert {volume["target"] for volume in service["volumes"]} <= set(stages["common"].split())


def test_the_context_has_all_that_the_build_reads():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    allowed = [ROOT / line[1:] for line in lines if line.startswith("!")]
    project = toml("pyproject.toml")
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = " ".join(re.findall(r"^COPY (?:--chown\S+ )?(\w.*) \S+$", DOCKERFILE, re.M)).split()
    needed = [*copied, *wheel["packages"], *wheel.get("force-include", ())]
    for path in [*needed, project["project"]["readme"], *project["project"]["license-files"]]:
        assert (ROOT / path).exists()
        assert any((ROOT / path).is_relative_to(folder) for folder in allowed), path
    extras = set(re.findall(r"--extra (\w+)", DOCKERFILE))
    assert {"service", "worker"} <= extras <= set(project["project"]["optional-dependencies"])


def test_the_images_have_the_pocl_and_redis_that_the_tests_run_on():
    locked = dict(
        spec.split("==") for specs in toml("deploy/conda.lock").values() for spec in specs
    )
    tools = toml("scripts/tools.toml")["conda-forge"]
    tested = dict(spec.split("=") for spec in tools["runtime"] + tools["tests"])
    for name in ("pocl-cpu", "redis-server"):
        assert f"{locked[name]}.".startswith(f"{tested[name]}.")
