"""What a CPU's lone thread asks for ahead of its loads, while it folds."""

from dataclasses import dataclass, replace
from math import prod

from redfarm_compiler.ends import Source
from redfarm_compiler.grid import Grid
from redfarm_compiler.memory import LINE_BYTES, PAGE_BYTES
from redfarm_compiler.traversal import LoopOrder, Visit
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import named

_LONG_ROW_BYTES = 16 << 10


@dataclass(frozen=True)
class Prefetching:
    grid: Grid
    order: LoopOrder
    source: Source

    def write(self, code: Code, visit: Visit) -> None:
        if visit.width == 1 or visit.mask is not None or not (distance := self._distance()):
            return
        if self._reads_rows_abreast and visit.copy.known is None:
            # It asks in memory's order, which the processor's own prefetcher then follows too.
            *outer, row, column = visit.indices
            place = column.times(self.order.factor).plus(visit.copy.times(visit.width))
            visit = replace(visit, indices=(*outer, row.minus(visit.copy), place))
        self.source.prefetch(code, visit, named("AHEAD", distance))

    @property
    def _reads_rows_abreast(self) -> bool:
        """Whether a step takes a vector from each of several short, adjacent and whole rows."""
        order, axes = self.order, self.grid.tiling.axes
        if order.streams or order.copies > 1 or order.unroll == 1 or axes[-2:-1] != (order.main,):
            return False
        short = order.stride * self.source.element_bytes < PAGE_BYTES
        return short and not axes[-1].reduced and axes[-1].usual.tiles == 1

    def _distance(self) -> int:
        """In elements. It is 0 where the processor keeps up by itself."""
        tiling, order, source = self.grid.tiling, self.order, self.source
        if not (tiling.lone and order.main and source.element_bytes) or tiling.gathers:
            return 0
        # Only long arithmetic between loads leaves it behind, or parts of lines out of order.
        jumps = self._reads_rows_abreast and tiling.width * source.element_bytes < LINE_BYTES
        if source.is_cached or not (source.operator.fields[1:] or jumps):
            return 0
        page = PAGE_BYTES // source.element_bytes
        return self._along_rows(page) if order.main is tiling.vectored else self._across_rows(page)

    def _along_rows(self, page: int) -> int:
        tiling, order = self.grid.tiling, self.order
        outer = [axis for axis in order.outer if axis.steps > 1]
        if outer and tiling.axes[-1].usual.size * self.source.element_bytes < _LONG_ROW_BYTES:
            return prod(axis.usual.size for axis in tiling.axes[outer[-1].number + 1 :])
        if order.streams or self.grid.slots.held:  # Several streams that are read slowly need none.
            return 0 if self.source.operator.compute_bound else page // 4
        return page

    def _across_rows(self, page: int) -> int:
        order, main = self.order, self.order.main
        assert main
        if order.stride % (page // 2) == 0 and not self._reads_rows_abreast:
            return page // 16  # These rows share cache sets, where more would evict each other.
        inner = self.grid.tiling.axes[main.number + 1 :]
        if min(inner[-1].tile, inner[-1].usual.size) > page:  # Each row is a stream.
            return page // 8
        rows = order.run if order.streams else order.unroll
        if any(loop.axis in inner for loop in self.grid.slots.turns):
            rows = main.usual.size
        return max(page, rows * order.stride)
