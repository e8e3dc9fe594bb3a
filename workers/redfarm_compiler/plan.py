"""The plan: what the compiler says about its work."""

from collections.abc import Sequence
from math import prod

from redfarm_compiler.addressing import name_in_c
from redfarm_compiler.estimate import reads_of
from redfarm_compiler.launches import Lowering, Step
from redfarm_compiler.pieces import is_cut_up
from redfarm_compiler.stages.workgroup import second_cluster
from redfarm_compiler.tree.statements import barriers_in
from redfarm_model.advice import advised
from redfarm_model.dtypes import DType
from redfarm_model.expressions.steps import Op
from redfarm_model.formulas import highest
from redfarm_model.program import LaunchPlan, Plan, Stage
from redfarm_model.reduction import AccForm
from redfarm_model.schedule import Staging


def make_plan(lowering: Lowering, steps: Sequence[Step], pieces: int) -> Plan:
    problem, schedule, target = lowering.problem, lowering.schedule, lowering.target
    reduction, dims = problem.reduction, lowering.inputs.dims
    endings = [_ending(lowering, *pair) for pair in zip(steps, [*steps[1:], None], strict=True)]
    first, *rest = launches = list(map(_launch_plan, steps, endings))
    if first.estimate and not reduction.threads:
        launches[0] = advised(first, rest[:1], schedule, dims, reads_of(reduction, dims)[0])
    notes = [*first.notes, *(f"in {each.kernel}, {n}" for each in rest for n in each.notes)]
    notes += _notes(lowering)
    if pieces > 1:
        notes.append(f"an input exceeds the largest allocation, so it is read in {pieces} pieces")
    if any(is_cut_up(reduction, step.kernel.launch.global_size, target) for step in steps):
        notes.append(f"a launch takes at most {target.max_global_size:,} threads, so it is cut up")
    rungs = [launch.lanes for launch in launches if launch.lanes]
    # A pass's fold goes on in the launch after it, if that folds its partials.
    depths = [
        step.kernel.depth + (after.kernel.depth if after and not after.passes else 0)
        for step, after in zip(steps, [*steps[1:], None], strict=True)
    ]
    finishing = 1 + max(operator.finalise_steps for operator in problem.operators)
    later = (
        launch.stages if step.passes else ending
        for step, launch, ending in zip(steps, launches, endings, strict=True)
    )
    return Plan(
        kind=reduction.folds[0].kind,
        schedule=schedule,
        lanes=max(rungs, key=lambda rung: rung.depth, default=None),
        clusters=first.clusters,
        staged_shape=first.staged_shape,
        stages=tuple(stage for stages in later for stage in stages),
        notes=tuple(notes),
        local_memory_bytes=max(launch.local_memory_bytes for launch in launches),
        barriers=sum(launch.barriers for launch in launches),
        fold_depth=min(max(depths), highest(reduction.reduced_extent)) + finishing,
        launches=tuple(launches),
        passes=len(problem.passes),
        moved_bytes=_moved_bytes(lowering, steps),
    )


def _moved_bytes(lowering: Lowering, steps: Sequence[Step]) -> int:
    problem, reduction = lowering.problem, lowering.problem.reduction
    once = [tensor for tensor in reduction.inputs if name_in_c(tensor) in steps[0].transposed]
    sizes = {tensor.name: tensor.nbytes * (tensor not in once) for tensor in reduction.inputs}
    moved = sum(tensor.nbytes for tensor in (*once, *reduction.accs, *reduction.outputs))
    moved += sum(2 * b.count * b.dtype.itemsize for step in steps for b in step.scratch)
    for each in problem.passes:
        known = {
            *problem.row_values,
            *(at for at, n in lowering.kept.items() if n.start < each.number),
        }
        read = (problem.steps[at] for at in problem.needed(each.roots, known) if at not in known)
        moved += sum(sizes[name] for name in {step.text for step in read if step.op is Op.INPUT})
    return moved


def _ending(lowering: Lowering, step: Step, after: Step | None) -> tuple[Stage, ...]:
    reduction, parts = lowering.problem.reduction, lowering.tiling.parts
    if after and not after.passes:
        each = prod(axis.usual.size for axis in after.kernel.tiling.reduced)
        sharing = f"{parts} work-groups share each output; " * (parts > 1)
        return (Stage("device", f"{sharing}a second launch folds {each} partials an output"),)
    if after:
        return (Stage("finish", "store each row's values for the next launch"),)
    if reduction.then and not lowering.problem.reduced_outputs:
        return ()
    folding = "" if reduction.acc is AccForm.NONE else "fold in acc, "
    storing = "store from every thread" if reduction.threads else "store each output once"
    typed = "" if reduction.then else f", as {reduction.out_dtype}"
    return (Stage("finish", f"{folding}{storing}{typed}"),)


def _launch_plan(step: Step, ending: Sequence[Stage]) -> LaunchPlan:
    kernel = step.kernel
    reasons = (
        f"cluster (size {exchange.cluster.size}, stride {exchange.cluster.stride}) takes the "
        f"{exchange.rung} rung: {exchange.reason}"
        for exchange in kernel.exchanges
        if exchange.reason
    )
    return LaunchPlan(
        kernel=kernel.launch.kernel,
        view=tuple(axis.usual.size for axis in kernel.tiling.axes),
        lanes=max((e.rung for e in kernel.exchanges), key=lambda rung: rung.depth, default=None),
        clusters=tuple((cluster.size, cluster.stride) for cluster in kernel.tiling.clusters),
        staged_shape=kernel.tiling.staged_shape,
        stages=(*kernel.stages, *ending),
        notes=tuple(dict.fromkeys(reasons)),
        local_memory_bytes=kernel.local_bytes,
        barriers=barriers_in(kernel.function.body),
        estimate=step.estimate,
    )


def _notes(lowering: Lowering) -> list[str]:
    tiling, schedule, problem, notes = lowering.tiling, lowering.schedule, lowering.problem, []
    if tiling.parts != schedule.split:
        notes.append(f"split {schedule.split} became {tiling.parts}, to give each part whole tiles")
    asked_for_cluster = schedule.staging is Staging.CLUSTER and tiling.staged_shape
    if asked_for_cluster and not second_cluster(tiling):
        notes.append("staging is serial: no two lanes of a sub-group hold the same output")
    if lowering.target.flushes_subnormals and any(
        f.acc_dtype.widened is DType.F32 for f in problem.reduction.folds
    ):
        notes.append("the device flushes f32 subnormals to zero in arithmetic")
    return notes
