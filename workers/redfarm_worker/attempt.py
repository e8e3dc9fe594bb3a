"""One attempt at one job: hold its lease, drive the runner, record the outcome."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from redfarm_artifacts.tensors import TensorStore, UnknownTensorError
from redfarm_proto.tensors import stored_tensors
from redfarm_proto.v1.job_pb2 import Device, Failure, Outcome
from redfarm_runner.supervisor import Runner
from redfarm_store.database import StoreError
from redfarm_store.queues import Claim, Queues
from redfarm_store.records import has_unknown_fields

log = logging.getLogger(__name__)

# Far more often than the lease needs, because a renewal also reports the phase and finds a cancel.
# A quicker job is never renewed, and so pays nothing for either.
_RENEW_SECONDS = 0.2


@dataclass(frozen=True)
class Station:
    """What all of a worker's attempts share."""

    device: Device
    runner: Runner
    queues: Queues
    tensors: TensorStore
    stopping: threading.Event


class Attempt:
    def __init__(self, station: Station, claim: Claim) -> None:
        self._station = station
        self._claim = claim
        self._phase = ""
        self._abort = threading.Event()
        self._ended = threading.Event()

    def run(self) -> None:
        queues, claim = self._station.queues, self._claim
        threading.Thread(target=self._hold_lease, daemon=True).start()
        try:
            outcome = self._outcome()
            if self._abort.is_set() or (outcome.failure.reason and self._station.stopping.is_set()):
                # Refused if the job was cancelled or taken back, which is as it should be.
                self._record(lambda: queues.release(claim))
            else:
                self._record(lambda: queues.finish(claim, outcome))
        finally:
            self._ended.set()

    def _outcome(self) -> Outcome:
        worker = self._station.device.worker
        if has_unknown_fields(self._claim.request):
            return _failed(Failure.UNSUPPORTED, f"worker {worker} is too old for this job")
        try:
            return self._execute()
        except UnknownTensorError:
            return _failed(
                Failure.INTERNAL,
                f"worker {worker} cannot find the job's tensors; "
                "it needs the same --artifacts as the front end",
            )
        except Exception as error:
            log.exception("job %s failed", self._claim.job_id)
            return _failed(Failure.INTERNAL, f"worker {worker} failed: {error}")

    def _execute(self) -> Outcome:
        station, request = self._station, self._claim.request
        with station.tensors.workspace() as workspace:
            digests = {tensor.digest for tensor in stored_tensors(request.spec)}
            files = {digest: station.tensors.fetch(digest, workspace) for digest in digests}
            outcome = station.runner.run(
                request, files, workspace, cancelled=self._abort, on_phase=self._enter
            )
            for digest in {tensor.digest for tensor in outcome.result.outputs.values()} - {""}:
                station.tensors.adopt(digest, workspace)
        outcome.result.device.CopyFrom(station.device)
        outcome.result.timings.queue_ms = self._claim.waited_ms
        return outcome

    def _enter(self, phase: str) -> None:
        self._phase = phase

    def _hold_lease(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS):
            if self._station.stopping.is_set():
                self._abort.set()
            # While Redis is away the job goes on: the sweeper leaves time to renew afterwards.
            with suppress(StoreError):
                if not self._station.queues.renew(self._claim, self._phase):
                    self._abort.set()
                    return

    def _record(self, write: Callable[[], bool]) -> None:
        while True:
            try:
                write()
                return
            except StoreError:
                if self._station.stopping.wait(_RENEW_SECONDS):
                    return


def _failed(reason: Failure.Reason.ValueType, message: str) -> Outcome:
    return Outcome(failure=Failure(reason=reason, message=message))
