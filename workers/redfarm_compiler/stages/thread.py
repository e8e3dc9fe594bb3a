"""Stage 1: each thread folds its own elements.

Full positions are read unguarded, with wide loads and `unroll` accumulators. The edge is peeled:
what lies past it is never read, so those partials keep the identity.
"""

from collections.abc import Sequence
from math import prod

from redfarm_compiler.ends import Source
from redfarm_compiler.frame import Frame
from redfarm_compiler.slots import Loop, element_loop, flat_index, trips
from redfarm_compiler.stages.walk import Walk
from redfarm_compiler.text import Lines, declared, either, guarded, linear, statement
from redfarm_compiler.tiling import Axis


class ThreadStage:
    def __init__(self, frame: Frame, source: Source, unroll: int) -> None:
        self._frame, self._source = frame, source
        tiling, slots = frame.tiling, frame.slots
        self._walks = {axis: Walk(frame, axis) for axis in tiling.reduced}
        moving = [walk for walk in self._walks.values() if walk.steps > 1]
        self._main = moving[-1] if moving else None
        self.unroll = min(unroll, self._main.steps) if self._main else 1
        self._elements = tuple(n for axis in tiling.reduced for n in element_loop(tiling, axis))
        self._empty = any(axis.size == 0 for axis in tiling.axes)
        self._slotted = {loop.axis for loop in slots.scalars}
        self._has_accumulators = tiling.width > 1 or self.unroll > 1
        last = tiling.axes[-1] if tiling.axes else None
        self.has_tail = last is not None and any(n % tiling.width for n in self._limits(last))
        """Whether a vector can straddle the edge. Its elements then go straight to `partial`."""

    @property
    def depth(self) -> int:
        width, main = self._frame.tiling.width, self._main
        chain = trips(self._elements) * prod(
            walk.rounds * (walk.steps // self.unroll + self.unroll if walk is main else walk.steps)
            for walk in self._walks.values()
        )
        tail = 0
        if self.has_tail:
            walks = self._walks.values()
            others = [walk for walk in walks if walk.axis is not self._frame.tiling.axes[-1]]
            tail = trips(self._elements) * width * prod(w.rounds * w.steps for w in others)
        return max(chain, tail) + self.unroll + width.bit_length()

    @property
    def summary(self) -> str:
        tiling, slots = self._frame.tiling, self._frame.slots
        each = trips(self._elements) * prod(w.rounds * w.steps for w in self._walks.values())
        each *= 1 if slots.components else tiling.width
        text = (
            f"each thread folds up to {each} elements"
            if each > 1
            else "each thread takes an element"
        )
        outputs = slots.count * trips(slots.turns)
        text += f" for each of {outputs} outputs" if outputs > 1 else ""
        text += f", {tiling.width} to a load" if tiling.width > 1 else ""
        return text + (f", in {self.unroll} accumulators" if self.unroll > 1 else "")

    def lines(self, keep_vectors: bool) -> Lines:
        """Leaves its results in `partial`, or with `keep_vectors` in `accumulator("0")`."""
        frame, operator = self._frame, self._frame.operator
        lines = [f"// Thread: {self.summary}."]
        started = self.has_tail or not self._has_accumulators
        if started:
            lines += self._start_partials()
        if self._has_accumulators:
            lines += self._start_accumulators()
        if not self._empty:
            lines += self._sweep()
        if self.unroll > 1:
            merge = operator.absorb(frame.vector, self.accumulator("0"), self.accumulator("u"))
            header = f"for ({frame.index} u = 1; u < UNROLL; u++)"
            merging = statement(header, frame.loops(frame.slots.held, [merge], hot=True))
            lines += frame.unrolled(merging, self.unroll * trips(frame.slots.held), hot=True)
        if self._has_accumulators and not keep_vectors:
            lines += self._gather_partials(started)
        return lines

    def accumulator(self, copy: str) -> str:
        frame = self._frame
        if not self._has_accumulators:
            return frame.partial
        slot = f"[{linear(flat_index(frame.slots.held))}]" if frame.slots.held else ""
        return f"running{f'[{copy}]' if self.unroll > 1 else ''}{slot}"

    def _start_partials(self) -> Lines:
        frame = self._frame
        identity = frame.operator.identity(frame.scalar)
        if frame.slots.count == 1:
            return [f"{frame.partials} = {identity};"]
        return [f"{frame.partials};", *frame.each_partial([f"partial[slot] = {identity};"])]

    def _start_accumulators(self) -> Lines:
        frame, held = self._frame, self._frame.slots.held
        kind, identity = frame.operator.type(frame.vector), frame.operator.identity(frame.vector)
        sizes = "".join(f"[{loop.bound}]" for loop in self._copies)
        sizes += f"[{trips(held)}]" if held else ""
        if not sizes:
            return [f"{kind} running = {identity};"]
        start = [f"{self.accumulator('u')} = {identity};"]
        return [f"{kind} running{sizes};", *frame.loops([*self._copies, *held], start, hot=True)]

    def _gather_partials(self, started: bool) -> Lines:
        frame, operator, value = self._frame, self._frame.operator, self.accumulator("0")
        if frame.slots.components:
            value = operator.component(frame.vector, value, "c")
        elif frame.tiling.width > 1:
            value = operator.fold_components(frame.vector, value)
        loops = frame.slots.scalars
        if started:
            return frame.loops(loops, [operator.absorb(frame.scalar, frame.partial, value)])
        if not loops:
            return [f"{frame.partials} = {value};"]
        return [f"{frame.partials};", *frame.loops(loops, [f"{frame.partial} = {value};"])]

    @property
    def _copies(self) -> tuple[Loop, ...]:
        if self._main is None or self.unroll == 1:
            return ()
        bound = self._frame.constant("UNROLL", self.unroll)
        return (Loop("u", self.unroll, self._main.axis, self._main.step, bound),)

    def _limits(self, axis: Axis) -> list[int]:
        """The axis's size, and its shorter size in the last row of an uneven view."""
        short = self._frame.tiling.axes[axis.number - 1].last_row if axis.number else None
        return [axis.size] if short is None else [axis.size, short]

    def _sweep(self) -> Lines:
        frame, axes = self._frame, self._frame.tiling.axes
        overhanging = [axis for axis in frame.tiling.kept if frame.overhangs(axis)]
        fixed = [f"i{a.number} < {frame.size(a)}" for a in overhanging if a not in self._slotted]
        edges = {axis for axis in overhanging if axis in self._slotted}
        always = {
            walk.axis for walk in self._walks.values() if walk.ragged and walk is not self._main
        }
        uneven = [axis for axis in axes if axis.last_row is not None]
        always |= {axes[a.number + 1] for a in uneven if self._walks[a] is not self._main}
        body = self._positions(always | edges)
        if edges and all(axis.tiles > 1 for axis in edges):
            inside = " && ".join(
                f"{frame.group_along(axis)} < {axis.size // axis.tile}"
                for axis in axes
                if axis in edges
            )
            body = either(inside, self._positions(always), ["// The tile at the edge.", *body])
        return guarded(fixed, body)

    def _positions(self, guards: set[Axis]) -> Lines:
        lines = self._main_loops(self._main, guards) if self._main else self._nest((), guards)
        for walk in reversed(self._walks.values()):
            if walk is not self._main:
                lines = walk.each_position(lines)
        return lines

    def _main_loops(self, walk: Walk, guards: set[Axis]) -> Lines:
        frame, axis, j = self._frame, walk.axis, walk.position
        stride = "UNROLL" if self.unroll > 1 else 1
        start, full = f"{frame.index} {j} = {walk.begin}", self._nest(self._copies, guards)
        uneven = axis.last_row is not None
        loop = frame.rolled if guards or frame.tiling.width > 1 else list
        if not uneven and not walk.leaves_rest(self.unroll * walk.step):
            header = f"for ({start}; {j} < {walk.end}; {walk.advance(stride)})"
            return walk.each_round(loop(statement(header, full)))
        reach = walk.step_name if self.unroll == 1 else linear([("UNROLL", walk.step_name)])
        end = walk.end
        if uneven:
            guards = guards | {frame.tiling.axes[axis.number + 1]}
            whole = f"{frame.size(axis)} - 1"
            end = whole if end == frame.size(axis) else f"min({end}, ({frame.index}){whole})"
        rest = self._nest((), guards | {axis} if walk.ragged else guards)
        return walk.each_round(
            [
                f"{start};",
                *loop(statement(f"for (; {j} + {reach} <= {end}; {walk.advance(stride)})", full)),
                *frame.rolled(statement(f"for (; {j} < {walk.end}; {walk.advance(1)})", rest)),
            ]
        )

    def _nest(self, copies: tuple[Loop, ...], guards: set[Axis]) -> Lines:
        """All that a thread does at one position."""
        frame = self._frame
        loops = (*copies, *frame.slots.held, *self._elements)
        values = {}
        for axis in frame.tiling.axes:
            if axis.reduced:
                walk = self._walks[axis]
                around = [
                    (loop.variable, walk.step_name) if loop in copies else loop.term
                    for loop in loops
                    if loop.axis is axis
                ]
                values[axis] = linear([(walk.position, 1), *walk.offset, *around])
            elif axis in self._slotted:
                values[axis] = frame.kept_index(axis, loops)
        plain = {a: value for a, value in values.items() if value.isidentifier() or value == "0"}
        indices = [plain.get(axis, f"i{axis.number}") for axis in frame.tiling.axes]
        pending = {axis: value for axis, value in values.items() if axis not in plain}
        state = self.accumulator("u" if copies else "0")
        return self._descend(loops, pending, guards, indices, state)

    def _descend(
        self,
        loops: Sequence[Loop],
        pending: dict[Axis, str],
        guards: set[Axis],
        indices: Sequence[str],
        state: str,
        scalar: bool = False,
    ) -> Lines:
        """Opens the loops one by one. An index is declared, and checked, as soon as it is known."""
        frame, axes = self._frame, self._frame.tiling.axes
        unknown = {loop.axis for loop in loops}
        unknown_limit = {axes[a.number + 1] for a in unknown if a.last_row is not None}
        due = [axis for axis in axes if axis in guards - unknown - unknown_limit]
        known = {f"i{a.number}": value for a, value in pending.items() if a not in unknown}
        pending = {axis: value for axis, value in pending.items() if axis in unknown}
        guards = guards - set(due)
        straddles = self.has_tail and axes[-1] in due
        if straddles:
            due.pop()
            first, limit = indices[-1], self._limit(axes[-1], indices)
            one = [*indices[:-1], linear([(first, 1), ("c", 1)])]
            tail = self._descend(loops, pending, guards, one, frame.partial, scalar=True)
            components = Loop("c", frame.tiling.width, axes[-1], 1)
            body = either(
                f"{first} + {frame.tiling.width} <= {limit}",
                self._descend(loops, pending, guards, indices, state),
                frame.loops([components], guarded([f"{one[-1]} < {limit}"], tail)),
            )
        elif loops:
            inner = self._descend(loops[1:], pending, guards, indices, state, scalar)
            guarded_lanes = frame.tiling.workgroup_size > 1 and (guards or due)
            hot = not scalar and not guarded_lanes
            body = frame.unrolled(frame.plain_loop(loops[0], inner), trips(tuple(loops)), hot=hot)
        else:
            values = frame.scalar if scalar else frame.vector
            body = self._source.fold(frame, values, state, indices)
        tests = [f"{indices[axis.number]} < {self._limit(axis, indices)}" for axis in due]
        declarations = {name: [frame.declaration(name, value)] for name, value in known.items()}
        return declared(declarations, guarded(tests, body))

    def _limit(self, axis: Axis, indices: Sequence[str]) -> str:
        frame = self._frame
        if len(self._limits(axis)) == 1:
            return frame.size(axis)
        outer = frame.tiling.axes[axis.number - 1]
        short = frame.constant(f"LAST_ROW{axis.number}", self._limits(axis)[1])
        return f"({indices[outer.number]} < {frame.size(outer)} - 1 ? {frame.size(axis)} : {short})"
