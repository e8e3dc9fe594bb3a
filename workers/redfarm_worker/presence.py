"""A worker's entry in the farm's list of devices, and its health file."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from redfarm_model.errors import FarmError
from redfarm_proto.v1.job_pb2 import Device
from redfarm_store.database import LEASE_SECONDS, Database, RedisAwayError, StoreError
from redfarm_store.registry import Registry

log = logging.getLogger(__name__)

_BEAT_SECONDS = 1.0
_TICK_SECONDS = 0.2


def wait_for_redis(url: str) -> Database:
    """What waiting cannot cure, such as a wrong password, is raised."""
    told = False
    while True:
        try:
            return Database(url)
        except RedisAwayError as error:
            if not told:
                log.warning("waiting for Redis", extra={"error": str(error)})
            told = True
        time.sleep(_TICK_SECONDS)


@contextmanager
def registered(
    registry: Registry, device: Device, out_of_service: Callable[[], str]
) -> Iterator[None]:
    # A worker that was killed holds the name until its lease ends.
    deadline = time.monotonic() + LEASE_SECONDS + _BEAT_SECONDS
    while True:
        with suppress(RedisAwayError):
            if registry.announce(device):
                break
            if time.monotonic() > deadline:
                raise FarmError(f"the farm already has a worker {device.id}; choose another --name")
        time.sleep(_TICK_SECONDS)
    entry, leaving = _Entry(registry, device), threading.Event()
    entry.renew(out_of_service())

    def beat() -> None:
        while not leaving.wait(_TICK_SECONDS):
            entry.renew(out_of_service())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        leaving.set()
        heart.join()
        with suppress(StoreError):
            registry.withdraw(device)


class _Entry:
    def __init__(self, registry: Registry, device: Device) -> None:
        self._registry = registry
        self._device = Device()
        self._device.CopyFrom(device)
        self._health_file = os.environ.get("REDFARM_HEALTH_FILE")
        self._due = 0.0
        self._trouble = ""

    def renew(self, out_of_service: str) -> None:
        """Once a beat, and at once after a change."""
        if out_of_service == self._device.out_of_service and time.monotonic() < self._due:
            return
        self._device.out_of_service = out_of_service
        self._due = time.monotonic() + _BEAT_SECONDS - _TICK_SECONDS / 2
        trouble = self._announce()
        if trouble and not self._trouble:
            log.warning("%s", trouble)
        elif self._trouble and not trouble:
            log.info("registered again")
        self._trouble = trouble

    def _announce(self) -> str:
        try:
            if not self._registry.announce(self._device):
                return "another worker has taken this one's name; give each host its own --name"
            if self._health_file and not self._device.out_of_service:
                Path(self._health_file).touch()
        except StoreError as error:
            return str(error)
        except OSError as error:
            return f"cannot touch REDFARM_HEALTH_FILE: {error}"
        return ""
