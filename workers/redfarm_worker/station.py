"""What all of a worker's jobs and trials share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from redfarm_artifacts.tensors import TensorStore
from redfarm_proto.tensors import stored_tensors
from redfarm_proto.v1.job_pb2 import Device, JobRequest
from redfarm_runner.supervisor import Runner
from redfarm_store.calls import Calls
from redfarm_store.database import StoreError
from redfarm_store.queues import Queues
from redfarm_store.registry import Registry
from redfarm_store.searches import Searches
from redfarm_worker.leases import RENEW_SECONDS, Leases
from redfarm_worker.winners import Winners


@dataclass(frozen=True)
class Station:
    device: Device
    runner: Runner
    queues: Queues
    searches: Searches
    registry: Registry
    calls: Calls
    tensors: TensorStore
    winners: Winners
    leases: Leases
    stopping: threading.Event

    def fetch(self, request: JobRequest, workspace: Path) -> dict[str, Path]:
        digests = {tensor.digest for tensor in stored_tensors(request.spec)}
        return {digest: self.tensors.fetch(digest, workspace) for digest in digests}

    def record(self, write: Callable[[], object]) -> None:
        """Calls `write` until Redis takes it, or the worker must stop."""
        while True:
            try:
                write()
                return
            except StoreError:
                if self.stopping.wait(RENEW_SECONDS):
                    return
