"""What a search does next: explore, compare the finalists, then verify the best."""

from contextlib import suppress
from functools import lru_cache
from math import prod

from redfarm_compiler.tuning.space import Admitted, Space, digest
from redfarm_model.errors import FarmError, SpecError
from redfarm_model.target import Target
from redfarm_proto.kernels import schedule_message
from redfarm_proto.specs import read_reduction, read_schedule
from redfarm_proto.v1.job_pb2 import Candidate, JobRequest
from redfarm_proto.v1.spec_pb2 import Schedule, Spec
from redfarm_proto.v1.tuning_pb2 import SearchState, SearchTask
from redfarm_runner.search.standings import claimants, finalists, is_over, ranking
from redfarm_runner.search.telling import end, expire

VERSION = 1
DEFAULT_SECONDS = 50.0
"""For the whole job, so that it ends within a minute even if the last steps overrun."""
FEWEST_TRIALS, MOST_TRIALS = 3, 200

_TRY_SECONDS = 0.3
_COMPARE_SHARE, _LONGEST_COMPARE_SECONDS = 0.08, 10.0
_CANDIDATE_SECONDS = 6.0
_SETUP_SECONDS, _SETUP_ELEMENTS_PER_SECOND = 30.0, 2e6
_LOST_MARGIN_SECONDS = 20.0

_cached_space = lru_cache(maxsize=8)(Space)


def start_search(
    request: JobRequest, target: Target, now: float, stored: Schedule | None = None
) -> SearchState:
    """An earlier search's winner, `stored`, is tried first, so that a short one cannot lose it."""
    budget = request.tune.seconds if request.tune.seconds > 0 else DEFAULT_SECONDS
    if request.timeout_seconds > 0:
        budget = min(budget, 0.8 * request.timeout_seconds)
    state = SearchState(version=VERSION, started=now, updated=now, budget_seconds=budget)
    state.spec.CopyFrom(_without_data(request.spec))
    try:
        default = _space(state, target).default
    except SpecError as error:
        refused = Candidate(
            schedule=request.spec.schedule, status=Candidate.BUILD_FAILED, message=str(error)
        )
        state.trials.add(candidate=refused)
        end(state)
    else:
        state.seed = default.fingerprint
        _enter(state, default, "")
        with suppress(SpecError):
            earlier = _space(state, target).admit(read_schedule(stored)) if stored else default
            if earlier.fingerprint != default.fingerprint:
                _enter(state, earlier, "")
    return state


def ask(state: SearchState, target: Target, now: float) -> SearchTask | None:
    """None if the search is over, or has nothing to hand out until a task is told."""
    if state.version != VERSION:
        raise FarmError(f"the search is in format {state.version}; this release reads {VERSION}")
    if is_over(state):
        return None
    state.updated = max(state.updated, now)
    expire(state, now)
    if state.stage == SearchState.EXPLORE and (task := _explore(state, target, now)):
        return task
    if state.pending or is_over(state):
        return None
    if state.stage <= SearchState.COMPARE and (best := finalists(state)):
        state.stage = SearchState.COMPARE
        return _hand_out(state, SearchTask.COMPARE, [state.baseline, *best], now)
    state.stage = SearchState.VERIFY
    if order := claimants(state):
        tried = state.trials[order[0]]
        # Past the finalists and the default, a bug that all candidates share is the likely cause.
        if tried.confirmed or order[0] == 0 or now < state.started + 2 * state.budget_seconds:
            return _hand_out(state, SearchTask.VERIFY, order[:1], now)
    end(state)
    return None


def _explore(state: SearchState, target: Target, now: float) -> SearchTask | None:
    has_baseline = state.HasField("baseline")
    if state.pending and not has_baseline:
        return None
    out = {pending.trials[-1] for pending in state.pending}
    untried = (at for at, t in enumerate(state.trials) if not t.candidate.status and at not in out)
    order, subject = ranking(state), next(untried, None)
    if subject is None:
        count = len(state.trials)
        if count >= MOST_TRIALS or (count >= FEWEST_TRIALS and now >= _exploring_ends(state)):
            return None
        if not _enter_next(state, target, order[0] if order else 0):
            return None
        subject = count
    rivals = dict.fromkeys([state.baseline, order[0]] if has_baseline else [])
    return _hand_out(state, SearchTask.TRY, [*rivals, subject], now)


def _enter_next(state: SearchState, target: Target, leader: int) -> bool:
    space, led = _space(state, target), state.trials[leader]
    built = {tried.fingerprint for tried in state.trials}
    seen = {*state.pruned, *state.duplicates}
    made = [tried.move for tried in state.trials]
    for move in space.proposals(read_schedule(led.candidate.schedule), led.move, made, state.seed):
        if (mark := digest(move.schedule) >> 32) in seen:
            continue
        seen.add(mark)
        try:
            admitted = space.admit(move.schedule)
        except SpecError:
            state.pruned.append(mark)
            continue
        state.duplicates.append(mark)
        if admitted.fingerprint not in built:
            _enter(state, admitted, move.name)
            return True
    return False


def _enter(state: SearchState, admitted: Admitted, move: str) -> None:
    candidate = Candidate(schedule=schedule_message(admitted.schedule))
    state.trials.add(candidate=candidate, fingerprint=admitted.fingerprint, move=move)


def _hand_out(
    state: SearchState, kind: "SearchTask.Kind.ValueType", trials: list[int], now: float
) -> SearchTask:
    state.tasks_given += 1
    setup = _SETUP_SECONDS + prod(state.spec.shape) / _SETUP_ELEMENTS_PER_SECOND
    timeout = setup
    if kind == SearchTask.TRY and len(trials) > 1:
        baseline_seconds = state.trials[state.baseline].candidate.kernel_ms / 1e3
        timeout = _CANDIDATE_SECONDS + 3 * state.build_seconds + 30 * baseline_seconds
    task = SearchTask(
        id=state.tasks_given,
        kind=kind,
        schedules=[state.trials[at].candidate.schedule for at in trials],
        trials=trials,
        timeout_seconds=timeout,
        setup_seconds=setup + 3 * state.closing_seconds,
        measure_seconds=_compare_seconds(state) if kind == SearchTask.COMPARE else _TRY_SECONDS,
    )
    deadline = now + max(timeout, task.setup_seconds) + task.measure_seconds + _LOST_MARGIN_SECONDS
    if timeout < setup:  # no one candidate is worth holding up the finals for
        deadline = min(deadline, max(now, _exploring_ends(state)) + timeout + state.closing_seconds)
    state.pending.add(id=task.id, kind=kind, trials=trials, deadline=deadline)
    return task


def _compare_seconds(state: SearchState) -> float:
    return min(_COMPARE_SHARE * state.budget_seconds, _LONGEST_COMPARE_SECONDS)


def _exploring_ends(state: SearchState) -> float:
    reserved = _compare_seconds(state) + state.closing_seconds
    return state.started + max(state.budget_seconds - reserved, state.budget_seconds / 3)


def _space(state: SearchState, target: Target) -> Space:
    return _cached_space(read_reduction(state.spec), read_schedule(state.spec.schedule), target)


def _without_data(spec: Spec) -> Spec:
    bare = Spec()
    bare.CopyFrom(spec)
    bare.ClearField("name")
    bare.ClearField("expect")
    for given in bare.inputs.values():
        given.ClearField("source")
    for tensor in (bare.acc, bare.acc_index):
        if tensor.WhichOneof("content"):
            tensor.ClearField("content")
    return bare
