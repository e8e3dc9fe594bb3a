"""A layout applied to a view: the numbers that every stage works from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from redfarm_model.formulas import (
    Extent,
    Formula,
    evaluate,
    formula_of,
    highest,
    multiple_of,
    product,
    rounded_up_over,
)
from redfarm_model.schedule import Schedule
from redfarm_model.scope import Cluster
from redfarm_model.target import Family, Target
from redfarm_model.view import ViewDim

WIDEST_VECTOR = 16
FEWEST_GATHERED = 8
MOST_TRANSPOSED = 512
"""Elements in a row, whose vectors must stay in the nearest cache."""
_MOST_LANE_VALUES = 64


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def floor_power_of_two(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def ceil_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension of the view. The batch and outer tiles act as one: `repeats`.

    With a `formula`, `size` is its highest value, and so are the numbers that follow from it.
    """

    number: int
    size: int
    reduced: bool
    subgroups: int
    repeats: int
    threads: int
    elements: int
    subgroup_stride: int
    thread_stride: int
    covers: Extent | None
    """Set where its last row may be short: the elements of this axis and the next together."""
    parts: int = 1
    """The work-groups that share a reduced dimension."""
    formula: Formula | None = None

    @property
    def extent(self) -> Extent:
        return self.formula or self.size

    @property
    def usual(self) -> "Axis":
        """At the point that the schedule was chosen for."""
        return replace(self, size=evaluate(self.formula), formula=None) if self.formula else self

    @property
    def block(self) -> int:
        """What a sub-group covers in one repeat."""
        return self.threads * self.elements

    @cached_property
    def tile(self) -> int:
        return self.subgroups * self.repeats * self.block

    @cached_property
    def tiles(self) -> int:
        return ceil_div(self.size, self.tile)

    @cached_property
    def part_extent(self) -> Extent:
        return rounded_up_over(self.extent, self.tile * self.parts) * self.tile

    @property
    def part_size(self) -> int:
        return highest(self.part_extent)

    @cached_property
    def groups_extent(self) -> Extent:
        return self.parts if self.reduced else rounded_up_over(self.extent, self.tile)

    @property
    def groups(self) -> int:
        return highest(self.groups_extent)

    @property
    def by_blocks(self) -> bool:
        """Whether each sub-group walks a block of its own in every tile of a reduced axis."""
        return self.subgroups > 1 and self.repeats > 1

    @property
    def step(self) -> int:
        return self.block * (1 if self.by_blocks else self.subgroups)

    @property
    def length(self) -> int:
        """Of each stretch that a thread walks, but for the last, which the end may cut short."""
        return self.repeats * self.block if self.by_blocks else min(self.part_size, self.size)

    @property
    def stretches(self) -> int:
        return self.part_size // self.tile if self.by_blocks else 1

    @cached_property
    def steps(self) -> int:
        return ceil_div(min(self.length, self.size), self.step)


