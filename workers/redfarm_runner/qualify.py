"""Finds out by trials what a device can do. Its extension strings are never believed."""

from collections.abc import Callable, Sequence

from redfarm_model.dtypes import DType
from redfarm_model.target import Form
from redfarm_proto.v1.runner_pb2 import Trial, Trials
from redfarm_runner.process import ChildError, ChildRefusedError
from redfarm_runner.targets import Feature

VERSION = 1
"""Raise it when the trials change, so that cached results are not used."""

MAX_CRASHES = 32
"""For one subject. Each costs a new process, and one bad trial is found in about eight."""

_SIZES = (4, 8, 16, 32, 64, 128)
_STANDARDS = ((), ("-cl-std=CL2.0",), ("-cl-std=CL3.0",))
_DTYPES = (DType.I32, DType.U32, DType.I64, DType.U64, DType.F32, DType.F64)
_BITWISE = ("and", "or", "xor")
_OPERATIONS = {
    Form.REDUCE: ("add", "min", "max"),
    Form.NON_UNIFORM: ("mul", *_BITWISE),
    Form.CLUSTERED: ("add", "mul", "min", "max", *_BITWISE),
    Form.SHUFFLE: ("",),
}

Attempt = Callable[[Trials], Sequence[Trial]]
"""Runs a batch on the device and returns the trials that passed, or raises ChildError."""


def qualify(attempt: Attempt) -> Trials:
    """The trials that pass, and the way to build them."""
    features = [Trial(subject=f) for f in (Feature.F64, Feature.F16, Feature.SUBNORMALS)]
    passed = [t for feature in features for t in sift(attempt, Trials(trials=[feature]))]
    has_f64 = features[0] in passed
    options, forms = _best_standard(attempt)
    if not forms:
        return Trials(trials=passed)

    def proved(trials: Sequence[Trial], sets_size: bool) -> list[Trial]:
        batch = Trials(trials=trials, build_options=options, sets_subgroup_size=sets_size)
        return sift(attempt, batch)

    every_size = [Trial(subject=Feature.LANES, subgroup_size=size) for size in _SIZES]
    # No known driver sets 128, and a size that does not build splits its batch.
    lanes, sets_size = proved(every_size[:-1], True), True
    # A driver that ignores the attribute passes at its one size.
    if len(lanes) <= 1 and (fixed := proved(every_size, False)):
        lanes, sets_size = fixed, False
    passed += lanes
    for form in forms:
        passed += proved(_collectives(form, [t.subgroup_size for t in lanes], has_f64), sets_size)
    return Trials(
        trials=passed, build_options=options, sets_subgroup_size=sets_size and bool(lanes)
    )


def sift(attempt: Attempt, batch: Trials) -> list[Trial]:
    """The trials that pass. A batch that crashes or does not build is tried again in halves."""
    passed: list[Trial] = []
    waiting, crashes = [list(batch.trials)], 0
    while waiting:
        if not (trials := waiting.pop()):
            continue
        part = Trials(
            trials=trials,
            build_options=batch.build_options,
            sets_subgroup_size=batch.sets_subgroup_size,
        )
        try:
            passed += attempt(part)
        except ChildError as error:
            crashes += not isinstance(error, ChildRefusedError)
            if len(trials) > 1 and crashes < MAX_CRASHES:
                waiting += [trials[len(trials) // 2 :], trials[: len(trials) // 2]]
    return passed


def _best_standard(attempt: Attempt) -> tuple[tuple[str, ...], list[Form]]:
    """The build options under which the most forms exist, and those forms."""

    def builds(trial: Trial, options: tuple[str, ...]) -> bool:
        try:
            attempt(Trials(trials=[trial], build_options=options))
        except ChildError as error:
            return not isinstance(error, ChildRefusedError)
        return True

    best: tuple[tuple[str, ...], list[Form]] = ((), [])
    examples = {form: _collectives(form, _SIZES[:1], False)[0] for form in Form}
    for options in _STANDARDS:
        lacking = [form for form in Form if form not in best[1]]
        if not lacking or not builds(Trial(subject=Feature.LANES, subgroup_size=4), options):
            continue
        if gained := [form for form in lacking if builds(examples[form], options)]:
            forms = gained + [form for form in best[1] if builds(examples[form], options)]
            best = max(best, (options, forms), key=lambda choice: len(choice[1]))
    return best


def _collectives(form: Form, sizes: Sequence[int], has_f64: bool) -> list[Trial]:
    return [
        Trial(subject=form, operation=operation, dtype=dtype, subgroup_size=size)
        for dtype in ((DType.U32,) if form is Form.SHUFFLE else _DTYPES)
        if has_f64 or dtype is not DType.F64
        for operation in _OPERATIONS[form]
        if dtype.is_integer or operation not in _BITWISE
        for size in sizes
    ]
