"""The order of a thread's loops, and how far the innermost is unrolled."""

from collections.abc import Callable, Sequence
from math import prod

from redfarm_compiler.grid import Grid
from redfarm_compiler.memory import LINE_BYTES, PAGE_BYTES
from redfarm_compiler.slots import Loop, element_loop, trips, unrolling
from redfarm_compiler.tiling import ceil_div
from redfarm_compiler.tree.index import Index, factor
from redfarm_model.target import Family

_SHORTEST_STREAM_BYTES = 16 << 10
_STREAMS = 4
"""A batch is longer than the number of streams that a core reads best."""

Head = Callable[[Sequence[Index]], Index]
"""From the indices of a row's first element, how many come before its first aligned vector."""


class LoopOrder:
    """From the outside in: positions along each reduced axis, held outputs, then elements.

    The main axis's loop is the innermost over positions, and takes `unroll` of them at a time.
    Those come first if each has an accumulator of its own (`copies`), and otherwise last.
    """

    def __init__(
        self,
        grid: Grid,
        wanted: int,
        batch: int,
        state_bytes: int,
        element_bytes: int,
        numbered: bool,
        head: Head | None,
        *,
        evenly: bool = False,
    ) -> None:
        """`batch` is the most positions that one step can take, or 0 for any number.

        With an `element_bytes` of 0, positions are never taken as streams.
        `numbered` asks for each visit's number, by which an array of the thread's can hold it.
        With a `head`, each row's vectors start there, and the elements before it come singly.
        `evenly` asks that the positions of a step lie equally far apart.
        """
        self._tiling, self._slots = tiling, slots = grid.tiling, grid.slots
        self.numbered, self.head = numbered, head
        on_gpu = grid.target.family is Family.GPU
        self.in_registers = numbered and on_gpu
        """An array stays in a GPU's registers only if the loops around it are unrolled whole."""
        unroll, self.copies = unrolling(tiling, slots, wanted, batch, state_bytes, on_gpu=on_gpu)
        self.unroll = unroll
        self.main = main = tiling.main
        self.outer = [axis for axis in tiling.reduced if axis is not main]
        self.elements = tuple(n for axis in tiling.reduced for n in element_loop(tiling, axis))
        self.unrolled = (
            (Loop("u", unroll, main, main.step, "UNROLL"),) if main and unroll > 1 else ()
        )
        self.factor = factor("UNROLL", unroll)
        self._element_bytes = element_bytes
        self._left_over = 0
        """The positions that shortened streams leave to be taken singly."""
        self.streams = 0
        """Set if the unrolled positions lie in so many far-apart streams, for the prefetcher."""
        if main and unroll > 1 and not on_gpu:
            # Held columns come between adjacent rows, and so make a stream of each anyway.
            most = _STREAMS * (2 if trips(slots.held) > 1 and slots.components else 1)
            streams = most if self.copies == 1 and unroll % most == 0 and not evenly else unroll
            length = main.usual.steps // streams * main.step * self.stride
            self.streams = streams * (length * element_bytes >= _SHORTEST_STREAM_BYTES)
        self.run = unroll // self.streams if self.streams else 1
        """The adjacent positions that a step takes from each stream."""
        self.has_tail = (tiling.ragged or head is not None) and not tiling.overlaps
        """Whether a vector can straddle the edge, so that its elements are visited one by one."""

    def inner_loops(self, *, unrolled: bool) -> tuple[Loop, ...]:
        loops, positions = (*self._slots.held, *self.elements), self.unrolled * unrolled
        return (*positions, *loops) if self.copies > 1 else (*loops, *positions)

    @property
    def stride(self) -> int:
        """Of the main axis."""
        assert self.main
        return prod(axis.usual.size for axis in self._tiling.axes[self.main.number + 1 :])

    def stream_length(self, share: int, step: int) -> int:
        """Whole steps. Streams that lie whole pages apart would all compete for one cache set."""
        length, each = share // step * step, self.stride * self._element_bytes
        crowded = self.streams > _STREAMS and length * each % (PAGE_BYTES // 4) == 0
        shorter = length - ceil_div(LINE_BYTES, step * each) * step
        helps = shorter * each % PAGE_BYTES and shorter >= length - length // 32
        if not (crowded and helps):
            return length
        self._left_over = (length - shorter) // step * self.unroll
        return shorter

    @property
    def ascending(self) -> bool:
        """Whether each accumulator meets its elements in row-major order."""
        moving = [axis for axis in self.outer if axis.stretches * axis.steps > 1]
        order = [axis.number for axis in (*moving, self.main) if axis]
        order += [loop.axis.number for loop in self.elements]
        return order == sorted(order)

    @property
    def has_one_step(self) -> bool:
        """Whether an output has just one step of `unroll` positions, and nothing before it."""
        main = self.main
        return bool(main and not self.head and self.loads == main.steps < 2 * self.unroll)

    @property
    def loads(self) -> int:
        """The most that a thread makes for one held output."""
        return trips(self.elements) * prod(a.stretches * a.steps for a in self._tiling.reduced)

    @property
    def depth(self) -> int:
        """The longest chain of steps that a thread's fold can have, once its loops are written."""
        tiling, main, chain = self._tiling, self.main, self.loads
        if main:
            whole = (main.steps - self._left_over) // self.unroll
            rest = self._left_over + self.unroll + bool(self.head and tiling.lone)
            chain = chain // main.steps * (whole + rest)
        if self.has_tail:
            last = tiling.axes[tiling.along]
            singly = self.loads // (last.stretches * last.steps) * tiling.width
            chain = max(chain, singly * (1 + bool(self.head)) if last.reduced else self.loads)
        return chain + self.unroll + tiling.width.bit_length()
