"""Runs one binary at the points of its range."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import inf, nan

import numpy as np

from redfarm_model.reduction import Reduction
from redfarm_proto.arrays import Array, dtype_of
from redfarm_proto.v1 import job_pb2, spec_pb2
from redfarm_runner.arrays.convert import convert
from redfarm_runner.cache import DiskCache, key_of
from redfarm_runner.running.executable import Executable
from redfarm_runner.running.placing import GAP_POISONS
from redfarm_runner.verify.checks import Verifier
from redfarm_runner.verify.domain import in_domain
from redfarm_runner.verify.judging import remembering, wrong_result
from redfarm_runner.verify.matrix import Matrix
from redfarm_runner.verify.probes.canvas import Canvas
from redfarm_runner.verify.probes.patterns import Painted, Planted
from redfarm_runner.verify.probing import POISONS, WholeChecks
from redfarm_runner.verify.ranges.boundaries import boundaries_of
from redfarm_runner.verify.ranges.points import (
    SEEDED_POINTS,
    Chosen,
    choose_placement,
    choose_points,
)
from redfarm_runner.verify.ranges.ragged import ragged_among, run_probes_at
from redfarm_runner.verify.ranges.sweeping import Sweeps
from redfarm_runner.verify.seeded_inputs import fill
from redfarm_runner.verify.whole.odd_rows import Sort
from redfarm_runner.verify.whole.reference import as_whole
from redfarm_runner.verify.whole.sweeps import nearest

_ODD_SORTS = {
    "rows that tie throughout": Sort(0, 1),
    "rows with many NaNs": Sort(odd=nan, share=0.2),
    "rows with many -inf": Sort(odd=-inf, share=0.2),
    "rows whose squares sum to an overflow": Sort(1.5e19),
}


def seeded_points(request: job_pb2.JobRequest) -> int:
    return request.points if request.HasField("points") else SEEDED_POINTS


def check_range(executable: Executable, seeded: int = SEEDED_POINTS) -> job_pb2.Coverage:
    """Raises JobFailedError at the first fault. A binary that has passed is not run again."""
    reduction, program = executable.reduction, executable.program
    passes, key = (
        DiskCache("ranges"),
        key_of(Verifier(executable).key, program.plan.schedule, seeded),
    )
    if (passed := passes.read(key)) is not None:
        return job_pb2.Coverage.FromString(passed)
    boundaries = boundaries_of(reduction, program.plan.schedule)
    tried, untried = choose_points(reduction, boundaries, seeded)
    coverage = job_pb2.Coverage(untried=[job_pb2.Point(sizes=c.sizes, why=c.why) for c in untried])
    sweeps, checked = Sweeps(), []
    for number, chosen in enumerate(tried):
        there = reduction.at(chosen.sizes), program.at(chosen.sizes)
        placed = Executable(executable.device, *there, choose_placement(*there, number))
        check_point(placed, number, sweeps)
        if number % 2:  # Its offsets and strides may be aligned by chance.
            moved = Executable(executable.device, *there, choose_placement(*there, 2 * number))
            check_point(moved, number, None)
        coverage.points.append(point_message(chosen, placed))
        checked.append(placed)
    for placed in ragged_among(checked):
        run_probes_at(placed, whereabouts(placed))
    passes.write(key, coverage.SerializeToString())
    return coverage


def point_message(chosen: Chosen, executable: Executable) -> job_pb2.Point:
    offsets, strides = executable.placement.offsets, executable.placement.strides
    dims = {name: spec_pb2.Dims(values=each) for name, each in strides.items()}
    return job_pb2.Point(sizes=chosen.sizes, offsets=offsets, strides=dims, why=chosen.why)


def check_point(executable: Executable, seed: int, sweeps: Sweeps | None) -> None:
    """At the executable's own sizes and placement. Points of one kernel may share `sweeps`.

    With none, it checks only seeded data.
    """
    check = _Check(executable)
    try:
        with remembering(lambda _: check.tensors):
            check.seeded(seed)
            if sweeps is None:
                return
            check.odd(seed)
        check.planted(sweeps)
    finally:
        executable.unload()


class _Check:
    def __init__(self, executable: Executable) -> None:
        self._executable, self._verifier = executable, Verifier(executable)
        self._canvas = Canvas(executable.reduction, self._verifier.reference.matrix)
        self.tensors, self._where = self._canvas.tensors, whereabouts(executable)

    def seeded(self, seed: int) -> None:
        """Whatever lies around the tensors, the outputs must have the same bits."""
        executable, reduction = self._executable, self._executable.reduction
        acc, data = nearest([2, 3, 1], reduction.folds[0].acc_dtype), f"seeded data {self._where}"
        self._canvas.draw(Painted("seeded data", partial(_paint, reduction, seed), acc))
        executable.load(self._canvas.tensors, POISONS[0])
        before = executable.input_checksums()
        first = self._outputs(data)
        if reason := executable.changed_input(before):
            raise wrong_result(data, reason)
        self._verifier.judge(self._canvas.tensors, data)
        for turn in range(1, len(GAP_POISONS)):
            again = self._run(data, turn)
            if all(again[name].tobytes() == output.tobytes() for name, output in first.items()):
                continue
            if executable.program.own:  # It may vary within the tolerance.
                self._verifier.judge(self._canvas.tensors, data)
            else:
                cause = "reads outside a tensor, leaves memory unwritten or has a race"
                raise wrong_result(data, f"two runs differ, so the kernel {cause}")

    def odd(self, seed: int) -> None:
        """Ties, NaN and extremes in every row, since each point takes other paths."""
        reduction, reference = self._executable.reduction, self._verifier.for_probes
        if self._executable.program.own or any(fold.combine for fold in reduction.folds):
            return  # They may be outside its domain.
        acc = nearest([2, 3, 1], reduction.folds[0].acc_dtype)
        for turn, (name, sort) in enumerate(_ODD_SORTS.items()):
            if turn and not any(tensor.dtype.is_float for tensor in reduction.read_inputs):
                return
            paint = partial(_paint_oddly, reduction, reference.matrix, sort, seed)
            self._canvas.draw(Painted(name, paint, acc))
            self._run(data := f"{name} {self._where}", turn)
            self._verifier.judge(self._canvas.tensors, data)

    def planted(self, sweeps: Sweeps) -> None:
        """Seeded data hides a missed element from a maximum, and from a long sum."""
        reference, canvas = as_whole(self._verifier.for_probes), self._canvas
        if (
            self._executable.reduction.threads
            or not reference.matrix.rows * reference.matrix.columns
        ):
            return
        for probe in in_domain(reference, sweeps.probes(reference, self._executable.program)):
            data = f"the probe '{probe.name}' {self._where}"
            canvas.draw(probe)
            check = WholeChecks(reference, canvas).planted(probe, data)
            with remembering(partial(canvas.of_run, probe, range(probe.turns))):
                check(range(probe.turns), _stacked(list(self._turns(probe, data))))

    def _turns(self, probe: Planted, data: str) -> Iterator[Mapping[str, Array]]:
        for turn in range(probe.turns):
            with self._canvas.planted(probe, range(turn, turn + 1)):
                outputs = self._run(data, turn)
            yield outputs

    def _run(self, data: str, turn: int) -> dict[str, Array]:
        poison = POISONS[turn % len(POISONS)]
        self._executable.poison(poison, poison)
        self._executable.send_inputs()
        return self._outputs(data)

    def _outputs(self, data: str) -> dict[str, Array]:
        self._executable.launch()
        if reason := self._executable.stray_write():
            raise wrong_result(data, reason)
        return {name: output.copy() for name, output in self._executable.read().items()}


def _paint(reduction: Reduction, seed: int, arrays: Mapping[str, Array]) -> None:
    for number, (name, array) in enumerate(arrays.items()):
        fill(array, name, reduction, "", 8 * (1001 + seed) + number)


def _paint_oddly(
    reduction: Reduction, matrix: Matrix, sort: Sort, seed: int, arrays: Mapping[str, Array]
) -> None:
    _paint(reduction, seed, arrays)
    random = np.random.default_rng(seed)
    for array in (array for name, array in arrays.items() if matrix.spans_rows(name)):
        dtype = dtype_of(array.dtype)
        if not sort.scale:
            array[...] = nearest([sort.offset], dtype)
        elif dtype.is_float and sort.odd is None:
            array[...] = convert(array.astype(float) * sort.scale, dtype)
        elif dtype.is_float and sort.odd is not None:
            array[random.random(array.shape) < sort.share] = nearest([sort.odd], dtype)


def _stacked(runs: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}


def whereabouts(executable: Executable) -> str:
    """Such as '(N = 17; x at offset 3 and strides [19])'."""
    placement, places = executable.placement, []
    for name, offset in placement.offsets.items():
        strides = f" and strides {list(placement.strides.get(name, ()))}"
        places.append(f"{name} at offset {offset}{strides * (name in placement.strides)}")
    sizes = ", ".join(f"{name} = {size}" for name, size in executable.reduction.point.items())
    return f"({'; '.join(filter(None, [sizes, *places]))})"
