"""The loops over the outputs that one thread works on.

Some are taken in turn, each through all the stages, which is what makes short rows fast. The
rest are held together, a slot each, so that one sweep of memory serves them all.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod

from redfarm_compiler.tiling import Axis, Tiling, ceil_div

# CPU runtimes keep every thread's private memory on one stack.
_HELD_BYTES_PER_THREAD = 64 << 10
_HELD_BYTES_PER_GROUP = 256 << 10
MOST_HELD_TURNS = 16
FEW_ROWS = 8
"""A CPU follows that many streams, so a column's state need not wait in memory."""
_MOST_BYTES_IN_REGISTERS = 512
_MOST_ACCUMULATORS = 8
_FEWEST_PEELED_STEPS = 4
"""With fewer, a row's head and tail cost as many loads as alignment saves."""
_MOST_COPIED_BYTES = 64
"""A GPU hides an addition's latency by other threads, so copies should not cost it those."""


@dataclass(frozen=True)
class Loop:
    """`variable` counts to `count`, and each step moves `step` elements along the axis."""

    variable: str
    count: int
    axis: Axis
    step: int
    bound: str = ""
    """A name for `count`."""


@dataclass(frozen=True)
class Slots:
    turns: tuple[Loop, ...]
    held: tuple[Loop, ...]
    """Over accumulators, which may be vectors."""
    components: tuple[Loop, ...]
    """Over a vector accumulator's components, where they are different outputs."""

    @property
    def scalars(self) -> tuple[Loop, ...]:
        return self.held + self.components

    @property
    def count(self) -> int:
        return trips(self.scalars)

    def vary(self, axis: Axis) -> bool:
        """Whether the slots differ in their index along this axis."""
        return any(loop.axis is axis for loop in self.scalars)


def trips(loops: Iterable[Loop]) -> int:
    return prod(loop.count for loop in loops)


def element_loop(tiling: Tiling, axis: Axis) -> tuple[Loop, ...]:
    width = tiling.width_along(axis)
    count = ceil_div(min(axis.elements, axis.size), width)
    return (Loop(f"e{axis.number}", count, axis, width),) if count > 1 else ()


def component_loop(tiling: Tiling) -> Loop:
    return Loop("c", tiling.width, tiling.axes[tiling.along], 1)


def arrange_slots(tiling: Tiling, accumulator_bytes: int, *, packs: bool, streams: bool) -> Slots:
    """`packs` says that several partials fit one shuffle, so that holding them saves shuffles.

    `streams` asks for held outputs that lie far apart, each a stream for the prefetcher. A thread
    owns its whole block of an axis that has no thread tile, so it may take that in any order.
    Without streams, as on a GPU, a thread with nothing to sweep has several loads in flight only
    if it holds several outputs.
    """
    swept = [a.number for a in tiling.reduced if a.size > a.subgroups * a.block]
    rows = prod(axis.size for axis in tiling.axes[: tiling.along] if axis.reduced)
    if tiling.lone and (rows <= FEW_ROWS or tiling.transposes):
        swept = [number for number in swept if number >= tiling.along % len(tiling.axes)]
    first_swept = min(swept, default=len(tiling.axes))
    turns: list[Loop] = []
    held: list[Loop] = []
    for axis in tiling.kept:
        repeats = min(axis.repeats, ceil_div(axis.size, axis.block))
        batch = Loop(f"b{axis.number}", repeats, axis, axis.block)
        elements = element_loop(tiling, axis)
        together = trips((*held, batch, *elements)) * tiling.width * accumulator_bytes
        in_flight = not (streams or swept) and together <= _MOST_BYTES_IN_REGISTERS
        holds = (packs or in_flight) and repeats <= MOST_HELD_TURNS
        in_turn = axis.number < first_swept and not holds
        if streams and in_turn and elements and axis.threads == 1 and axis is not tiling.vectored:
            batch, elements = replace(batch, step=1), (replace(elements[0], step=repeats),)
        if repeats > 1:
            (turns if in_turn else held).append(batch)
        held += elements
    budget = min(_HELD_BYTES_PER_THREAD, _HELD_BYTES_PER_GROUP // tiling.workgroup_size)
    while held and trips(tuple(held)) * tiling.width * accumulator_bytes > budget:
        turns.append(held.pop(0))
    across_outputs = tiling.width > 1 and tiling.vectored in tiling.kept
    return Slots(tuple(turns), tuple(held), (component_loop(tiling),) if across_outputs else ())


def can_peel(tiling: Tiling, slots: Slots) -> bool:
    """Whether a thread sweeps one long row at a time, and so can start at an aligned vector."""
    if tiling.width == 1 or not (last := tiling.axes[tiling.along]).reduced or tiling.covered(last):
        return False
    if last.steps < _FEWEST_PEELED_STEPS:
        return False
    return not slots.held and all(axis.elements == 1 for axis in tiling.reduced[:-1])


def shares_accumulator(width: int, state_bytes: int) -> bool:
    """For a CPU's lone thread: whether four such states would overflow AVX2's registers."""
    return width * state_bytes > 128


def unrolling(
    tiling: Tiling, slots: Slots, wanted: int, batch: int, state_bytes: int, *, on_gpu: bool
) -> tuple[int, int]:
    """The positions in a step of the main loop, and the accumulators for each held output.

    `batch` is the most elements that the operator takes in one step, or 0 if it takes them singly.
    """
    unroll = min(wanted, batch or wanted, tiling.main.steps) if tiling.main else 1
    held = trips(slots.held)
    crowded = held > 2 and held * unroll > _MOST_ACCUMULATORS
    crowded |= tiling.lone and shares_accumulator(tiling.width, state_bytes)
    crowded |= on_gpu and held * unroll * tiling.width * max(state_bytes, 4) > _MOST_COPIED_BYTES
    if not (batch or crowded):
        return unroll, unroll
    # Positions that share an accumulator must all be there, and a short last row lacks some.
    short = tiling.main and tiling.covered(tiling.main)
    return 1 if short else unroll, 1
