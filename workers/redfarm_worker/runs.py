"""Which schedule a job runs with. Embedded runs use this too, so it imports no server."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from redfarm_model.errors import FarmError
from redfarm_model.limits import DEFAULT_LIMITS
from redfarm_proto.v1.job_pb2 import Candidate, Failure, JobRequest, Outcome, Result, Tuning
from redfarm_proto.v1.spec_pb2 import Schedule
from redfarm_proto.v1.tuning_pb2 import SearchState
from redfarm_runner import search
from redfarm_runner.supervisor import Runner
from redfarm_worker.winners import Winners

# The failures that another schedule might not have, and what they make of a trial.
_SCHEDULE_FAULTS = {
    Failure.UNSUPPORTED: Candidate.BUILD_FAILED,
    Failure.BUILD_FAILED: Candidate.BUILD_FAILED,
    Failure.RUN_FAILED: Candidate.RUN_FAILED,
    Failure.INTERNAL: Candidate.RUN_FAILED,
    Failure.WRONG_RESULT: Candidate.WRONG_RESULT,
    Failure.CRASHED: Candidate.CRASHED,
}


def seconds_allowed(request: JobRequest) -> float:
    return request.timeout_seconds or DEFAULT_LIMITS.job_seconds


@dataclass(frozen=True)
class Run:
    """One job on one device. The fields after `winners` are the arguments of `Runner.run`."""

    runner: Runner
    winners: Winners
    request: JobRequest
    files: Mapping[str, Path]
    output_dir: Path
    cancelled: threading.Event
    on_phase: Callable[[str], None]

    def whole(self) -> Outcome:
        """With a search, all its trials run here, one after another."""
        if self.request.HasField("tune"):
            return self._search()
        stored = None if self.request.ignore_tuned else self.winners.find(self.request)
        if self.request.HasField("base") and not self.request.ignore_tuned:
            return self._both_tuned_or_neither(stored)
        if stored is None:
            return self._run(self.request)
        outcome, fault = self._tuned_or_default(self.request, stored, 0.0)
        if fault:
            self.winners.drop(self.request)
        return outcome

    def after_search(self, state: SearchState, seconds: float) -> Outcome:
        """Runs and stores the winner of a search that took `seconds`, unless time is up."""
        if seconds >= seconds_allowed(self.request):
            message = f"timed out after {seconds_allowed(self.request):g} s, in the tune phase"
            return Outcome(
                result=Result(device=self.runner.device),
                failure=Failure(reason=Failure.TIMED_OUT, message=message),
            )
        tuning = search.conclusion(state)
        request = JobRequest()
        request.CopyFrom(self.request)
        request.ClearField("tune")
        request.skip_verify = False
        outcome = self._run_winner(request, tuning, seconds)
        result = outcome.result
        result.tuning.CopyFrom(tuning)
        result.timings.total_ms += seconds * 1e3
        if result.tuned and result.verified:
            plan = result.kernel.plan
            if not self.winners.keep(self.request, plan.schedule):
                plan.notes.append("the tuned schedule could not be stored")
        return outcome

    def _both_tuned_or_neither(self, stored: Schedule | None) -> Outcome:
        """A tuned kernel against an untuned one would say nothing of what the specs changed."""
        request, started = self.request, time.monotonic()
        base_stored = self.winners.find(JobRequest(spec=request.base))
        reason = "only one of the spec and its base has a stored winner"
        if stored and base_stored:
            both = search.with_schedule(request, stored)
            both.base.schedule.CopyFrom(base_stored)
            tuned = self._run(both)
            fault = tuned.failure if tuned.failure.reason else tuned.result.comparison.base_failure
            if fault.reason not in _SCHEDULE_FAULTS:
                tuned.result.tuned = True
                return tuned
            reason = f"a tuned one failed: {fault.message}"
        outcome = self._run(request, time.monotonic() - started)
        if (stored or base_stored) and outcome.result.HasField("kernel"):
            outcome.result.kernel.plan.notes.append(f"neither schedule is tuned, since {reason}")
        return outcome

    def _search(self) -> Outcome:
        request, target, started = self.request, self.runner.target, time.monotonic()

        def now() -> float:
            return time.monotonic() - started

        state = search.start_search(request, target, now(), self.winners.find(request))
        alarm = threading.Timer(seconds_allowed(request), self.cancelled.set)
        alarm.daemon = True
        alarm.start()
        try:
            while task := search.ask(state, target, now()):
                self.on_phase(search.progress(state, now()))
                report = self.runner.run_task(request, self.files, task, cancelled=self.cancelled)
                if self.cancelled.is_set():
                    break
                search.tell(state, report, now())
        finally:
            alarm.cancel()
        if self.cancelled.is_set() and now() < seconds_allowed(request):
            return Outcome(cancelled=True)
        if not self.cancelled.is_set() and not search.is_over(state):
            raise FarmError("a bug in redfarm stalled the search")
        return self.after_search(state, now())

    def _run_winner(self, request: JobRequest, tuning: Tuning, spent: float) -> Outcome:
        winner = tuning.trials[tuning.winner]
        if winner.status not in (Candidate.MEASURED, Candidate.DROPPED):
            return self._run(request, spent)  # Nothing worked; the ordinary run says why.
        outcome, fault = self._tuned_or_default(request, winner.schedule, spent)
        if fault:
            winner.status, winner.message = _SCHEDULE_FAULTS[fault.reason], fault.message
            tuning.winner = 0
        return outcome

    def _tuned_or_default(
        self, request: JobRequest, schedule: Schedule, spent: float
    ) -> tuple[Outcome, Failure | None]:
        """The failure is the tuned schedule's, if the default one then did better."""
        started = time.monotonic()
        tuned = self._run(search.with_schedule(request, schedule), spent)
        if tuned.failure.reason not in _SCHEDULE_FAULTS:
            tuned.result.tuned = True
            return tuned, None
        default = self._run(request, spent + time.monotonic() - started)
        if default.cancelled or default.failure.reason in _SCHEDULE_FAULTS:
            return default, None
        default.result.kernel.plan.notes.append(
            f"this is the default schedule, since the tuned one failed: {tuned.failure.message}"
        )
        return default, tuned.failure

    def _run(self, request: JobRequest, spent: float = 0.0) -> Outcome:
        return self.runner.run(
            request,
            self.files,
            self.output_dir,
            cancelled=self.cancelled,
            on_phase=self.on_phase,
            spent=spent,
        )
