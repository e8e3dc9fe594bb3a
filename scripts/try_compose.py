"""Builds and runs docker-compose.yml with no Docker engine, and sends jobs through it.

Run it as root with .venv's Python. It needs Debian's buildah, iproute2 and mmdebstrap.
docs/operations.md lists where it differs from Docker.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from containers import Container, Images, Service, TrialError, output_of, private_network

ROOT = Path(__file__).resolve().parent.parent
COMMANDS = Path(sys.executable).parent
WORKERS = 2
_FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read())"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="files such as deploy/compose.tls.yml")
    parser.add_argument(
        "--work", type=Path, default=ROOT / ".tools" / "images", help="where layers are kept"
    )
    options = parser.parse_args()
    if os.geteuid() != 0 or not all(map(shutil.which, ("buildah", "ip", "mmdebstrap"))):
        sys.exit("run this as root, after: apt-get install buildah iproute2 mmdebstrap")
    options.work.mkdir(parents=True, exist_ok=True)
    try:
        try_farm(read_services(options.overrides), options.work.resolve())
    except (TrialError, subprocess.CalledProcessError) as error:
        sys.exit(f"failed: {error}")


def read_services(overrides: Sequence[str]) -> dict[str, Service]:
    """The services in the order in which they start."""
    files = [f"--file={file}" for file in (ROOT / "docker-compose.yml", *overrides)]
    resolved = output_of(str(COMMANDS / "docker-compose"), *files, "config", "--format=json")
    services = json.loads(resolved)["services"]
    graph = {name: service.get("depends_on", {}) for name, service in services.items()}
    return {name: services[name] for name in TopologicalSorter(graph).static_order()}


def try_farm(services: Mapping[str, Service], work: Path) -> None:
    images, settings = Images(work), services["front"]["environment"]
    built = {name: images.build(name, service) for name, service in services.items()}
    with private_network() as network, tempfile.TemporaryDirectory(dir=work) as volumes:

        @contextmanager
        def farm(workers: int) -> Iterator[None]:
            with ExitStack() as running:
                for name, service in services.items():
                    for _ in range(workers if name == "worker" else 1):
                        container = Container(images, built[name], service, Path(volumes), network)
                        running.callback(container.remove)
                        container.start()
                        print(f"ok: {name} is healthy", flush=True)
                yield
            print("ok: each service stopped cleanly, within its grace period", flush=True)

        def redfarm(*arguments: str) -> list[Any]:
            port = settings["REDFARM_PORT"]
            command = [str(COMMANDS / "redfarm"), *arguments, f"--server=localhost:{port}"]
            lines = output_of(*network, *command, "--json").splitlines()
            return [json.loads(line) for line in lines]

        with farm(WORKERS):
            devices = {device["id"] for device in redfarm("devices")}
            check(len(devices) == WORKERS, f"each worker has its own name: {sorted(devices)}")
            (job,) = redfarm("run", str(ROOT / "examples" / "row_sum.yaml"))
            check(job["verified"], f"{job['name']} is verified")
            check("sub_group_reduce_add" in job["source"], "its kernel uses sub-groups")
            check(
                any(Path(volumes, "locks").iterdir()), "the device's lock is in the shared folder"
            )
            # Not 127.0.0.1, since Docker forwards a port to another address of the container.
            url = f"http://127.0.0.2:{settings['REDFARM_METRICS_PORT']}/metrics"
            metrics = output_of(*network, sys.executable, "-c", _FETCH, url)
            check("redfarm_" in metrics, "the metrics can be published")
        with farm(workers=0):
            kept = [(listed["name"], listed["status"]) for listed in redfarm("jobs")]
            check(kept == [(job["name"], "succeeded")], "new containers still have the job")


def check(holds: bool, claim: str) -> None:
    if not holds:
        raise TrialError(f"expected that {claim}")
    print(f"ok: {claim}", flush=True)


if __name__ == "__main__":
    main()
