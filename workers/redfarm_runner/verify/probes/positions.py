"""Where a probe plants its elements."""

from collections.abc import Callable, Sequence
from math import gcd

import numpy as np

from redfarm_proto.arrays import Array

Columns = Callable[[Array, Array], Array]
"""For column vectors of rows and turns, the distinct columns to plant; the result may broadcast."""


class Positions:
    def __init__(self, length: int, edges: Sequence[int]) -> None:
        self._length = length
        self.edges = np.array(list(dict.fromkeys([length - 1, 0, *edges])))
        # Steps of the golden ratio spread evenly; coprime, they visit every column and lane.
        self._stride = min(int(length * 0.618), 1 << 27) | 1
        while gcd(self._stride, length) != 1 or _keeps_neighbours_close(self._stride, length):
            self._stride += 2

    def first(self) -> Columns:
        return lambda rows, turns: np.array([[0]])

    def last(self) -> Columns:
        return lambda rows, turns: np.array([[self._length - 1]])

    def on_edges(self, start: int = 0, ends: int = 0) -> Columns:
        """An edge in each row, and in each turn the next.

        In the first `ends` turns, all rows have the last column, and then the first.
        """
        edges = self.edges
        return lambda rows, turns: edges[(turns + (rows + start) * (turns >= ends)) % edges.size]

    def scattered(self, width: int, count: int) -> Columns:
        """In `count` turns no row repeats a column before it has had them all.

        If they are too few for that, each row goes on where the one before it stops.
        """
        length = self._length
        row_step = width * count if width * count < length else width

        def columns(rows: Array, turns: Array) -> Array:
            numbers = (rows * row_step + turns * width + np.arange(width)) % length
            scattered: Array = numbers * self._stride % length
            return scattered

        return columns

    def twins(self, count: int) -> Columns:
        """Two columns a row, a power of two apart, so that they meet at each stage in turn."""
        start, distances = self.scattered(1, count), (self._length - 1).bit_length()

        def columns(rows: Array, turns: Array) -> Array:
            first = start(rows, turns)
            return np.hstack([first, (first + (1 << (rows + turns) % distances)) % self._length])

        return columns


def _keeps_neighbours_close(stride: int, length: int) -> bool:
    """Two in one window would hide that one is read in the other's place."""
    apart = pow(stride, -1, length)
    return min(apart, length - apart) < length // 16
