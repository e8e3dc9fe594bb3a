"""The two ends of a launch: what it folds, and where its results go."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from redfarm_compiler.grid import Grid
from redfarm_compiler.operators.base import Element, Operator
from redfarm_compiler.tiling import Axis
from redfarm_compiler.traversal import Head, Visit
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import Index
from redfarm_compiler.tree.values import Value


class Source(Protocol):
    """What one pass folds."""

    @property
    def operator(self) -> Operator: ...

    @property
    def element_bytes(self) -> int:
        """0 if it holds states, not elements."""

    @property
    def is_cached(self) -> bool:
        """Whether a cache serves it, so that reading it as several streams gains nothing."""

    @property
    def head(self) -> Head | None:
        """Set if its rows are peeled."""

    def start_turn(self, code: Code, fixed: Mapping[Axis, Index]) -> None:
        """Readies what all passes over the turn's rows share."""

    def read(self, code: Code, visit: Visit) -> Element: ...

    def prefetch(self, code: Code, visit: Visit, distance: Index) -> None:
        """Asks for what lies so many elements further on."""


class Sink(Protocol):
    @property
    def every_thread(self) -> bool:
        """Whether each thread stores, at its own reduced index, rather than one replica."""

    def comment(self, grid: Grid) -> str: ...

    def write(self, code: Code, grid: Grid, indices: Sequence[Index], state: Value | None) -> None:
        """Stores the results that start at `indices`, which number parts along reduced axes."""
