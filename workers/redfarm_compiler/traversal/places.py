"""The loops within one position, down to a visit. An index is checked unless it is known inside."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from redfarm_compiler.grid import Grid, counter, flat_index, is_plain, size_of
from redfarm_compiler.loops import nest, open_loop, unrolled
from redfarm_compiler.slots import Loop, component_loop, trips
from redfarm_compiler.tiling import Axis
from redfarm_compiler.traversal.order import LoopOrder
from redfarm_compiler.tree.building import cast, iota
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import ALWAYS, Index, choose, index, least, named
from redfarm_compiler.tree.statements import Comment
from redfarm_compiler.tree.values import Value
from redfarm_model.dtypes import DType


@dataclass(frozen=True)
class Visit:
    indices: tuple[Index, ...]
    """Of its first element, along each axis."""
    width: int
    """The tiling's, or 1 for an element of a vector that straddles the edge."""
    copy: Index
    """Which of the unrolled positions it is."""
    number: Index
    """Among the thread's vectors in this turn, if the order is `numbered`."""
    along: int
    """The vector's axis."""
    mask: Value | None = None
    """For a vector that overlaps another: the condition that an element is its own."""

    def moved_to(self, at: Index) -> tuple[Index, ...]:
        """Its indices, with another one along the vector."""
        indices = list(self.indices)
        indices[self.along] = at
        return tuple(indices)


Action = Callable[[Visit], None]


class Visitor(Protocol):
    def visit(self, visit: Visit) -> None: ...

    def together(self, width: int, each: Callable[[Action], None]) -> None:
        """The unrolled positions of one output. `each` writes their loop around an action."""


@dataclass(frozen=True)
class Place:
    """A place in the nest of loops."""

    visit: Visit
    loops: tuple[Loop, ...]
    """Still to be opened."""
    unnamed: frozenset[Axis]
    unchecked: frozenset[Axis]


@dataclass(frozen=True)
class Places:
    code: Code
    grid: Grid
    order: LoopOrder
    visitor: Visitor

    def inside(self, axis: Axis, at: Index, limit: Index) -> Index:
        """The index of a vector that is known to end by `limit`."""
        return at.at_most(limit, self.grid.tiling.width_along(axis))

    def start(self, indices: Mapping[Axis, Index], position: Index, *, unroll: bool) -> Place:
        tiling, order = self.grid.tiling, self.order
        copy = counter(order.unrolled[0]) if unroll and order.unrolled else index(0)
        within = (*self.grid.slots.held, *order.elements)
        number = (
            position.times(trips(within)).plus(flat_index(within)) if order.numbered else index(0)
        )
        firsts = tuple(indices[axis] for axis in tiling.axes)
        visit = Visit(firsts, tiling.width, copy, number, tiling.along)
        unchecked = [
            axis
            for axis, at in indices.items()
            if at.plus(tiling.width_along(axis)).up_to(self._limit(axis, visit.indices))
            is not ALWAYS
        ]
        unnamed = [axis for axis, at in indices.items() if not is_plain(at)]
        loops = order.inner_loops(unrolled=unroll)
        return Place(visit, loops, frozenset(unnamed), frozenset(unchecked))

    def descend(self, place: Place, action: Action) -> None:
        """Opens the loops one by one. An index is named, and checked, as soon as it is known."""
        code, tiling, visit = self.code, self.grid.tiling, place.visit
        moving = {loop.axis for loop in place.loops}
        indices = [
            code.let(f"i{axis.number}", at) if axis in place.unnamed - moving else at
            for axis, at in zip(tiling.axes, visit.indices, strict=True)
        ]
        limits = {a: self._limit(a, indices) for a in tiling.axes if a in place.unchecked - moving}
        for axis in list(limits):
            if limits[axis].extent is None and tiling.axes[axis.number - 1] in moving:
                del limits[axis]
        hot = visit.width == tiling.width and not (tiling.workgroup_size > 1 and place.unchecked)
        unchecked, last = place.unchecked - limits.keys(), tiling.axes[tiling.along :][:1]
        straddled = [
            limits.pop(a)
            for a in last
            if a in limits and (self.order.head or not limits[a].divisible_by(visit.width))
        ]
        tests = (self.grid.edge_test(a, indices[a.number], end) for a, end in limits.items())
        with code.when(*tests):
            for axis, limit in limits.items():
                indices[axis.number] = self.inside(axis, indices[axis.number], limit)
            visit = replace(visit, indices=tuple(indices))
            place = Place(visit, place.loops, place.unnamed & moving, unchecked)
            if straddled:
                self._straddling(place, straddled[0], action)
            elif not place.loops:
                action(visit)
            elif self.order.copies == 1 and place.loops == self.order.unrolled:
                assert not unchecked, "a batch must be whole"
                self.visitor.together(visit.width, lambda each: self._open(place, each, hot))
            else:
                self._open(place, action, hot)

    def _open(self, place: Place, action: Action, hot: bool) -> None:
        with open_loop(self.code, place.loops[0], unrolled(self.grid, trips(place.loops), hot=hot)):
            self.descend(replace(place, loops=place.loops[1:]), action)

    def _straddling(self, place: Place, limit: Index, action: Action) -> None:
        code, visit, tiling = self.code, place.visit, self.grid.tiling
        first, component = visit.indices[visit.along], component_loop(tiling)

        def descend(at: Index, width: int, mask: Value | None = None) -> None:
            indices = visit.moved_to(at.at_most(limit, width))
            inner = replace(visit, indices=indices, width=width, mask=mask)
            self.descend(replace(place, visit=inner), action)

        if tiling.overlaps:
            code.write(Comment("At the row's end, a vector overlaps the one before it."))
            start = code.let("start", least(first, limit.minus(visit.width)))
            seen = cast(first.minus(start), DType.I32)
            descend(start, visit.width, iota(DType.I32, visit.width) >= seen)
            return
        axis = tiling.axes[visit.along]
        with code.when(self.grid.edge_test(axis, first, limit, visit.width)):
            descend(first, visit.width)
        one = first.plus(counter(component))
        inside = self.grid.edge_test(axis, one, limit)
        with code.otherwise(), nest(code, self.grid, [component]), code.when(inside):
            descend(one, 1)

    def _limit(self, axis: Axis, indices: Sequence[Index]) -> Index:
        size = size_of(axis)
        if (covered := self.grid.tiling.covered(axis)) is None:
            return size
        outer = self.grid.tiling.axes[axis.number - 1]
        full = size_of(outer).minus(1)
        short = index(covered).minus(full.times(size))
        if short.known is None:
            short = replace(short, low=1, high=size.high, ceiling=None)
        return choose(
            indices[outer.number].below(full), size, named(f"LAST_ROW{axis.number}", short)
        )
