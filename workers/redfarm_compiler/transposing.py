"""Turns a few short rows into vectors that each hold one element of every row, and back.

A CPU's thread that gathers would otherwise load each component by itself. This way it loads runs
of elements into a block of vectors, and riffles the block until it is transposed.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod

from redfarm_compiler.grid import Grid, size_of
from redfarm_compiler.memory import Strip, offset_of, prefetch
from redfarm_compiler.riffling import riffle, unriffle
from redfarm_compiler.tiling import Axis, Tiling, ceil_div
from redfarm_compiler.tree.building import components, joined
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import Index, index, least, linear, named
from redfarm_compiler.tree.statements import Declare
from redfarm_compiler.tree.values import Space, Type, Value, Variable
from redfarm_model.formulas import Extent

_RUN_BYTES = 16
"""A CPU's shuffles are cheap within so much of a register."""
_FETCHED_BYTES = 1024


@dataclass(frozen=True)
class Transposed:
    """One turn's part of a tensor, in an array with a vector for each place in a row."""

    buffer: Variable
    strides: Sequence[Extent]
    prefix: str
    """Of the names of its strides."""
    tiling: Tiling

    @property
    def is_input(self) -> bool:
        return self.buffer.space is Space.GLOBAL_CONSTANT

    @property
    def is_possible(self) -> bool:
        """A row must be contiguous, and one that is shorter than a run must adjoin the next."""
        apart, *inner = self.strides[self.tiling.along :]
        dense = [prod(a.size for a in self._inner[at + 1 :]) for at in range(len(inner))]
        return inner == dense and (apart == self._length if self._is_flat else apart != 0)

    @property
    def array(self) -> Variable:
        count = named("PLACES", prod(axis.size for axis in self.tiling.within_rows))
        kind = Type(self.buffer.dtype, self.tiling.width)
        return Variable(kind, (), f"columns_{self.buffer.name}", (count,))

    def at(self, indices: Sequence[Index]) -> Value:
        return self.array[self._place([indices[axis.number] for axis in self.tiling.within_rows])]

    def fetch_ahead(self, code: Code, indices: Sequence[Index]) -> None:
        """Each visit asks for one vector's worth of a later turn's rows."""
        along, width = self.tiling.along, self.tiling.width
        rows = [*indices[: along + 1], *[index(0)] * len(self._inner)]
        inner = linear(zip(indices[along + 1 :], self.strides[along + 1 :], strict=True))
        distance = max(width * self._length, _FETCHED_BYTES // self.buffer.dtype.itemsize)
        ahead = offset_of(rows, self.strides, self.prefix).plus(inner.times(width))
        prefetch(code, self.buffer, ahead.plus(named("AHEAD", distance)))

    def load(self, code: Code, grid: Grid, fixed: Mapping[Axis, Index]) -> None:
        code.paragraph(f"Transpose: {self.tiling.width} rows of {self.buffer.name}, to columns.")
        with self._each_block(code, grid, fixed) as (block, first, place):
            with code.count("k", self._vectors, True) as k:
                runs = [strip.read(code, self.buffer) for strip in self._strips(first, k)]
                code.assign(block[k], joined(runs))
            riffle(code, block, self._run)
            with code.count("k", self._vectors, True) as k:
                code.assign(self.array[place.plus(k)], block[k])

    def store(self, code: Code, grid: Grid, fixed: Mapping[Axis, Index]) -> None:
        code.paragraph(f"Transpose: back, to rows of {self.buffer.name}.")
        with self._each_block(code, grid, fixed) as (block, first, place):
            with code.count("k", self._vectors, True) as k:
                code.assign(block[k], self.array[place.plus(k)])
            (unriffle if self._is_flat else riffle)(code, block, self._run)
            with code.count("k", self._vectors, True) as k:
                for number, strip in enumerate(self._strips(first, k)):
                    own = range(number * self._run, (number + 1) * self._run)
                    run = block[k] if len(own) == block.width else components(block[k], own)
                    strip.write(code, self.buffer, run)

    @property
    def _inner(self) -> tuple[Axis, ...]:
        return self.tiling.axes[self.tiling.along + 1 :]

    @property
    def _length(self) -> int:
        """Of a row's contiguous part."""
        return prod(axis.size for axis in self._inner)

    @property
    def _run(self) -> int:
        """The elements in one load."""
        return min(_RUN_BYTES // self.buffer.dtype.itemsize, self.tiling.width)

    @property
    def _is_flat(self) -> bool:
        """Whether a load takes several rows."""
        return self._length < self._run

    @property
    def _vectors(self) -> int:
        """In a block."""
        return min(self._length, self._run)

    def _place(self, indices: Sequence[Index]) -> Index:
        sizes = [axis.size for axis in self.tiling.within_rows]
        return linear((at, prod(sizes[n + 1 :])) for n, at in enumerate(indices))

    @contextmanager
    def _each_block(
        self, code: Code, grid: Grid, fixed: Mapping[Axis, Index]
    ) -> Iterator[tuple[Variable, Index, Index]]:
        """Gives its array, and where it starts in the buffer and in the turn's array."""
        tiling, count = self.tiling, self._vectors
        indices = {**fixed, (rows := tiling.axes[tiling.along]): grid.kept_index(rows, ())}
        outer, start = tiling.within_rows[: -len(self._inner)], index(0)
        with ExitStack() as opened:
            opened.enter_context(code.scope())
            opened.enter_context(code.when(*(at.below(size_of(a)) for a, at in fixed.items())))
            for axis in outer:
                indices[axis] = opened.enter_context(code.count(f"i{axis.number}", size_of(axis)))
            if self._length > count:  # The last block overlaps the one before it.
                number = opened.enter_context(code.count("b", ceil_div(self._length, count)))
                start = code.let("start", least(number.times(count), index(self._length - count)))
            row = [indices.get(axis, index(0)) for axis in tiling.axes]
            first = code.let("first", offset_of(row, self.strides, self.prefix).plus(start))
            block = Variable(self.array.type, (), "block", (index(count),))
            code.write(Declare(block))
            yield block, first, self._place([indices[axis] for axis in outer]).plus(start)

    def _strips(self, first: Index, k: Index) -> list[Strip]:
        """The runs that lie side by side in vector `k` of a block."""
        along = self.tiling.along
        stride = named(f"{self.prefix}{along}", self.strides[along])
        own = first.plus(k.times(self._run if self._is_flat else stride))
        rows = range(0, self.tiling.width, self._run)
        return [Strip(own.plus(index(row).times(stride)), self._run) for row in rows]
