"""Builds and runs the services of a resolved compose file with buildah, which needs no engine."""

import json
import os
import re
import secrets
import shlex
import signal
import ssl
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Service = Mapping[str, Any]

_BASE = "localhost/redfarm-base"
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class TrialError(Exception):
    pass


def seconds(duration: str) -> int:
    """Reads a duration as `docker-compose config` prints it, such as 1m30s."""
    return sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+)([hms])", duration))


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


class Images:
    """An image store in a folder. It keeps its layers, so a second build is quick."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.buildah = ["buildah", f"--root={folder}/store", f"--runroot={folder}/run"]
        os.environ.setdefault("STORAGE_DRIVER", "vfs")
        os.environ["BUILDAH_ISOLATION"] = "chroot"

    def build(self, name: str, service: Service) -> str:
        if _BASE not in output_of(*self.buildah, "images", "--format={{.Name}}").split():
            self._make_base()
        build, image = service["build"], f"localhost/redfarm-{name}"
        arguments = {"BASE": _BASE} | build.get("args", {})
        command = [
            *(*self.buildah, "bud", "--layers", f"--tag={image}", f"--target={build['target']}"),
            *(f"--build-arg={key}={value}" for key, value in arguments.items()),
            *(f"--file={Path(build['context'], build['dockerfile'])}", build["context"]),
        ]
        subprocess.run(command, check=True)
        return image

    def _make_base(self) -> None:
        """Stands in for debian:12-slim, and trusts the certificates that this machine trusts."""
        archive, trusted = self._folder / "base.tar", "/usr/local/share/ca-certificates"
        bundle = shlex.quote(ssl.get_default_verify_paths().cafile)
        command = [
            *("mmdebstrap", "--variant=minbase"),
            *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "locale", "man")),
            f'--customize-hook=install -D -m 644 {bundle} "$1{trusted}/host.crt"',
            *("bookworm", str(archive)),
        ]
        subprocess.run(command, check=True)
        container = output_of(*self.buildah, "from", "scratch")
        output_of(*self.buildah, "add", container, str(archive), "/")
        output_of(*self.buildah, "config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", container)
        output_of(*self.buildah, "commit", "--rm", container, _BASE)
        archive.unlink()


@contextmanager
def private_network() -> Iterator[list[str]]:
    """The prefix that runs a command in a new network, whose only interface is loopback."""
    name = f"redfarm-{os.getpid()}"
    output_of("ip", "netns", "add", name)
    try:
        output_of("ip", "-netns", name, "link", "set", "lo", "up")
        yield ["ip", "netns", "exec", name]
    finally:
        output_of("ip", "netns", "delete", name)


class Container:
    def __init__(
        self, images: Images, image: str, service: Service, volumes: Path, network: Sequence[str]
    ) -> None:
        self.image, self._service, self._buildah = image, service, images.buildah
        self._id = output_of(*self._buildah, "from", "--pull-never", image)
        self._process: subprocess.Popen[bytes] | None = None
        root = output_of(*self._buildah, "mount", self._id)
        self._run = [
            *(*network, *self._buildah, "run", f"--user={service['user']}"),
            # Docker names a container's host with 12 digits of its random id.
            f"--hostname={service.get('hostname') or secrets.token_hex(6)}",
            *(f"--cap-drop={capability}" for capability in service["cap_drop"]),
            *(f"--env={k}={v}" for k, v in service.get("environment", {}).items() if v is not None),
            *(f"--volume={_mount(volume, root, volumes)}" for volume in service["volumes"]),
            *(self._id, "--"),
        ]

    def start(self) -> None:
        """Returns once the service's health check passes."""
        described = json.loads(output_of(*self._buildah, "inspect", self._id))
        command = [*described["OCIv1"]["config"]["Entrypoint"], *self._service["command"]]
        if self.healthy():
            raise TrialError(f"the health check of {self.image} passes while it is not running")
        self._process = subprocess.Popen([*self._run, *command], stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + seconds(self._service["healthcheck"]["start_period"])
        while not self.healthy():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise TrialError(f"{self.image} did not become healthy")
            time.sleep(1)

    def healthy(self) -> bool:
        # `config` leaves a literal dollar doubled.
        form, *words = (word.replace("$$", "$") for word in self._service["healthcheck"]["test"])
        command = [*self._run, *(["/bin/sh", "-c"] if form == "CMD-SHELL" else []), *words]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        if process.poll() is None:
            # Not to buildah itself, which would pass it on as SIGKILL.
            os.kill(_service_under(process.pid), signal.SIGTERM)
        try:
            status = process.wait(seconds(self._service.get("stop_grace_period", "10s")))
        except subprocess.TimeoutExpired:
            process.terminate()
            process.wait()
            raise TrialError(f"{self.image} outlasted its stop grace period") from None
        if status:
            raise TrialError(f"{self.image} ended with status {status}")

    def remove(self) -> None:
        try:
            self.stop()
        finally:
            output_of(*self._buildah, "rm", self._id)


def _service_under(pid: int) -> int:
    while Path(f"/proc/{pid}/cmdline").read_text().startswith("buildah"):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        (pid,) = (int(child) for children in lists for child in children.read_text().split())
    return pid


def _mount(volume: Mapping[str, Any], root: str, volumes: Path) -> str:
    source = Path(volume["source"])
    if volume["type"] == "volume":
        source = volumes / source
        if not source.exists():
            # As in Docker, a new volume takes its contents, owner and mode from the image.
            output_of("cp", "--archive", root + volume["target"], str(source))
    return f"{source}:{volume['target']}:{'ro' if volume.get('read_only') else 'rw'}"
