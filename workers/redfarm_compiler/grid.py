"""Where each thread of a launch stands: in the launch, and along each axis of the view."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from math import prod

from redfarm_compiler.slots import Loop, Slots, trips
from redfarm_compiler.tiling import Axis, Tiling
from redfarm_compiler.tree.building import intrinsic
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import ALWAYS, INDEX, Index, index, least, linear, named, ranging
from redfarm_compiler.tree.statements import Comment
from redfarm_compiler.tree.values import Constant, Literal, Primitive, Value, Variable
from redfarm_model.formulas import Extent, highest, product
from redfarm_model.target import Family, Target


class Grid:
    """Names what it works out in `prologue`, the start of the kernel."""

    def __init__(
        self,
        target: Target,
        tiling: Tiling,
        slots: Slots,
        lanes: int | None,
        first_group: Value | None,
    ) -> None:
        """`lanes` is the device's sub-group size that the kernel runs at, if it depends on one."""
        self.target, self.tiling, self.slots = target, tiling, slots
        self.prologue, self._variables = Code(), dict[str, Index]()
        threads, size, count = tiling.workgroup_size, tiling.subgroup_size, tiling.subgroup_count
        group = intrinsic(Primitive.GROUP, INDEX)
        if target.family is Family.POCL and threads > 1:
            # PoCL miscompiles loops under a mix of tests that it knows all threads to agree on
            # and tests that they may not. This way it knows nothing of the tests on the group.
            group = intrinsic(Primitive.GLOBAL_THREAD, INDEX) / threads
        group = group if first_group is None else first_group + group
        self.group = self.variable("group", ranging(group, tiling.groups_extent))
        self.thread = self.variable("thread", ranging(intrinsic(Primitive.THREAD, INDEX), threads))
        subgroup, lane = self.thread.digit(size, count), self.thread.modulo(size)
        if target.family is Family.INTEL_CPU and lanes == size and count > 1:
            # Only so does Intel's vectoriser see that one is uniform and the other consecutive.
            subgroup = ranging(intrinsic(Primitive.SUBGROUP, INDEX), count)
            lane = ranging(intrinsic(Primitive.LANE, INDEX), size)
        self.subgroup, self.lane = self.variable("subgroup", subgroup), self.variable("lane", lane)

    def variable(self, name: str, value: Index) -> Index:
        if is_plain(value):
            return value
        if name not in self._variables:
            self._variables[name] = self.prologue.let(name, value)
        return self._variables[name]

    def group_along(self, axis: Axis) -> Index:
        inner = product(a.groups_extent or 1 for a in self.tiling.axes[axis.number + 1 :])
        name = "part" if axis.reduced else "tile"
        return self._digit(name, axis, self.group, inner, axis.groups_extent)

    def subgroup_along(self, axis: Axis) -> Index:
        return self._digit("subgroup", axis, self.subgroup, axis.subgroup_stride, axis.subgroups)

    def lane_along(self, axis: Axis) -> Index:
        return self._digit("lane", axis, self.lane, axis.thread_stride, axis.threads)

    def _digit(self, name: str, axis: Axis, number: Index, step: Extent, count: Extent) -> Index:
        name += str(axis.number)
        if highest(count) <= 1 or name in self._variables:
            return self._variables.get(name, index(0))
        return self.variable(name, number.digit(step, count))

    def place(self, axis: Axis) -> Index:
        """Where this thread's first element lies in the tile."""
        if axis.subgroups * axis.threads == self.tiling.workgroup_size and axis.repeats == 1:
            return self.thread.times(axis.elements)
        subgroup, lane = self.subgroup_along(axis), self.lane_along(axis)
        return linear([(subgroup, axis.repeats * axis.block), (lane, axis.elements)])

    def in_tile(self, axis: Axis, loops: Iterable[Loop]) -> Index:
        """A kept index within the tile, inside the turns and these loops."""
        around = [(counter(n), n.step) for n in (*self.slots.turns, *loops) if n.axis is axis]
        return self.place(axis).plus(linear(around))

    def kept_index(self, axis: Axis, loops: Sequence[Loop]) -> Index:
        origin = self.group_along(axis).times(named(f"TILE{axis.number}", axis.tile))
        if axis is not self.tiling.vectored or not self.tiling.overlaps:
            return origin.plus(self.in_tile(axis, loops))
        within = [loop for loop in loops if loop in self.slots.components]
        first = origin.plus(self.in_tile(axis, (loop for loop in loops if loop not in within)))
        last = size_of(axis).minus(self.tiling.width)
        return least(first, last).plus(flat_index(tuple(within)))

    def edge_test(self, axis: Axis, at: Index, limit: Index, width: int = 1) -> Value:
        """Whether `width` elements from there lie before `limit`.

        If Intel's CPU runtime can tell that only the first lane passes, it takes the work to be the
        same in all lanes. Where that work has a branch, the other lanes then get its result too.
        """
        tested: Value = at if width == 1 else at.plus(width)
        if self.target.family is Family.INTEL_CPU and axis.threads > 1:
            tested += self._hidden_zero
        return tested < limit if width == 1 else tested <= limit

    @cached_property
    def _hidden_zero(self) -> Value:
        why = "Hides which lanes pass a test of an edge, or this driver gives all the first's work."
        self.prologue.write(Comment(why))
        return self.prologue.let("zero", intrinsic(Primitive.GLOBAL_OFFSET, INDEX))

    def overhangs(self, axis: Axis) -> bool:
        """Whether some thread's kept index can pass the end of the axis."""
        return self.kept_index(axis, self.slots.scalars).below(size_of(axis)) is not ALWAYS

    def owners(self, *, lanes: bool = True, subgroups: bool = True) -> list[Value]:
        """Conditions that pick one thread among those that hold the same elements or partial.

        Along reduced axes, `lanes` and `subgroups` say which have been combined by then.
        """
        tiling = self.tiling
        across, spread = (tiling.kept if done else tiling.axes for done in (lanes, subgroups))
        lane = linear((self.lane_along(a), a.thread_stride) for a in across)
        subgroup = linear((self.subgroup_along(a), a.subgroup_stride) for a in spread)
        tests = []
        if prod(axis.subgroups for axis in spread) < tiling.subgroup_count:
            tests.append(self.subgroup.equals(subgroup))
        if prod(axis.threads for axis in across) < tiling.subgroup_size:
            tests.append(self.lane.equals(lane))
        first = lane.known == subgroup.known == 0
        return [self.thread.equals(index(0))] if tests and first else tests


def size_of(axis: Axis) -> Index:
    return named(f"SIZE{axis.number}", axis.extent)


@lru_cache(maxsize=256)
def counter(loop: Loop) -> Index:
    return ranging(Variable(INDEX, (), loop.variable), loop.count)


def is_plain(value: Index) -> bool:
    """Whether it is too short to need a name."""
    return isinstance(value.value, Variable | Literal | Constant)


def flat_index(loops: tuple[Loop, ...]) -> Index:
    return linear((counter(loop), trips(loops[at + 1 :])) for at, loop in enumerate(loops))
