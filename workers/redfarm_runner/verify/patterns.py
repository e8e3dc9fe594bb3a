"""The two shapes that a probe takes: every element drawn, or a few planted in a constant."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from redfarm_proto.arrays import Array, dtype_of
from redfarm_runner.convert import bits_of, convert
from redfarm_runner.verify.matrix import BLOCK_ELEMENTS, Block, Matrix
from redfarm_runner.verify.positions import Columns


@dataclass(frozen=True)
class Dense:
    name: str
    draw: Callable[[Block], Array]
    """A block's values, row by row. Blocks come in order."""
    acc: Array
    """The values of `acc`, repeated over the outputs."""
    exact: bool = False
    """Whether every partial sum is exact."""


@dataclass(frozen=True)
class Planted:
    """Far cheaper than a dense probe: only the planted elements are written and folded.

    Folding the background many times must give the same as folding it once.
    """

    name: str
    background: Array
    value: Array
    """Each is one element of the input's type."""
    columns: Columns
    acc: Array
    exact: bool = False


Probe = Dense | Planted


class Canvas:
    """The input array on which probes are drawn, one after another."""

    def __init__(self, matrix: Matrix, array: Array) -> None:
        self._matrix, self.array = matrix, array
        self._bits = bits_of(array.reshape(-1))
        self._planted: Planted | None = None

    def draw(self, probe: Probe) -> None:
        previous, self._planted = self._planted, None
        if isinstance(probe, Dense):
            for _, blocks in self._matrix.bands():
                for block in blocks:
                    values = convert(probe.draw(block), dtype_of(self.array.dtype))
                    self._matrix.write(self.array, block, values)
            return
        if previous and previous.background.tobytes() == probe.background.tobytes():
            self._plant(previous, previous.background)
        else:
            self._bits.fill(bits_of(probe.background)[0])
        self._plant(probe, probe.value)
        self._planted = probe

    def essentials(self, probe: Planted) -> Iterator[tuple[range, list[Array]]]:
        """For each band of rows, narrow blocks that fold to the same result as the whole rows."""
        for rows, width in self._bands(probe):
            blocks = [np.broadcast_to(probe.value, (len(rows), width))]
            if width < self._matrix.columns:
                blocks.append(np.broadcast_to(probe.background, (len(rows), 1)))
            yield rows, blocks

    def _bands(self, probe: Planted) -> Iterator[tuple[range, int]]:
        width = probe.columns(np.zeros((1, 1), np.int64)).shape[1]
        height = max(1, BLOCK_ELEMENTS // width)
        for start in range(0, self._matrix.rows, height):
            yield range(start, min(start + height, self._matrix.rows)), width

    def _plant(self, probe: Planted, value: Array) -> None:
        for band, _ in self._bands(probe):
            rows = np.arange(band.start, band.stop)[:, np.newaxis]
            self._bits[self._matrix.offsets(rows, probe.columns(rows))] = bits_of(value)[0]
