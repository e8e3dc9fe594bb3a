"""What a policy works from, and a layout while it is being chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from redfarm_compiler.operators.base import Operator
from redfarm_compiler.tiling import ceil_div
from redfarm_model.layout import Layout, layout_from_fields
from redfarm_model.target import Target
from redfarm_model.view import ViewDim


@dataclass(frozen=True)
class Work:
    dims: Sequence[ViewDim]
    element_bytes: int
    operator: Operator
    widest: int
    """The most elements that one load may take."""
    target: Target

    @property
    def state_bytes(self) -> int:
        return self.operator.state_bytes

    @property
    def sizes(self) -> list[int]:
        return [dim.size for dim in self.dims]

    @property
    def reduced(self) -> list[int]:
        return [at for at, dim in enumerate(self.dims) if dim.reduced and dim.size > 1]

    @property
    def kept(self) -> list[int]:
        return [at for at, dim in enumerate(self.dims) if not dim.reduced and dim.size > 1]

    @property
    def reduced_count(self) -> int:
        return prod(self.sizes[at] for at in self.reduced)


class Draft:
    def __init__(self, work: Work, subgroup_size: int = 1) -> None:
        self.work, self.subgroup_size, self.unroll = work, subgroup_size, 1
        rank = len(work.dims)
        self.subgroups, self.batches = [1] * rank, [1] * rank
        self.threads, self.elements = [1] * rank, [1] * rank

    def tile(self, at: int) -> int:
        return self.subgroups[at] * self.batches[at] * self.threads[at] * self.elements[at]

    def tiles(self, at: int) -> int:
        return ceil_div(self.work.sizes[at], self.tile(at))

    @property
    def layout(self) -> Layout:
        return layout_from_fields(
            {
                "subgroup_tile": self.subgroups,
                "batch_tile": self.batches,
                "thread_tile": self.threads,
                "element_tile": self.elements,
            }
        )
