"""Stage 1: each thread folds its own elements, with wide loads, `unroll` of them at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from redfarm_compiler.ends import Source
from redfarm_compiler.grid import counter, flat_index
from redfarm_compiler.loops import nest, unrolled
from redfarm_compiler.operators.base import Element
from redfarm_compiler.slots import trips
from redfarm_compiler.stages.partial import Partial
from redfarm_compiler.stages.prefetching import Prefetching
from redfarm_compiler.tiling import Axis
from redfarm_compiler.traversal import LoopOrder, Visit, traverse
from redfarm_compiler.tree.building import component
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import Index, index
from redfarm_compiler.tree.statements import Comment, Declare
from redfarm_compiler.tree.values import Value, Variable
from redfarm_model.target import Family

_MOST_IN_REGISTERS = 4


class ThreadStage:
    def __init__(
        self, code: Code, partial: Partial, source: Source, unroll: int, numbered: bool
    ) -> None:
        self._code, self._partial, self._source = code, partial, source
        self._grid, self._operator = grid, operator = partial.grid, partial.operator
        tiling, held = grid.tiling, grid.slots.held
        self._batch = operator.largest_batch if source.element_bytes else 0
        self.order = LoopOrder(
            grid,
            unroll,
            self._batch,
            operator.state_bytes,
            (source.element_bytes or 4) * (not source.is_cached),
            numbered,
            source.head,
            evenly=bool(self._batch and operator.index_dtype),
        )
        self._prefetching = Prefetching(grid, self.order, source)
        copies = self.order.copies
        sizes = [self.order.factor] * (copies > 1) + [index(trips(held))] * bool(held)
        self._running = None
        """The accumulators, unless `partial` can serve."""
        if tiling.width > 1 or copies > 1:
            in_memory = tiling.lone and trips(held) > _MOST_IN_REGISTERS
            selects = len(operator.fields) > 1 and not operator.compute_bound
            self._running = Variable(
                operator.type(tiling.width),
                (),
                partial.named("running"),
                tuple(sizes),
                volatile=in_memory and selects and grid.target.family is Family.INTEL_CPU,
            )

    @property
    def summary(self) -> str:
        tiling, slots, order = self._grid.tiling, self._grid.slots, self.order
        if not all(axis.size for axis in tiling.axes):
            return "the input is empty, so each partial is the identity"
        each = order.loads * (1 if slots.components else tiling.width)
        text = "each thread " + (f"folds up to {each} elements" if each > 1 else "takes an element")
        outputs = slots.count * trips(slots.turns)
        text += f" for each of {outputs} outputs" if outputs > 1 else ""
        text += f", {tiling.width} to a load" if tiling.width > 1 else ""
        if order.streams:
            return f"{text}, from {order.streams} streams"
        if order.copies > 1:
            return f"{text}, in {order.copies} accumulators"
        return text + (f", {order.unroll} loads a step" if order.unroll > 1 else "")

    def write(self, fixed: Mapping[Axis, Index], *, keep_vectors: bool) -> Value:
        """Gives the current slot's result: a vector accumulator, or else the partial."""
        code, grid, order, partial = self._code, self._grid, self.order, self._partial
        started = order.has_tail or self._running is None
        if started:
            self._start_partials()
        if self._running is not None:
            self._start_accumulators(self._running)
        if all(axis.size for axis in grid.tiling.axes):
            with code.scope(needed=bool(partial.label)):
                traverse(code, grid, order, fixed, self)
        first, held = self._accumulator(index(0)), grid.slots.held
        if order.copies > 1:
            hint = unrolled(grid, order.copies * trips(held), hot=True)
            with (
                code.count("u", order.factor, hint, 1) as u,
                nest(code, grid, held, hot=True),
            ):
                partial.absorb(code, first, self._accumulator(u))
        if keep_vectors:
            return first
        if self._running is not None:
            self._gather_partials(first, started)
        return partial.current

    def visit(self, visit: Visit) -> None:
        ascending = self.order.ascending and visit.width == self._grid.tiling.width
        self._step(self._state(visit.width, visit.copy), visit, ascending)

    def together(self, width: int, each: Callable[[Callable[[Visit], None]], None]) -> None:
        code, operator, state = self._code, self._operator, self._state(width, index(0))
        if not self._batch:
            batch = code.variable("batch", operator.identity(width))
            each(lambda visit: self._step(batch, visit, ascending=True))
            self._partial.absorb(code, state, batch)
            return
        batch = Variable(operator.batch_type(width), (), "batch", (self.order.factor,))

        def gather(visit: Visit) -> None:
            code.assign(batch[visit.copy], operator.batched(self._read(visit)))

        code.write(Declare(batch))
        each(gather)
        # The elements of a vector that straddles the edge come in turn, to one partial.
        first = self.order.has_one_step and width == self._grid.tiling.width
        code.assign(state, operator.of_batch(batch) if first else operator.step_batch(state, batch))

    def _read(self, visit: Visit) -> Element:
        self._prefetching.write(self._code, visit)
        return self._source.read(self._code, visit)

    def _step(self, state: Value, visit: Visit, ascending: bool) -> None:
        element = self._read(visit)
        if not self._source.element_bytes:
            self._partial.absorb(self._code, state, element.value)
        else:
            self._code.assign(
                state, self._operator.take(state, replace(element, ascending=ascending))
            )

    def _state(self, width: int, copy: Index) -> Value:
        """The elements of a vector that straddles the edge go straight to the partial."""
        return (
            self._accumulator(copy) if width == self._grid.tiling.width else self._partial.current
        )

    def _accumulator(self, copy: Index) -> Value:
        if self._running is None:
            return self._partial.current
        running, held = (
            self._running[copy] if self.order.copies > 1 else self._running,
            self._grid.slots.held,
        )
        return running[flat_index(held)] if held else running

    def _start_partials(self) -> None:
        code, variable, identity = self._code, self._partial.variable, self._operator.identity(1)
        code.write(Declare(variable, None if variable.sizes else identity))
        if variable.sizes:
            with self._partial.each(code) as state:
                code.assign(state, identity)

    def _start_accumulators(self, running: Variable) -> None:
        code, identity = self._code, self._operator.identity(running.width)
        copies = self.order.unrolled * (self.order.copies > 1)
        if running.volatile:
            code.write(Comment("Volatile, or this driver updates them by slow masked stores."))
        code.write(Declare(running, None if running.sizes else identity))
        if running.sizes:
            with nest(code, self._grid, [*copies, *self._grid.slots.held], hot=True):
                code.assign(self._accumulator(counter(copies[0]) if copies else index(0)), identity)

    def _gather_partials(self, state: Value, started: bool) -> None:
        code, slots, partial = self._code, self._grid.slots, self._partial
        if slots.components:
            c = counter(slots.components[0])
            state = self._operator.mapped(state, lambda m: component(m, c))
        elif state.width > 1:
            state = self._operator.fold(state, partial.named("fold"))
        if not started:
            code.write(Declare(partial.variable, None if slots.scalars else state))
        with nest(code, self._grid, slots.scalars):
            if started:
                partial.absorb(code, partial.current, state)
            elif slots.scalars:
                code.assign(partial.current, state)
