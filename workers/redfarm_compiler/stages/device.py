"""Stage 4: work-groups leave their partials in global memory, and a second launch folds them.

The partials are a tensor of states, one array for each field, and folding them is one more
reduction through the same stages. Its order is fixed, so no float atomics are needed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from redfarm_compiler.addressing import row_major
from redfarm_compiler.grid import Grid
from redfarm_compiler.memory import Strip, buffer
from redfarm_compiler.operators.base import Element, Operator
from redfarm_compiler.tiling import Axis, Tiling
from redfarm_compiler.traversal import Visit
from redfarm_compiler.tree.building import cast
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import Index
from redfarm_compiler.tree.values import Value, Variable
from redfarm_model.formulas import Extent, evaluate, formula_of, highest, product
from redfarm_model.program import Buffer, Role
from redfarm_model.view import ViewDim, merge_runs, resolve_view


def leftover_view(dims: Sequence[ViewDim], tiling: Tiling) -> tuple[ViewDim, ...] | None:
    """The partials as the second launch sees them, or None if the first leaves nothing to fold."""
    sizes: list[tuple[Extent, bool]] = []
    for dim, axis in zip(dims, tiling.axes, strict=True):
        sizes += (
            [(axis.parts, True)] if dim.reduced else [(p.extent, p.reduced) for p in dim.pieces]
        )
    shape = [size for size, _ in sizes]
    axes = [at for at, (size, reduced) in enumerate(sizes) if reduced and highest(size) > 1]
    if not axes:
        return None
    return resolve_view(shape, axes, [run.size for run in merge_runs(shape, axes)])


@dataclass(frozen=True)
class Partials:
    """The first launch's sink, or with `written` false the second one's source."""

    operator: Operator
    dims: Sequence[ViewDim]
    """As the second launch sees them."""
    written: bool
    label: str = ""
    """Tells its buffers from those of other passes."""
    every_thread = is_cached = False
    element_bytes, head = 0, None

    @property
    def parameters(self) -> list[Variable]:
        return [buffer(each.name, each.dtype, written=self.written) for each in self.buffers]

    @property
    def buffers(self) -> list[Buffer]:
        fields, count = self.operator.fields, product(dim.extent for dim in self.dims)
        names = ["partials"] if len(fields) == 1 else [f"partial_{f.name}s" for f in fields]
        return [
            Buffer(
                name + f"_{self.label}" * bool(self.label),
                Role.SCRATCH,
                field.dtype.widened,
                evaluate(count),
                formula=formula_of(count),
            )
            for name, field in zip(names, fields, strict=True)
        ]

    def comment(self, grid: Grid) -> str:
        return "Device: leave the partials to the second launch."

    def write(self, code: Code, grid: Grid, indices: Sequence[Index], state: Value | None) -> None:
        assert state is not None
        strides = row_major([a.parts if a.reduced else a.extent for a in grid.tiling.axes])
        strip = Strip.at(indices, strides, "OUT_STRIDE", state.width, grid.tiling.along)
        for array, member in zip(self.parameters, self.operator.members(state), strict=True):
            strip.write(code, array, member)

    def start_turn(self, code: Code, fixed: Mapping[Axis, Index]) -> None:
        """They are read where they lie."""

    def read(self, code: Code, visit: Visit) -> Element:
        strides = row_major([dim.extent for dim in self.dims])
        strip = Strip.at(visit.indices, strides, "STRIDE", visit.width, visit.along)
        pairs = zip(self.parameters, self.operator.fields, strict=True)
        assert visit.mask is None, "partials' vectors run along a kept axis"
        return Element(self.operator.make(*(cast(strip.read(code, a), f.dtype) for a, f in pairs)))

    def prefetch(self, code: Code, visit: Visit, distance: Index) -> None:
        """They are few, and in a cache already."""
