"""The default schedule: chosen from the shape and the class of target, never from a table."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from math import prod
from operator import mul

from redfarm_compiler.addressing import broadcast_segments
from redfarm_compiler.inputs import Inputs
from redfarm_compiler.operators.base import Operator
from redfarm_compiler.pieces import cut_into_boxes, oversized_inputs
from redfarm_compiler.policy import cpu, gpu
from redfarm_compiler.policy.draft import Draft, Work
from redfarm_compiler.tiling import apply_schedule, ceil_div, widest_load
from redfarm_model.layout import Layout, is_power_of_two, layout_from_fields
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
    if view is None:
        view = reduction.shape if given.layout else default_view(reduction, target)
    dims = resolve_view(reduction.shape, reduction.axes, view)
    inputs = Inputs(reduction, dims, oversized_inputs(reduction, target))
    work = work_of(inputs, operator, target)
    schedule = _complete(work, replace(given, view=view))
    return _fitted(inputs, schedule, given, target) if inputs.windowed else schedule


def starting_points(
    reduction: Reduction, operator: Operator, given: Schedule, target: Target
) -> list[Schedule]:
    """The default schedule, then every other form that the policies know, for a tuner."""
    partial = [given]
    if not given.layout and all(reduction.shape):
        views = [default_view(reduction, replace(target, family=family)) for family in Family]
        for view in dict.fromkeys(views if given.view is None else [given.view]):
            dims = resolve_view(reduction.shape, reduction.axes, view)
            work = work_of(Inputs(reduction, dims), operator, target)
            sizes = [given.subgroup_size] if given.subgroup_size else target.subgroup_sizes or [32]
            for draft in _drafts(work, sizes) if dims else ():
                size, unroll = (
                    given.subgroup_size or draft.subgroup_size,
                    given.unroll or draft.unroll,
                )
                partial.append(
                    replace(
                        given, view=view, layout=draft.layout, subgroup_size=size, unroll=unroll
                    )
                )
    return list(dict.fromkeys(choose_schedule(reduction, operator, s, target) for s in partial))


def _drafts(work: Work, sizes: Sequence[int]) -> Iterator[Draft]:
    if work.target.family is Family.GPU:
        yield from (gpu.spread_layout(work, size) for size in sizes)
        return
    yield cpu.vector_layout(work)
    for size in sorted(filter(is_power_of_two, sizes), key=lambda size: abs(size - 10))[:2]:
        if work.dims[-1].reduced:
            yield cpu.lane_layout(work, size)
        yield gpu.spread_layout(replace(work, widest=1), size)


def work_of(inputs: Inputs, operator: Operator, target: Target) -> Work:
    return Work(inputs.dims, inputs.element_bytes, operator, inputs.widest, target)


def default_view(reduction: Reduction, target: Target) -> tuple[int, ...]:
    """The fewest dimensions in which every input is strided, widened for a CPU's vectors."""
    shape = reduction.shape
    runs = merge_runs(shape, reduction.axes)
    if not all(shape):
        return tuple(run.size for run in runs)
    tensors = reduction.read_inputs
    segments = [s for t in tensors for s in broadcast_segments(shape, t.shape, t.dims)]
    edges = {1, *accumulate((run.size for run in reversed(runs)), mul)}
    edges |= {edge for segment in segments for edge in (segment.step, segment.top)}
    plain = tuple(high // low for high, low in pairwise(sorted(edges, reverse=True)))
    if target.family is Family.GPU or len(plain) > len(runs):
        return plain
    widened = cpu.choose_view(runs)
    inputs = Inputs(reduction, resolve_view(shape, reduction.axes, widened))
    strided = all(inputs.strides(tensor) is not None for tensor in reduction.read_inputs)
    return widened if strided else plain


def _fitted(inputs: Inputs, schedule: Schedule, given: Schedule, target: Target) -> Schedule:
    """Narrows what one work-group reads, until a launch's window fits one allocation."""
    if not given.layout and schedule.layout:
        far = [
            any(
                (inputs.strides(t) or [0] * len(inputs.dims))[at] * t.dtype.itemsize * 256
                > target.max_allocation_bytes
                for t in inputs.windowed
            )
            for at in range(len(inputs.dims))
        ]
        tiles = {
            name: [1 if is_far else size for size, is_far in zip(sizes, far, strict=True)]
            for name, sizes in asdict(schedule.layout).items()
            if name.endswith("tile")
        }
        schedule = replace(schedule, layout=layout_from_fields(tiles))
    split = schedule.split or 1
    while not given.split and split <= 1 << 20:
        tiling = apply_schedule(inputs.dims, replace(schedule, split=split), inputs.widest)
        if cut_into_boxes(inputs, tiling, target):
            return replace(schedule, split=_even_split(inputs.dims, schedule, split))
        split *= 2
    return schedule


def schedule_for_partials(
    dims: Sequence[ViewDim], operator: Operator, lanes: Rung, target: Target
) -> Schedule:
    """The second launch's schedule. On a CPU a plain loop is best for so little work."""
    work = Work(dims, operator.fields[0].dtype.widened.itemsize, operator, 1, target)
    if target.family is Family.GPU:
        return _complete(work, Schedule(split=1, lanes=lanes))
    layout = cpu.plain_layout(work).layout
    unroll = 8 if work.reduced_count > 256 else 1
    return _complete(work, Schedule(layout=layout, split=1, unroll=unroll, lanes=lanes))


def _complete(work: Work, given: Schedule) -> Schedule:
    if given.layout:
        layout, size = given.layout, given.subgroup_size or _lanes_for(given.layout, work.target)
        held = prod(layout.batch_tile[at] * layout.element_tile[at] for at in work.kept)
        unroll = given.unroll or (4 if held < 4 or size == 1 else 1)
    else:
        draft = _draft(work, given)
        layout, size, unroll = draft.layout, draft.subgroup_size, given.unroll or draft.unroll
    staging = given.staging or Staging.SERIAL
    schedule = replace(given, layout=layout, subgroup_size=size, unroll=unroll, staging=staging)
    return replace(schedule, split=given.split or _split(work, schedule))


def _draft(work: Work, given: Schedule) -> Draft:
    target, lanes = work.target, given.subgroup_size
    if not work.dims or not all(work.sizes):
        return Draft(work, lanes or 1)
    if target.family is Family.GPU:
        return gpu.spread_layout(work, lanes or _nearest_size(target, 32))
    asks_for_lanes = (lanes or 1) > 1 or given.staging or given.lanes is not Rung.BUILTIN
    if asks_for_lanes and lanes != 1:
        return gpu.spread_layout(replace(work, widest=1), lanes or _nearest_size(target, 16))
    long_rows = (
        work.dims[-1].reduced
        and work.sizes[-1] >= 1024
        and (work.sizes[-1] % 16 == 0 or work.sizes[-1] >= 1 << 16)
    )
    plain = work.element_bytes == work.state_bytes == 4 and work.widest > 1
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


def _split(work: Work, schedule: Schedule) -> int:
    """Enough work-groups to fill the device, and short enough chains to stay accurate."""
    widest = widest_load(schedule, work.target, work.widest)
    tiling = apply_schedule(work.dims, schedule, widest)
    if not all(work.sizes):
        return 1
    target = work.target
    sharing = prod(axis.subgroups * axis.threads for axis in tiling.reduced)
    accumulators = (
        sharing
        * (schedule.unroll or 1)
        * (tiling.width if work.dims and work.dims[-1].reduced else 1)
    )
    for_accuracy = (
        ceil_div(work.reduced_count, accumulators * _LONGEST_CHAIN) * work.operator.rounds
    )
    group_bytes = prod(work.sizes) * work.element_bytes // tiling.groups
    # A part must also read far more than the partials that it writes.
    partial_bytes = prod(min(axis.tile, axis.size) for axis in tiling.kept) * work.state_bytes
    smallest = (32 if target.family is Family.GPU else 256) << 10
    worthwhile = group_bytes // max(smallest, 128 * partial_bytes)
    for_occupancy = min(ceil_div(8 * target.compute_units, tiling.groups), worthwhile)
    return _even_split(work.dims, schedule, min(max(for_accuracy, for_occupancy, 1), 1 << 20))


def _even_split(dims: Sequence[ViewDim], schedule: Schedule, wanted: int) -> int:
    """The nearest split below `wanted` that is the true number of parts."""
    while (parts := apply_schedule(dims, replace(schedule, split=wanted), 1).parts) != wanted:
        wanted = parts
    return wanted
