"""The two ends of a launch: what it folds, and where its results go."""

from collections.abc import Sequence
from typing import Protocol

from redfarm_compiler.frame import Frame
from redfarm_compiler.text import Lines
from redfarm_compiler.values import Values


class End(Protocol):
    @property
    def parameters(self) -> dict[str, str]:
        """The declarations of the buffers that it takes, by name."""


class Source(End, Protocol):
    def fold(self, frame: Frame, values: Values, state: str, indices: Sequence[str]) -> Lines:
        """Folds into `state` the elements that start at `indices`, one for each axis."""


class Sink(End, Protocol):
    @property
    def every_thread(self) -> bool:
        """Whether each thread stores, at its own reduced index, rather than one replica."""

    def comment(self, frame: Frame) -> str: ...

    def write(self, frame: Frame, values: Values, state: str) -> Lines:
        """Stores the results that start at the kept indices `i0`, `i1` and so on."""