@dataclass(frozen=True)
class Tiling:
    axes: tuple[Axis, ...]
    subgroup_size: int
    subgroup_count: int
    width: int
    """Elements in one vector."""
    along: int = -1
    """The axis along which vectors run: the last, unless a lone thread gathers them."""
    lone: bool = False
    """Whether a work-group is one thread of a CPU."""

    @property
    def vectored(self) -> Axis | None:
        return self.axes[self.along] if self.axes else None

    @property
    def gathers(self) -> bool:
        return self.along != -1

    @cached_property
    def reduced(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis.reduced)

    @cached_property
    def kept(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if not axis.reduced)

    @cached_property
    def main(self) -> Axis | None:
        """The innermost reduced axis along which a thread moves. Its loop is the unrolled one."""
        return next((axis for axis in reversed(self.reduced) if axis.steps > 1), None)

    @property
    def workgroup_size(self) -> int:
        return self.subgroup_size * self.subgroup_count

    @cached_property
    def groups(self) -> int:
        return prod(axis.groups for axis in self.axes)

    @property
    def groups_extent(self) -> Extent:
        return product(axis.groups_extent for axis in self.axes)

    @property
    def parts(self) -> int:
        return prod(axis.parts for axis in self.reduced)

    @property
    def clusters(self) -> tuple[Cluster, ...]:
        return tuple(Cluster(a.threads, a.thread_stride) for a in self.reduced if a.threads > 1)

    @property
    def staged_partials(self) -> int:
        """The sub-groups that share an output."""
        return prod(axis.subgroups for axis in self.reduced)

    @property
    def staged_shape(self) -> tuple[int, ...]:
        if self.staged_partials == 1:
            return ()
        return tuple(axis.subgroups if axis.reduced else axis.tile for axis in self.axes)

    def covered(self, axis: Axis) -> Extent | None:
        """Set if it may be shorter in the last row of the axis before: all its rows' elements."""
        return self.axes[axis.number - 1].covers if axis.number else None

    @property
    def ragged(self) -> bool:
        """Whether a row's end can cut a vector."""
        ends = (axis.extent, self.covered(axis) or 0) if (axis := self.vectored) else ()
        return any(multiple_of(end) % self.width for end in ends)

    @property
    def overlaps(self) -> bool:
        """Whether a vector that the edge would cut is moved back, over the one before it.

        Outputs are then computed twice, to the same bits, and elements that were seen are masked.
        """
        axis = self.vectored
        if not (self.lone and axis and self.width > 1) or axis.covers or self.covered(axis):
            return False
        if axis.reduced:
            return (
                axis is self.main
                and (axis.formula.low if axis.formula else axis.size) >= self.width
            )
        return axis.formula is None

    @property
    def within_rows(self) -> tuple[Axis, ...]:
        """Where it gathers: the axes of one component's elements, and of its held neighbours'."""
        return tuple(axis for axis in self.axes if axis.reduced or axis.number > self.along)

    @cached_property
    def transposes(self) -> bool:
        """Whether the rows that it gathers are whole, of one size, and short."""
        if not (self.gathers and self.overlaps):
            return False
        if any(a.formula or a.covers or self.covered(a) or a.groups > 1 for a in self.within_rows):
            return False
        contiguous = prod(axis.size for axis in self.axes[self.along + 1 :])
        places = prod(axis.size for axis in self.within_rows)
        return contiguous > 1 and 0 < places <= MOST_TRANSPOSED

    def over_range(self, dims: Sequence[ViewDim]) -> "Tiling":
        """The same parts and vectors, for every size."""
        axes = (
            replace(axis, size=highest(dim.extent), formula=formula_of(dim.extent))
            for axis, dim in zip(self.axes, dims, strict=True)
        )
        return replace(self, axes=tuple(axes))

    def width_along(self, axis: Axis) -> int:
        return self.width if axis is self.vectored else 1


def apply_schedule(
    dims: Sequence[ViewDim], schedule: Schedule, widest: int, target: Target
) -> Tiling:
    """`widest` is the most elements that the inputs allow in one load. It is for one point.

    A CPU's lone thread gathers what is not contiguous. If the last axis has no vectors, or is
    one short one, it takes them along a kept one whose element tile is wide enough.
    """
    layout, split = schedule.layout, schedule.split or 1
    assert layout is not None
    axes = []
    for number, dim in enumerate(dims):
        axis = Axis(
            number=number,
            size=dim.size,
            reduced=dim.reduced,
            subgroups=layout.subgroup_tile[number],
            repeats=layout.batch_tile[number] * layout.outer_tile[number],
            threads=layout.thread_tile[number],
            elements=layout.element_tile[number],
            subgroup_stride=layout.subgroup_strides[number],
            thread_stride=layout.thread_strides[number],
            covers=dim.covers,
        )
        if axis.reduced and axis.tiles > 1:
            # Outer dimensions are split first, so that a work-group's range is contiguous.
            wanted = min(split, axis.tiles)
            axis = replace(axis, parts=ceil_div(axis.tiles, ceil_div(axis.tiles, wanted)))
            split //= wanted
        axes.append(axis)
    lanes = schedule.subgroup_size or 1
    lone = target.family is not Family.GPU and lanes * layout.subgroup_count == 1
    if target.family is Family.INTEL_CPU and lanes > 1:
        # Its runtime joins all lanes' vectors into one. At 64 x 16, it builds for minutes.
        widest = min(widest, floor_power_of_two(_MOST_LANE_VALUES // lanes))
    most = WIDEST_VECTOR if lone else widest
    widths = [min(a.elements & -a.elements, floor_power_of_two(a.size), most) for a in axes] or [1]
    across = [a.number for a in axes[:-1] if not a.reduced and widths[a.number] >= FEWEST_GATHERED]
    narrow = widths[-1] == 1 or axes[-1].size <= min(axes[-1].elements, FEWEST_GATHERED - 1)
    along = across[-1] if across and lone and narrow else -1
    return Tiling(tuple(axes), lanes, layout.subgroup_count, widths[along], along, lone)
