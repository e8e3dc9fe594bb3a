"""Stage 4: work-groups leave their partials in global memory, and a second launch folds them.

The partials are a tensor of states, one array for each field, and folding them is one more
reduction through the same stages. Its order is fixed, so no float atomics are needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from redfarm_compiler.frame import Frame
from redfarm_compiler.memory import Address, parameter, row_major, store
from redfarm_compiler.operators.base import Element, Operator
from redfarm_compiler.text import Lines
from redfarm_compiler.tiling import Tiling
from redfarm_compiler.values import Values
from redfarm_model.program import Buffer, Role
from redfarm_model.view import ViewDim, merge_runs, resolve_view


def leftover_view(dims: Sequence[ViewDim], tiling: Tiling) -> tuple[ViewDim, ...] | None:
    """The partials as the second launch sees them, or None if the first leaves nothing to fold."""
    sizes: list[tuple[int, bool]] = []
    for dim, axis in zip(dims, tiling.axes, strict=True):
        sizes += [(axis.parts, True)] if dim.reduced else [(p.size, p.reduced) for p in dim.pieces]
    shape = [size for size, _ in sizes]
    axes = [at for at, (size, reduced) in enumerate(sizes) if reduced and size > 1]
    if not axes:
        return None
    return resolve_view(shape, axes, [run.size for run in merge_runs(shape, axes)])


@dataclass(frozen=True)
class Partials:
    """The first launch's sink, or with `written` false the second one's source."""

    operator: Operator
    written: bool
    every_thread = False
    element_dtype = None
    element_bytes = 4

    @property
    def parameters(self) -> dict[str, str]:
        return {b.name: parameter(b.name, b.dtype, written=self.written) for b in self.buffers(())}

    def buffers(self, dims: Sequence[ViewDim]) -> list[Buffer]:
        fields, count = self.operator.fields, prod(dim.size for dim in dims)
        names = ["partials"] if len(fields) == 1 else [f"partial_{f.name}s" for f in fields]
        return [
            Buffer(name, Role.SCRATCH, field.dtype.widened, count)
            for name, field in zip(names, fields, strict=True)
        ]

    def comment(self, frame: Frame) -> str:
        return "Device: leave the partials to the second launch."

    def write(self, frame: Frame, values: Values, state: str) -> Lines:
        axes = frame.tiling.axes
        indices = [frame.group_along(a) if a.reduced else f"i{a.number}" for a in axes]
        strides = row_major([axis.parts if axis.reduced else axis.size for axis in axes])
        address = Address.of(frame, indices, strides, "OUT_STRIDE")
        return [
            store(values, name, address, self.operator.member(state, field))
            for name, field in zip(self.parameters, self.operator.fields, strict=True)
        ]

    def read(self, frame: Frame, values: Values, indices: Sequence[str]) -> Element:
        strides = row_major([axis.size for axis in frame.tiling.axes])
        offset = Address.of(frame, indices, strides, "STRIDE").offset
        return Element(
            self.operator.make(values, [f"{name}[{offset}]" for name in self.parameters])
        )
