"""The loops in which a thread reads its elements.

Full positions are read unguarded. The edge is peeled, and what lies past it is never read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from redfarm_compiler.ends import Source
from redfarm_compiler.frame import Frame
from redfarm_compiler.operators.base import Batch
from redfarm_compiler.slots import Loop, trips
from redfarm_compiler.stages.course import Course
from redfarm_compiler.stages.walk import Walk
from redfarm_compiler.text import Lines, declared, either, guarded, linear, statement
from redfarm_compiler.tiling import Axis
from redfarm_compiler.values import Values

_PREFETCH_BYTES = 4096


@dataclass(frozen=True)
class _Place:
    """A place in the nest of loops."""

    loops: tuple[Loop, ...]
    """Still to be opened."""
    pending: dict[Axis, str]
    """Indices still to be declared."""
    guards: set[Axis]
    """Still to be checked."""
    indices: tuple[str, ...]
    values: Values
    state: str
    ascending: bool


@dataclass(frozen=True)
class Sweep:
    frame: Frame
    source: Source
    course: Course
    accumulator: Callable[[str], str]
    """Its name, given which copy."""

    def lines(self) -> Lines:
        frame, course, axes = self.frame, self.course, self.frame.tiling.axes
        overhanging = [axis for axis in frame.tiling.kept if frame.overhangs(axis)]
        fixed = [f"i{a.number} < {frame.size(a)}" for a in overhanging if not frame.slots.vary(a)]
        edges = [axis for axis in overhanging if frame.slots.vary(axis)]
        outer = [walk for walk in course.walks.values() if walk is not course.main]
        always = {walk.axis for walk in outer if walk.ragged}
        always |= {axes[w.axis.number + 1] for w in outer if w.axis.last_row is not None}
        body = self._positions(always | set(edges))
        if edges and all(axis.tiles > 1 for axis in edges):
            inside = " && ".join(f"{frame.group_along(a)} < {a.size // a.tile}" for a in edges)
            body = either(inside, self._positions(always), ["// The tile at the edge.", *body])
        return guarded(fixed, body)

    def _positions(self, guards: set[Axis]) -> Lines:
        main = self.course.main
        lines = main.each_round(self._main_loops(main, guards)) if main else self._nest(guards)
        for walk in reversed(self.course.walks.values()):
            if walk is not main:
                lines = walk.each_position(lines)
        return lines

    def _main_loops(self, walk: Walk, guards: set[Axis]) -> Lines:
        frame, course, axis, j = self.frame, self.course, walk.axis, walk.position
        unroll = "UNROLL" if course.unroll > 1 else 1
        reach = linear([(str(unroll), walk.step_name)]) if course.unroll > 1 else walk.step_name
        uneven = axis.last_row is not None
        exact = not uneven and not walk.leaves_rest(course.unroll * walk.step)
        start, full_end = f"{frame.index} {j} = {walk.begin}", walk.end
        if uneven:
            whole = f"{frame.size(axis)} - 1"
            to_the_end = walk.end == frame.size(axis)
            full_end = whole if to_the_end else f"min({walk.end}, ({frame.index}){whole})"

        if course.streams:
            apart, setup = self._stream_length(walk, full_end, fixed=exact and not walk.cut_short)
            header = (
                f"for ({start}; {j} < {linear([(walk.begin, 1), (apart, 1)])}; {walk.advance(1)})"
            )
            resume = f"{frame.index} {j} = {linear([(walk.begin, 1), ('UNROLL', apart)])}"
        else:
            apart, setup, resume = str(walk.step_name), [] if exact else [f"{start};"], ""
            bounds = f"{start}; {j} < {walk.end}" if exact else f"; {j} + {reach} <= {full_end}"
            header = f"for ({bounds}; {walk.advance(unroll)})"
        full = statement(header, self._nest(guards, apart))
        lines = [*setup, *(frame.rolled(full) if guards or frame.tiling.width > 1 else full)]
        if exact:
            return lines
        edge = {axis} if walk.ragged else set()
        edge |= {frame.tiling.axes[axis.number + 1]} if uneven else set()
        header = f"for ({resume}; {j} < {walk.end}; {walk.advance(1)})"
        return [*lines, *frame.rolled(statement(header, self._nest(guards | edge)))]

    def _stream_length(self, walk: Walk, full_end: str, fixed: bool) -> tuple[str, Lines]:
        frame, axis, unroll = self.frame, walk.axis, self.course.unroll
        if fixed or (axis.parts == 1 and not walk.by_blocks):
            steps = (walk.length - (axis.last_row is not None)) // walk.step
            return frame.constant("STREAM", steps // unroll * walk.step), []
        length = f"{full_end} - {walk.begin}"
        length = f"max({length}, ({frame.index})0)" if walk.by_blocks else f"({length})"
        value = f"{length} / UNROLL"
        if walk.step > 1:
            value += f" / {walk.step_name} * {walk.step_name}"
        return "stream", [frame.declaration("stream", value)]

    def _nest(self, guards: set[Axis], apart: str | None = None) -> Lines:
        """All that a thread does at one position, or at `unroll` of them that lie `apart`."""
        frame, course = self.frame, self.course
        unrolled = course.unrolled if apart else ()
        loops = (*frame.slots.held, *course.elements)
        loops = (*unrolled, *loops) if course.copies > 1 else (*loops, *unrolled)
        values = {}
        for axis in frame.tiling.axes:
            if axis.reduced:
                walk = course.walks[axis]
                around = [
                    (loop.variable, 1 if apart == "1" else str(apart))
                    if loop in unrolled
                    else loop.term
                    for loop in loops
                    if loop.axis is axis
                ]
                values[axis] = linear([(walk.position, 1), *walk.offset, *around])
            elif frame.slots.vary(axis):
                values[axis] = frame.kept_index(axis, loops)
        plain = {a: value for a, value in values.items() if value.isidentifier() or value == "0"}
        indices = tuple(plain.get(axis, f"i{axis.number}") for axis in frame.tiling.axes)
        pending = {axis: value for axis, value in values.items() if axis not in plain}
        state = self.accumulator("u" if unrolled else "0")
        place = _Place(loops, pending, guards, indices, frame.vector, state, course.ascending)
        return self._descend(place, self._step)

    def _descend(self, place: _Place, leaf: Callable[[_Place], Lines]) -> Lines:
        """Opens the loops one by one. An index is declared, and checked, as soon as it is known."""
        frame, axes = self.frame, self.frame.tiling.axes
        unknown = {loop.axis for loop in place.loops}
        unknown_limit = {axes[a.number + 1] for a in unknown if a.last_row is not None}
        due = [axis for axis in axes if axis in place.guards - unknown - unknown_limit]
        known = {f"i{a.number}": value for a, value in place.pending.items() if a not in unknown}
        pending = {axis: value for axis, value in place.pending.items() if axis in unknown}
        hot = place.values == frame.vector and not (
            frame.tiling.workgroup_size > 1 and place.guards
        )
        place = replace(place, pending=pending, guards=place.guards - set(due))
        if self.course.has_tail and axes[-1] in due:
            due.pop()
            body = self._straddling(place, leaf)
        elif not place.loops:
            body = leaf(place)
        elif self.course.copies == 1 and place.loops == self.course.unrolled:
            body = self._together(place)
        else:
            body = self._open(place, leaf, hot)
        tests = [f"{place.indices[a.number]} < {self._limit(a, place.indices)}" for a in due]
        declarations = {name: [frame.declaration(name, value)] for name, value in known.items()}
        return declared(declarations, guarded(tests, body))

    def _open(self, place: _Place, leaf: Callable[[_Place], Lines], hot: bool) -> Lines:
        inner = self._descend(replace(place, loops=place.loops[1:]), leaf)
        loop = self.frame.plain_loop(place.loops[0], inner)
        return self.frame.unrolled(loop, trips(place.loops), hot=hot)

    def _straddling(self, place: _Place, leaf: Callable[[_Place], Lines]) -> Lines:
        frame, last = self.frame, self.frame.tiling.axes[-1]
        first, limit = place.indices[-1], self._limit(last, place.indices)
        one = (*place.indices[:-1], linear([(first, 1), ("c", 1)]))
        alone = replace(
            place, indices=one, values=frame.scalar, state=frame.partial, ascending=False
        )
        tail = guarded([f"{one[-1]} < {limit}"], self._descend(alone, leaf))
        return either(
            f"{first} + {frame.tiling.width} <= {limit}",
            self._descend(place, leaf),
            frame.loops([Loop("c", frame.tiling.width, last, 1)], tail),
        )

    def _together(self, place: _Place) -> Lines:
        """The unrolled positions of one output, folded into its one accumulator."""
        operator, values, dtype = self.frame.operator, place.values, self.source.element_dtype
        hot = values == self.frame.vector
        if self.course.batches and dtype:

            def gather(at: _Place) -> Lines:
                element = self.source.read(self.frame, values, at.indices)
                lines = [f"batch[u] = {element.value};"]
                if hot and self.course.prefetches:
                    # OpenCL's own prefetch does nothing there. Past the end, this is harmless.
                    ahead = _PREFETCH_BYTES // self.source.element_bytes
                    lines += [
                        f"__builtin_prefetch({pointer} + {self.frame.constant('AHEAD', ahead)});"
                        for pointer in element.pointers
                    ]
                return lines

            return [
                f"{values.type(dtype)} batch[UNROLL];",
                *self._open(place, gather, hot),
                operator.step_batch(values, place.state, Batch("batch", self.course.unroll)),
            ]
        return [
            f"{operator.type(values)} batch = {operator.identity(values)};",
            *self._open(replace(place, state="batch", ascending=True), self._step, hot),
            operator.absorb(values, place.state, "batch"),
        ]

    def _step(self, place: _Place) -> Lines:
        operator, values = self.frame.operator, place.values
        element = self.source.read(self.frame, values, place.indices)
        if self.source.element_dtype is None:
            return [operator.absorb(values, place.state, element.value)]
        return [operator.step(values, place.state, replace(element, ascending=place.ascending))]

    def _limit(self, axis: Axis, indices: Sequence[str]) -> str:
        frame, limits = self.frame, self.course.limits(axis)
        if len(limits) == 1:
            return frame.size(axis)
        outer = frame.tiling.axes[axis.number - 1]
        short = frame.constant(f"LAST_ROW{axis.number}", limits[1])
        return f"({indices[outer.number]} < {frame.size(outer)} - 1 ? {frame.size(axis)} : {short})"
