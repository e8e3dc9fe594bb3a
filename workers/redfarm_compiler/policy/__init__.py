"""The default schedule: chosen from the shape and the class of target, never from a table."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from redfarm_compiler.operators.base import Operator
from redfarm_compiler.policy import cpu, gpu
from redfarm_compiler.policy.draft import Draft, Work
from redfarm_compiler.tiling import WIDEST_VECTOR, apply_layout, ceil_div
from redfarm_model.layout import Layout
from redfarm_model.reduction import Reduction
from redfarm_model.schedule import Rung, Schedule, Staging
from redfarm_model.target import Family, Target
from redfarm_model.view import ViewDim, merge_runs, resolve_view

_LONGEST_CHAIN = 2048
"""Additions into one accumulator. Rounding error grows with it, so longer folds are split."""


def choose_schedule(
    reduction: Reduction, operator: Operator, given: Schedule, target: Target
) -> Schedule:
    """Fills in whatever `given` leaves open."""
    view = given.view
    if view is None and given.layout:
        view = reduction.shape
    elif view is None:
        runs = merge_runs(reduction.shape, reduction.axes)
        widens = target.family is not Family.GPU and all(run.size for run in runs)
        view = cpu.choose_view(runs) if widens else tuple(run.size for run in runs)
    dims = resolve_view(reduction.shape, reduction.axes, view)
    element_bytes = max(tensor.dtype.itemsize for tensor in reduction.inputs)
    work = Work(dims, element_bytes, operator, WIDEST_VECTOR, target)
    return _complete(work, replace(given, view=view))


def schedule_for_partials(
    dims: Sequence[ViewDim], operator: Operator, lanes: Rung, target: Target
) -> Schedule:
    """The second launch's schedule. On a CPU a plain loop is best for so little work."""
    work = Work(dims, operator.fields[0].dtype.widened.itemsize, operator, 1, target)
    if target.family is Family.GPU:
        return _complete(work, Schedule(split=1, lanes=lanes))
    layout = cpu.vector_layout(work).layout if all(work.sizes) else Draft(work).layout
    unroll = 8 if work.reduced_count > 256 else 1
    return _complete(work, Schedule(layout=layout, split=1, unroll=unroll, lanes=lanes))


def _complete(work: Work, given: Schedule) -> Schedule:
    if given.layout:
        layout, size = given.layout, given.subgroup_size or _lanes_for(given.layout, work.target)
        held = prod(layout.batch_tile[at] * layout.element_tile[at] for at in work.kept)
        unroll = given.unroll or (4 if held < 4 else 1)
    else:
        draft = _draft(work, given)
        layout, size, unroll = draft.layout, draft.subgroup_size, given.unroll or draft.unroll
    return replace(
        given,
        layout=layout,
        subgroup_size=size,
        unroll=unroll,
        split=given.split or _split(work, layout, size, unroll),
        staging=given.staging or Staging.SERIAL,
    )


def _draft(work: Work, given: Schedule) -> Draft:
    target, lanes = work.target, given.subgroup_size
    if not work.dims or not all(work.sizes):
        return Draft(work, lanes or 1)
    if target.family is Family.GPU:
        return gpu.spread_layout(work, lanes or _nearest_size(target, 32))
    asks_for_lanes = (lanes or 1) > 1 or given.staging or given.lanes is not Rung.BUILTIN
    if asks_for_lanes and lanes != 1:
        return gpu.spread_layout(replace(work, widest=1), lanes or _nearest_size(target, 16))
    long_rows = work.dims[-1].reduced and work.sizes[-1] >= 512
    plain = work.element_bytes == work.state_bytes == 4
    if (
        target.family is Family.INTEL_CPU
        and target.subgroup_sizes
        and long_rows
        and plain
        and not lanes
    ):
        return cpu.lane_layout(work, _nearest_size(target, 8))
    return cpu.vector_layout(work)


def _nearest_size(target: Target, wanted: int) -> int:
    return min(target.subgroup_sizes, key=lambda size: abs(size - wanted), default=wanted)


def _lanes_for(layout: Layout, target: Target) -> int:
    """The smallest sub-group that holds the layout; one that the device has, if it can be."""
    span = layout.lane_span
    most = target.max_workgroup_size // layout.subgroup_count
    fitting = [size for size in target.subgroup_sizes if size % span == 0 and size <= most]
    return min(fitting, default=span) if span > 1 else 1


def _split(work: Work, layout: Layout, subgroup_size: int, unroll: int) -> int:
    """Enough work-groups to fill the device, and short enough chains to stay accurate."""
    tiling = apply_layout(work.dims, layout, subgroup_size, 1, work.widest)
    if not all(work.sizes):
        return 1
    target = work.target
    sharing = prod(axis.subgroups * axis.threads for axis in tiling.reduced)
    accumulators = sharing * unroll * (tiling.width if work.dims and work.dims[-1].reduced else 1)
    for_accuracy = (
        ceil_div(work.reduced_count, accumulators * _LONGEST_CHAIN) * work.operator.rounds
    )
    group_bytes = prod(work.sizes) * work.element_bytes // tiling.groups
    worthwhile = group_bytes // ((32 if target.family is Family.GPU else 256) << 10)
    for_occupancy = min(ceil_div(8 * target.compute_units, tiling.groups), worthwhile)
    wanted = min(max(for_accuracy, for_occupancy, 1), 1 << 20)
    while (parts := apply_layout(work.dims, layout, subgroup_size, wanted, 1).parts) != wanted:
        wanted = parts
    return wanted
