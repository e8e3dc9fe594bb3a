"""What the compiler returns: the source, how to launch it, and why it is as it is."""

from dataclasses import dataclass
from enum import StrEnum

from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.schedule import Rung, Schedule


class Role(StrEnum):
    INPUT = "input"
    ACC = "acc"
    OUTPUT = "output"
    SCRATCH = "scratch"


@dataclass(frozen=True)
class Buffer:
    """`count` elements of device memory, aligned to at least 128 bytes. `count` may be 0.

    An input or output holds the row-major elements of the tensor `tensor`, from `start` on.
    """

    name: str
    role: Role
    dtype: DType
    count: int
    tensor: str = ""
    start: int = 0


@dataclass(frozen=True)
class Launch:
    """One 1-D launch. An argument is a buffer's name, or a number to pass as a ulong."""

    kernel: str
    arguments: tuple[str | int, ...]
    global_size: int
    local_size: int


@dataclass(frozen=True)
class Stage:
    """One stage of the lowering, in words."""

    name: str
    summary: str


@dataclass(frozen=True)
class Plan:
    kind: Kind
    schedule: Schedule
    lanes: Rung | None
    """The lowest rung used, or None if no lanes exchange values."""
    clusters: tuple[tuple[int, int], ...]
    """Stage 2's (size, stride) pairs."""
    staged_shape: tuple[int, ...]
    """Stage 3's buffer in local memory, or () if there is no stage 3."""
    stages: tuple[Stage, ...]
    notes: tuple[str, ...]
    local_memory_bytes: int
    barriers: int
    fold_depth: int
    """The most combine steps between any one element and its output."""


@dataclass(frozen=True)
class Program:
    """Launches run in order on one queue. There are none if the output is empty."""

    source: str
    build_options: tuple[str, ...]
    buffers: tuple[Buffer, ...]
    launches: tuple[Launch, ...]
    plan: Plan
