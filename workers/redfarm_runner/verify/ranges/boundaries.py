"""The sizes around which a schedule goes from one loop, vector or work-group to the next."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import partial

from redfarm_model.formulas import Extent, Point, Size, evaluate
from redfarm_model.reduction import Reduction
from redfarm_model.schedule import Schedule
from redfarm_model.view import view_of


def boundaries_of(reduction: Reduction, schedule: Schedule) -> list[Point]:
    """For a plan's schedule. Each point has only the sizes that put it on its boundary."""
    if not (reduction.sizes and schedule.layout and all(reduction.shape)):
        return []
    found = [
        point
        for number, dim in enumerate(view_of(reduction, schedule.view))
        for step in _steps(schedule, number, dim.reduced)
        for point in points_around(dim.extent, step, reduction.sizes)
    ]
    return [point for at, point in enumerate(found) if point not in found[:at]]


def points_around(extent: Extent, period: int, sizes: Sequence[Size]) -> Iterator[Point]:
    """Where the extent first is a multiple of `period`, and on either side.

    Each size that it depends on moves in turn, and the others are least.
    """
    least = {size.name: size.min for size in sizes}
    low = evaluate(extent, least)
    moving = [size for size in sizes if _extent_at(extent, least, size.name, size.max) > low]
    start, boundary = {size.name: size.min for size in moving}, -(-low // period) * period
    for size in moving:
        values = range(size.min, size.max + 1, size.multiple_of)
        extent_at = partial(_extent_at, extent, least, size.name)
        within = bisect(values, boundary, key=extent_at)
        if extent_at(size.max) >= boundary:
            yield from (start | {size.name: n} for n in values[max(within - 2, 0) : within + 1])


def around(size: Size, period: int) -> list[int]:
    """The same, for one size alone."""
    return [point[size.name] for point in points_around(size.extent, period, [size])]


def _extent_at(extent: Extent, others: Point, name: str, value: int) -> int:
    return evaluate(extent, {**others, name: value})


def _steps(schedule: Schedule, d: int, reduced: bool) -> list[int]:
    """Along the view's dimension `d`: a vector, the lanes' load, a sub-group's, and tiles."""
    layout = schedule.layout
    assert layout
    element, tile = layout.element_tile[d], layout.tile[d]
    unroll, split = (schedule.unroll or 1, schedule.split or 1) if reduced else (1, 1)
    within = [element, element * layout.thread_tile[d], tile // layout.subgroup_tile[d]]
    tiles = [1, 2, unroll, unroll + 1, split, unroll * split]
    peeled = [tile * unroll + element] * reduced  # A row's head moves the boundary by a vector.
    return sorted({*within, *peeled, *(tile * count for count in tiles)})
