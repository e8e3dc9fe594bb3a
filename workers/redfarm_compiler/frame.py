"""One kernel's frame: its constants, where each thread stands, and loops over its outputs."""

from collections.abc import Iterable, Sequence
from math import prod

from redfarm_compiler.operators.base import Operator
from redfarm_compiler.slots import Loop, Slots, flat_index, trips
from redfarm_compiler.text import Lines, Term, declared, digit, linear, statement, used
from redfarm_compiler.tiling import Axis, Tiling
from redfarm_compiler.unit import Unit
from redfarm_compiler.values import Values
from redfarm_model.target import Family

_MOST_UNROLLED = 64


class Frame:
    def __init__(
        self,
        unit: Unit,
        operator: Operator,
        tiling: Tiling,
        slots: Slots,
        lanes: int | None,
        in_pieces: bool,
    ) -> None:
        """`lanes` is the device's sub-group size that the kernel runs at, if it depends on one."""
        self.unit, self.operator, self.tiling, self.slots = unit, operator, tiling, slots
        self.scalar, self.vector = Values(unit), Values(unit, tiling.width)
        self.state = operator.type(self.scalar)
        self._constants: dict[str, int] = {}
        self._variables: dict[str, Lines] = {}
        # CPU vectorisers see through 64-bit indices only; on a GPU they cost registers.
        padded = prod(axis.size + 65 * axis.tile for axis in tiling.axes[:1]) * prod(
            axis.size + axis.tile for axis in tiling.axes[1:]
        )
        self.index = "int" if unit.target.family is Family.GPU and padded < 1 << 30 else "long"
        group = "get_group_id(0)"
        if unit.target.family is Family.POCL and tiling.workgroup_size > 1:
            # PoCL miscompiles loops under a mix of tests that it knows all threads to agree on
            # and tests that they may not. This way it knows nothing of the tests on the group.
            group = f"get_global_id(0) / {tiling.workgroup_size}"
        self.group = self.variable("group", "first_group + " * in_pieces + group)
        self.thread = self.variable("thread", "get_local_id(0)")
        self.subgroup, self.lane = self._subgroup_and_lane(lanes)

    def constant(self, name: str, value: int) -> str:
        self._constants[name] = value
        return name

    def factor(self, name: str, value: int) -> int | str:
        """A coefficient by name, unless it is so plain that `linear` drops it."""
        return value if value <= 1 else self.constant(name, value)

    def variable(self, name: str, value: str) -> str:
        """A name for `value`, declared at the top of the kernel if anything uses it."""
        if value.isidentifier() or value.isdigit():
            return value
        self._variables[name] = [self.declaration(name, value)]
        return name

    def declaration(self, name: str, value: str) -> str:
        return f"const {self.index} {name} = {value};"

    def prologue(self, body: Sequence[str]) -> Lines:
        variables = [self._variables[name][0] for name in used(self._variables, body)]
        names = sorted(used(dict.fromkeys(self._constants, ()), [*variables, *body]))
        small = [f"{n} = {self._constants[n]}" for n in names if self._constants[n] < 1 << 31]
        large = [n for n in names if self._constants[n] >= 1 << 31]
        return [
            *([f"enum {{ {', '.join(small)} }};"] if small else []),
            *(f"const long {name} = {self._constants[name]};" for name in large),
            *variables,
        ]

    def size(self, axis: Axis) -> str:
        return self.constant(f"SIZE{axis.number}", axis.size)

    def group_along(self, axis: Axis) -> str:
        inner = prod(a.groups or 1 for a in self.tiling.axes[axis.number + 1 :])
        value = digit(self.group, self.tiling.groups, inner, axis.groups or 1)
        return self.variable(f"{'part' if axis.reduced else 'tile'}{axis.number}", value)

    def subgroup_along(self, axis: Axis) -> str:
        count = self.tiling.subgroup_count
        value = digit(self.subgroup, count, axis.subgroup_stride, axis.subgroups)
        return self.variable(f"subgroup{axis.number}", value)

    def lane_along(self, axis: Axis) -> str:
        value = digit(self.lane, self.tiling.subgroup_size, axis.thread_stride, axis.threads)
        return self.variable(f"lane{axis.number}", value)

    def place(self, axis: Axis) -> list[Term]:
        """Where this thread's first element lies in the tile."""
        tiling = self.tiling
        whole_group = (axis.subgroups, axis.threads) == (
            tiling.subgroup_count,
            tiling.subgroup_size,
        )
        if whole_group and axis.repeats == 1 and tiling.workgroup_size > 1:
            return [(self.thread, axis.elements)]
        return [
            (self.subgroup_along(axis), axis.repeats * axis.block),
            (self.lane_along(axis), axis.elements),
        ]

    def in_tile(self, axis: Axis, loops: Iterable[Loop]) -> list[Term]:
        """A kept index within the tile, inside the turns and these loops."""
        around = [loop.term for loop in (*self.slots.turns, *loops) if loop.axis is axis]
        return self.place(axis) + around

    def kept_index(self, axis: Axis, loops: Iterable[Loop]) -> str:
        origin = (self.group_along(axis), self.factor(f"TILE{axis.number}", axis.tile))
        return linear([origin, *self.in_tile(axis, loops)])

    def overhangs(self, axis: Axis) -> bool:
        """Whether some thread's kept index can pass the end of the axis."""
        if axis.tiles == 1 and axis.subgroups == 1:
            loops = [loop for loop in self.slots.turns + self.slots.scalars if loop.axis is axis]
            reach = sum((loop.count - 1) * loop.step for loop in loops)
            return (axis.threads - 1) * axis.elements + reach >= axis.size
        return axis.size % axis.tile != 0

    def owners(self, across_subgroups: bool) -> list[str]:
        """Conditions that pick one thread among those that hold the same partial."""
        tiling = self.tiling
        spread = tiling.kept if across_subgroups else tiling.axes
        lane = linear((self.lane_along(a), a.thread_stride) for a in tiling.kept)
        subgroup = linear((self.subgroup_along(a), a.subgroup_stride) for a in spread)
        tests = []
        if prod(axis.subgroups for axis in spread) < tiling.subgroup_count:
            tests.append(f"{self.subgroup} == {subgroup}")
        if prod(axis.threads for axis in tiling.kept) < tiling.subgroup_size:
            tests.append(f"{self.lane} == {lane}")
        return [f"{self.thread} == 0"] if tests and lane == subgroup == "0" else tests

    @property
    def partial(self) -> str:
        """The partial result of the slot that the loops over `slots.scalars` stand at."""
        loops = self.slots.scalars
        return f"partial[{linear(flat_index(loops))}]" if loops else "partial"

    @property
    def partials(self) -> str:
        """The declaration of a thread's partial results."""
        if self.slots.count == 1:
            return f"{self.state} partial"
        return f"{self.state} partial[{self.constant('SLOTS', self.slots.count)}]"

    def unrolled(self, loop: Lines, trip_count: int, *, hot: bool = False) -> Lines:
        """Asks for a short loop to be unrolled, so that the arrays it indexes are registers.

        On a CPU only the hot loops are: its runtime copies unrolled code for every lane, and
        then builds for many seconds.
        """
        if self.unit.target.family is Family.GPU:
            most = _MOST_UNROLLED
        elif self.tiling.workgroup_size == 1:
            most = 16 * hot
        else:
            most = 16 // self.tiling.width * hot
        return ["#pragma unroll", *loop] if trip_count <= most else self.rolled(loop)

    def rolled(self, loop: Lines) -> Lines:
        """Stops Intel's runtime from unrolling a cold loop by itself, for the same reason."""
        vectorised = self.unit.target.family is Family.INTEL_CPU and self.tiling.workgroup_size > 1
        return ["#pragma unroll 1", *loop] if vectorised else loop

    def plain_loop(self, loop: Loop, body: Sequence[str]) -> Lines:
        name, bound = loop.variable, loop.bound or loop.count
        return statement(f"for ({self.index} {name} = 0; {name} < {bound}; {name}++)", body)

    def loops(self, loops: Sequence[Loop], body: Sequence[str], *, hot: bool = False) -> Lines:
        lines = list(body)
        for at in reversed(range(len(loops))):
            lines = self.plain_loop(loops[at], lines)
            lines = self.unrolled(lines, trips(tuple(loops[at:])), hot=hot)
        return lines

    def each_partial(self, body: Sequence[str]) -> Lines:
        """`body`, for each `partial[slot]`."""
        if self.slots.count == 1:
            return [line.replace("[slot]", "") for line in body]
        bound = self.constant("SLOTS", self.slots.count)
        return self.loops([Loop("slot", self.slots.count, self.tiling.axes[0], 0, bound)], body)

    def each_turn(self, body: Sequence[str]) -> Lines:
        """`body`, for each turn, with the kept indices that no slot changes."""
        fixed = [axis for axis in self.tiling.kept if not self.slots.vary(axis)]
        lines = self.with_indices(fixed, (), ["", *body])
        lines = lines if lines[0] else lines[1:]
        for turn in reversed(self.slots.turns):
            lines = self.rolled(self.plain_loop(turn, lines))
        return lines

    def with_indices(
        self, axes: Iterable[Axis], loops: Sequence[Loop], body: Sequence[str]
    ) -> Lines:
        names = {f"i{axis.number}": self.kept_index(axis, loops) for axis in axes}
        return declared({n: [self.declaration(n, value)] for n, value in names.items()}, body)

    def _subgroup_and_lane(self, lanes: int | None) -> tuple[str, str]:
        size, count = self.tiling.subgroup_size, self.tiling.subgroup_count
        subgroup = digit(self.thread, size * count, size, count)
        lane = digit(self.thread, size * count, 1, size)
        if self.unit.target.family is Family.INTEL_CPU and lanes == size and count > 1:
            # Only so does Intel's vectoriser see that one is uniform and the other consecutive.
            subgroup = "sub_group_broadcast(get_sub_group_id(), 0)"
            lane = "get_sub_group_local_id()"
        return self.variable("subgroup", subgroup), self.variable("lane", lane)
