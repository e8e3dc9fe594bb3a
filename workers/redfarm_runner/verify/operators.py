"""The reference for each kind whose result does not depend on the order of folding."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from redfarm_model.dtypes import DType
from redfarm_proto.arrays import Array, numpy_dtype
from redfarm_runner.convert import convert
from redfarm_runner.verify.answers import Answer, Exact


class Operator(Protocol):
    def fold(self, rows: int, blocks: Iterable[Array]) -> Answer:
        """Folds each row of the 2-D blocks, which stand side by side. There may be none."""


@dataclass(frozen=True)
class IntegerFold:
    """Folds the bits of `dtype` as values of `reading`, which has the same width."""

    ufunc: np.ufunc
    identity: int
    dtype: DType
    reading: DType

    def fold(self, rows: int, blocks: Iterable[Array]) -> Exact:
        reading = numpy_dtype(self.reading)
        result = np.full(rows, self.identity, reading)
        for block in blocks:
            folded = self.ufunc.reduce(block.view(reading), axis=1, dtype=reading)
            self.ufunc(result, folded, out=result)
        return Exact(result.view(numpy_dtype(self.dtype)))


@dataclass(frozen=True)
class FloatExtreme:
    dtype: DType
    largest: bool
    ignores_nan: bool

    def fold(self, rows: int, blocks: Iterable[Array]) -> Exact:
        loser = -np.inf if self.largest else np.inf
        best = np.full(rows, np.nan if self.ignores_nan else loser, numpy_dtype(self.dtype.widened))
        for block in blocks:
            candidate = self._best(convert(block, self.dtype.widened), loser)
            best = self._best(np.array([best, candidate]).T, loser)
        return Exact(convert(best, self.dtype))

    def _best(self, block: Array, loser: float) -> Array:
        pick = np.maximum if self.largest else np.minimum
        best: Array = pick.reduce(block, axis=1)
        # NumPy's fmax mishandles a signalling NaN, and none of its forms orders the zeros.
        if self.ignores_nan and np.isnan(best).any():
            is_nan = np.isnan(block)
            best = pick.reduce(np.where(is_nan, loser, block), axis=1)
            best[is_nan.all(axis=1)] = np.nan
        if (is_zero := best == 0).any():
            winning_zero = ((block == 0) & (np.signbit(block) != self.largest)).any(axis=1)
            best[is_zero] = np.where(winning_zero == self.largest, 0.0, -0.0)[is_zero]
        return best
