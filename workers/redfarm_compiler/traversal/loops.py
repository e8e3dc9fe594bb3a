"""One nest of loops over a thread's elements, around whatever a visitor does with them.

Full positions are visited unguarded. The edge is peeled, and what lies past it is never visited.
So is the head of a row that may start off a vector's boundary.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from redfarm_compiler.grid import Grid, counter, flat_index, size_of
from redfarm_compiler.loops import nest, rolled
from redfarm_compiler.slots import component_loop, trips
from redfarm_compiler.tiling import Axis
from redfarm_compiler.traversal.order import LoopOrder
from redfarm_compiler.traversal.places import Place, Places, Visitor
from redfarm_compiler.traversal.stretches import Stretch, each_position, each_stretch
from redfarm_compiler.tree.building import cast, iota
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import (
    ALWAYS,
    INDEX,
    Index,
    factor,
    index,
    least,
    linear,
    named,
    ranging,
)
from redfarm_compiler.tree.statements import Comment
from redfarm_compiler.tree.values import Variable
from redfarm_model.dtypes import DType
from redfarm_model.target import Family


def traverse(
    code: Code, grid: Grid, order: LoopOrder, fixed: Mapping[Axis, Index], visitor: Visitor
) -> None:
    """`fixed` has the kept indices that no slot changes."""
    loops, kept = _Loops(code, grid, order, visitor), grid.tiling.kept
    indices = {axis: at.at_most(size_of(axis), 1) for axis, at in fixed.items()}
    indices |= {a: grid.kept_index(a, grid.slots.held) for a in kept if a not in fixed}
    edges = [axis for axis in kept if axis not in fixed and grid.overhangs(axis)]
    unsure = {axis: at for axis, at in fixed.items() if at.below(size_of(axis)) is not ALWAYS}
    with code.when(*(grid.edge_test(axis, at, size_of(axis)) for axis, at in unsure.items())):
        if not edges or any(axis.tiles == 1 for axis in edges):
            loops.positions(indices)
            return
        with code.when(*(grid.group_along(a) < _whole_tiles(a) for a in edges)):
            loops.positions(indices | {a: loops.inside(a, indices[a], size_of(a)) for a in edges})
        with code.otherwise():
            code.write(Comment("The tile at the edge."))
            loops.positions(indices)


def _whole_tiles(axis: Axis) -> Index:
    return index(axis.extent).over(axis.tile)


@dataclass(frozen=True)
class _Sweep:
    """One stretch of the main axis, within the loops around it."""

    stretch: Stretch
    head: Index
    """The row's elements that were peeled off before it."""
    indices: Mapping[Axis, Index]
    number: Index
    """Of its first position."""

    @property
    def whole_rows(self) -> Index:
        """An uneven view's last row is short."""
        return size_of(self.stretch.axis).minus(self.stretch.axis.covers is not None)

    @property
    def whole_positions(self) -> tuple[Index, Index]:
        """Where they end, and how far they reach."""
        return self.stretch.cut_at(self.whole_rows.minus(self.head))

    def first(self, position: Index) -> Index:
        return position.plus(self.stretch.offset).plus(self.head)


