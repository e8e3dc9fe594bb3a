"""Stage 1: each thread folds its own elements, with wide loads, `unroll` of them at a time."""

from redfarm_compiler.ends import Source
from redfarm_compiler.frame import Frame
from redfarm_compiler.slots import flat_index, trips
from redfarm_compiler.stages.course import Course
from redfarm_compiler.stages.sweep import Sweep
from redfarm_compiler.text import Lines, linear, statement


class ThreadStage:
    def __init__(self, frame: Frame, source: Source, unroll: int) -> None:
        self._frame, self._source = frame, source
        self.course = Course(frame, source, unroll)
        self._has_accumulators = frame.tiling.width > 1 or self.course.copies > 1

    @property
    def summary(self) -> str:
        tiling, slots, course = self._frame.tiling, self._frame.slots, self.course
        if not all(axis.size for axis in tiling.axes):
            return "the input is empty, so each partial is the identity"
        each = course.loads * (1 if slots.components else tiling.width)
        text = "each thread " + (f"folds up to {each} elements" if each > 1 else "takes an element")
        outputs = slots.count * trips(slots.turns)
        text += f" for each of {outputs} outputs" if outputs > 1 else ""
        text += f", {tiling.width} to a load" if tiling.width > 1 else ""
        if course.streams:
            return f"{text}, from {course.unroll} streams"
        if course.copies > 1:
            return f"{text}, in {course.copies} accumulators"
        return text + (f", {course.unroll} loads a step" if course.unroll > 1 else "")

    def lines(self, keep_vectors: bool) -> Lines:
        """Leaves its results in `partial`, or with `keep_vectors` in `accumulator("0")`."""
        frame, operator, copies = self._frame, self._frame.operator, self.course.copies
        lines = [f"// Thread: {self.summary}."]
        started = self.course.has_tail or not self._has_accumulators
        if started:
            lines += self._start_partials()
        if self._has_accumulators:
            lines += self._start_accumulators()
        if all(axis.size for axis in frame.tiling.axes):
            lines += Sweep(frame, self._source, self.course, self.accumulator).lines()
        if copies > 1:
            merge = operator.absorb(frame.vector, self.accumulator("0"), self.accumulator("u"))
            header = f"for ({frame.index} u = 1; u < UNROLL; u++)"
            merging = statement(header, frame.loops(frame.slots.held, [merge], hot=True))
            lines += frame.unrolled(merging, copies * trips(frame.slots.held), hot=True)
        if self._has_accumulators and not keep_vectors:
            lines += self._gather_partials(started)
        return lines

    def accumulator(self, copy: str) -> str:
        frame = self._frame
        if not self._has_accumulators:
            return frame.partial
        slot = f"[{linear(flat_index(frame.slots.held))}]" if frame.slots.held else ""
        return f"running{f'[{copy}]' if self.course.copies > 1 else ''}{slot}"

    def _start_partials(self) -> Lines:
        frame = self._frame
        identity = frame.operator.identity(frame.scalar)
        if frame.slots.count == 1:
            return [f"{frame.partials} = {identity};"]
        return [f"{frame.partials};", *frame.each_partial([f"partial[slot] = {identity};"])]

    def _start_accumulators(self) -> Lines:
        frame, held = self._frame, self._frame.slots.held
        kind, identity = frame.operator.type(frame.vector), frame.operator.identity(frame.vector)
        copies = self.course.unrolled if self.course.copies > 1 else ()
        sizes = "".join(f"[{loop.bound}]" for loop in copies)
        sizes += f"[{trips(held)}]" if held else ""
        if not sizes:
            return [f"{kind} running = {identity};"]
        start = [f"{self.accumulator('u')} = {identity};"]
        return [f"{kind} running{sizes};", *frame.loops([*copies, *held], start, hot=True)]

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
