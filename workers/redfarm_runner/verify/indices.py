"""The reference for argmin and argmax."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from redfarm_model.dtypes import DType
from redfarm_model.reduction import Reduction, Ties
from redfarm_proto.arrays import Array
from redfarm_runner.convert import convert
from redfarm_runner.verify.answers import Answer, Between, Bounded, Exact, Expected, at_row
from redfarm_runner.verify.spans import Span, Values, converted_span, span_of
from redfarm_runner.verify.terms import Terms

Lookup = Callable[[Array], Values]
"""The element of each row of the band at the given column."""


class BestIndex:
    def __init__(self, reduction: Reduction, largest: bool) -> None:
        self._reduction, self._dtype = reduction, reduction.acc_dtype.widened
        self.largest, self.first = largest, reduction.ties is Ties.FIRST

    def fold(self, blocks: Iterable[Terms], lookup: Lookup | None) -> Expected:
        """`lookup` is for elements that are intervals, and None for exact ones."""
        reduction = self._reduction
        assert reduction.value_dtype
        value, index = self._best(blocks)
        if lookup is None:
            winner = Exact(convert(value, reduction.value_dtype))
            return Expected(Exact(convert(index, reduction.out_dtype)), lambda _: {"value": winner})
        contenders = _Contenders(self, value, index, reduction.reduced_count, lookup, self._dtype)
        value_dtype = reduction.value_dtype
        return Expected(contenders, lambda got: {"value": contenders.values(got, value_dtype)})

    def beats(self, value: Array, index: Array, other: Array, other_index: Array) -> Array:
        """Or is that very element."""
        nan, other_nan = value != value, other != other
        ahead = (value > other if self.largest else value < other) | nan & ~other_nan
        preferred = index <= other_index if self.first else index >= other_index
        wins: Array = ahead | ((value == other) | nan) & preferred
        return wins

    def _best(self, blocks: Iterable[Terms]) -> tuple[Array, Array]:
        """The winner, if every interval took its worst value."""
        best: tuple[Array, Array] | None = None
        for block in blocks:
            span = block.values
            worst = (span.low if self.largest else span.high) if isinstance(span, Span) else span
            values = convert(worst, self._dtype)
            at = self._position(values)
            value, columns = values[np.arange(len(values)), at], block.columns
            if isinstance(columns, range):
                index = at + columns.start
            else:
                index = np.broadcast_to(columns, values.shape)[np.arange(len(values)), at]
            if best:
                wins = self.beats(value, index, *best)
                value, index = np.where(wins, value, best[0]), np.where(wins, index, best[1])
            best = value, index
        assert best
        return best

    def _position(self, values: Array) -> Array:
        """NumPy takes the first NaN, or else the first of the best."""
        values = values if self.first else values[:, ::-1]
        at: Array = values.argmax(axis=1) if self.largest else values.argmin(axis=1)
        return at if self.first else values.shape[1] - 1 - at


@dataclass(frozen=True)
class _Contenders:
    """An index is right if its element, at its best, beats all the others at their worst."""

    operator: BestIndex
    floor: Array
    index: Array
    count: int
    lookup: Lookup
    dtype: DType

    def accepts(self, got: Array) -> Array:
        index = got.reshape(-1).astype(np.int64)
        span = self._elements(index)
        best = span.high if self.operator.largest else span.low
        if self.dtype.is_float:
            best = np.where(span.nan, np.nan, best)
        wins = self.operator.beats(best, index, self.floor, self.index)
        right: Array = wins & (index >= 0) & (index < self.count)
        return right.reshape(got.shape)

    def describe(self, row: int) -> str:
        return f"{at_row(self.index, row)}, or the index of an element within rounding of that one"

    def values(self, got: Array, dtype: DType) -> Answer:
        span = self._elements(got.reshape(-1).astype(np.int64))
        if self.dtype.is_float:
            return Bounded.between(span.low, span.high, span.nan).converted(dtype)
        return Between(span).converted(dtype)

    def _elements(self, index: Array) -> Span:
        return converted_span(span_of(self.lookup(index.clip(0, self.count - 1))), self.dtype)