@dataclass(frozen=True)
class _Loops(Places):
    def positions(self, indices: dict[Axis, Index]) -> None:
        code, grid, main = self.code, self.grid, self.order.main
        number, hint = index(0), self._hint(self.order.loads, cold=True)
        with ExitStack() as opened:
            for axis in self.order.outer:
                first, position = opened.enter_context(
                    each_position(code, grid, axis, hint, padded=self.order.in_registers)
                )
                indices = indices | {axis: first.plus(self._elements(axis))}
                number = number.times(axis.steps).plus(position)
            if main:
                head = self._peel(main, indices)
                stretch = opened.enter_context(each_stretch(code, grid, main))
                self._main_loops(_Sweep(stretch, head, indices, number.times(main.steps)))
            else:
                self.descend(self.start(indices, number, unroll=False), self.visitor.visit)

    def _hint(self, loads: int = 0, *, cold: bool) -> bool | None:
        """For a loop over positions."""
        if self.order.in_registers:
            return True
        return rolled(self.grid, loads) if cold or self.grid.target.family is Family.GPU else None

    def _peel(self, axis: Axis, indices: Mapping[Axis, Index]) -> Index:
        """One thread visits the row's head, which has the last number. Gives its length."""
        code, grid, order = self.code, self.grid, self.order
        if order.head is None:
            return index(0)
        code.write(Comment("The elements before the row's first aligned vector."))
        row = [indices.get(each, index(0)) for each in grid.tiling.axes]
        head = code.let("head", least(order.head(row), size_of(axis)))
        firsts = (grid.group_along(axis), grid.subgroup_along(axis), grid.lane_along(axis))
        component, last = component_loop(grid.tiling), index(trips(order.elements) * axis.steps)
        with ExitStack() as opened:
            opened.enter_context(
                code.when(*(a.equals(index(0)) for a in firsts if a.known is None))
            )
            at, width, mask = counter(component), 1, None
            if grid.tiling.overlaps:
                opened.enter_context(code.when(head.differs(index(0))))
                at, width = index(0), component.count
                mask = iota(DType.I32, width) < cast(head, DType.I32)
            elif order.in_registers:
                opened.enter_context(nest(code, grid, [component]))
                opened.enter_context(code.when(at < head))
            else:
                opened.enter_context(code.count(component.variable, head, rolled(grid)))
            place = self.start({**indices, axis: at}, index(0), unroll=False)
            visit = replace(place.visit, width=width, number=last, mask=mask)
            single = Place(visit, (), place.unnamed, place.unchecked - {axis})
            self.descend(single, self.visitor.visit)
        return head

    def _main_loops(self, sweep: _Sweep) -> None:
        """The positions that are whole and come `unroll` at a time, and then the rest."""
        code, order, stretch, j = self.code, self.order, sweep.stretch, sweep.stretch.position
        (end, length), reach = sweep.whole_positions, order.factor.times(stretch.step)
        if order.in_registers and end.known is None:
            self._padded_loops(sweep, end, reach)
            return
        exact = not (stretch.axis.covers or order.head) and stretch.divisible_by(reach.high)
        start: Index | None = stretch.begin
        resume, apart, advance, condition = start, stretch.step, reach, j < end
        if order.streams:
            streams = factor("STREAMS", order.streams) if order.run > 1 else order.factor
            advance = stretch.step.times(order.run)
            apart = self._stream(length.over(streams), advance)
            condition = j < stretch.begin.plus(apart)
            resume = stretch.begin.plus(streams.times(apart))
            exact &= apart.known is None or streams.times(apart).known == length.known
        elif not exact and length.high >= reach.low:
            j = j.held_in(code.variable(f"j{stretch.axis.number}", stretch.begin))
            start, resume, condition = None, None, j.plus(reach) <= end
        if length.high >= reach.low:
            place, steps = self._step(sweep, j, apart), stretch.axis.steps
            loads = steps * trips(order.elements) * (steps >= 2 * order.unroll)
            hint = self._hint(loads, cold=bool(place.unchecked) or place.visit.width > 1)
            with code.loop(j, start, condition, j + advance, hint):
                self.descend(place, self.visitor.visit)
        if not exact:
            with code.loop(j, resume, j < stretch.end, j + stretch.step, self._hint(cold=True)):
                self.descend(self._position(sweep, j), self.visitor.visit)

    def _padded_loops(self, sweep: _Sweep, end: Index, reach: Index) -> None:
        """Loops whose trips are known, though the row's end is not: each step tests for it."""
        code, stretch = self.code, sweep.stretch.padded
        j = ranging(Variable(INDEX, (), "base"), stretch.end, reach.high)
        k, after = stretch.position, j.plus(reach)
        with code.loop(j, stretch.begin, j < stretch.end, j + reach, True):
            with code.when(after.up_to(stretch.end), after <= end):
                self.descend(self._step(sweep, j, stretch.step), self.visitor.visit)
            with (
                code.otherwise(),
                code.loop(k, j, k < least(after, stretch.end), k + stretch.step, True),
            ):
                self.descend(self._position(sweep, k), self.visitor.visit)

    def _step(self, sweep: _Sweep, j: Index, apart: Index) -> Place:
        """`unroll` whole positions from `j` on, in runs that lie `apart`."""
        order, axis, step = self.order, sweep.stretch.axis, sweep.stretch.step
        u = flat_index(order.unrolled)
        stream, adjacent = u.over(order.run), u.modulo(order.run)
        steps = stream.times(apart).plus(adjacent.times(step))
        elements = self._elements(axis)
        at = sweep.first(j).plus(steps.plus(elements) if order.copies > 1 else elements.plus(steps))
        further = stream.times(apart.over(step)).plus(adjacent)
        inside = {**sweep.indices, axis: self.inside(axis, at, sweep.whole_rows)}
        return self.start(inside, sweep.number.plus(j.over(step)).plus(further), unroll=True)

    def _position(self, sweep: _Sweep, j: Index) -> Place:
        axis, number = sweep.stretch.axis, sweep.number.plus(j.over(sweep.stretch.step))
        at = sweep.first(j).plus(self._elements(axis))
        return self.start({**sweep.indices, axis: at}, number, unroll=False)

    def _stream(self, share: Index, step: Index) -> Index:
        """Its length: the whole steps in its share of the stretch."""
        length = share.over(step).times(step)
        if length.known is None:
            return self.code.let("stream", length)
        return named("STREAM", self.order.stream_length(length.known, step.high))

    def _elements(self, axis: Axis) -> Index:
        return linear((counter(n), n.step) for n in self.order.elements if n.axis is axis)
