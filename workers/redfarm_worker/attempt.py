"""One attempt at one job: hold its lease, drive the runner, record the outcome."""

import logging
import threading
from collections.abc import Callable

from redfarm_artifacts.tensors import UnknownTensorError
from redfarm_proto.v1.job_pb2 import Failure, Outcome
from redfarm_store.queues import Claim
from redfarm_store.records import has_unknown_fields
from redfarm_worker.runs import Run
from redfarm_worker.station import Station

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, station: Station, claim: Claim) -> None:
        self._station = station
        self._claim = claim
        self._phase = ""

    def run(self, work: Callable[[Run], Outcome] = Run.whole) -> None:
        station, queues, claim = self._station, self._station.queues, self._claim
        with station.leases.renewing(lambda: queues.renew(claim, self._phase)) as abort:
            try:
                outcome = self._execute(work, abort)
            except Exception as error:
                outcome = failed_by(error, station, claim.job_id)
            if abort.is_set() or (outcome.failure.reason and station.stopping.is_set()):
                # Refused if the job was cancelled or taken back, which is as it should be.
                station.record(lambda: queues.release(claim))
            else:
                station.record(lambda: queues.finish(claim, outcome))

    def _execute(self, work: Callable[[Run], Outcome], abort: threading.Event) -> Outcome:
        station, request = self._station, self._claim.request
        if has_unknown_fields(request):
            message = f"worker {station.device.worker} is too old for this job"
            return Outcome(failure=Failure(reason=Failure.UNSUPPORTED, message=message))
        with station.tensors.workspace() as workspace:
            files = station.fetch(request, workspace)
            outcome = work(
                Run(station.runner, station.winners, request, files, workspace, abort, self._enter)
            )
            for digest in {tensor.digest for tensor in outcome.result.outputs.values()} - {""}:
                station.tensors.adopt(digest, workspace)
        outcome.result.device.CopyFrom(station.device)
        outcome.result.timings.queue_ms = self._claim.waited_ms
        return outcome

    def _enter(self, phase: str) -> None:
        self._phase = phase


def failed_by(error: Exception, station: Station, job_id: str) -> Outcome:
    worker = station.device.worker
    if isinstance(error, UnknownTensorError):
        message = (
            f"worker {worker} cannot find the job's tensors; "
            "it needs the same --artifacts as the front end"
        )
    else:
        log.error("job %s failed", job_id, exc_info=error)
        message = f"worker {worker} failed: {error}"
    return Outcome(failure=Failure(reason=Failure.INTERNAL, message=message))
