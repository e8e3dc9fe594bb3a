"""The two ends of a launch: what it folds, and where its results go."""

from collections.abc import Sequence
from typing import Protocol

from redfarm_compiler.frame import Frame
from redfarm_compiler.operators.base import Element
from redfarm_compiler.text import Lines
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType


class End(Protocol):
    @property
    def parameters(self) -> dict[str, str]:
        """The declarations of the buffers that it takes, by name."""


class Source(End, Protocol):
    @property
    def element_dtype(self) -> DType | None:
        """None if it holds states, not elements."""

    @property
    def element_bytes(self) -> int: ...

    def read(self, frame: Frame, values: Values, indices: Sequence[str]) -> Element:
        """The elements, or the state, that start at `indices`: one for each axis."""


class Sink(End, Protocol):
    @property
    def every_thread(self) -> bool:
        """Whether each thread stores, at its own reduced index, rather than one replica."""

    def comment(self, frame: Frame) -> str: ...

    def write(self, frame: Frame, values: Values, state: str) -> Lines:
        """Stores the results that start at the kept indices `i0`, `i1` and so on."""
