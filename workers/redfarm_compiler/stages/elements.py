"""One pass over the inputs: the elements that it folds, or the outputs that it stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from redfarm_compiler.access import by_rows, is_streamed
from redfarm_compiler.addressing import name_in_c
from redfarm_compiler.conversions import convert, paired_order, truth
from redfarm_compiler.expression import apply
from redfarm_compiler.grid import Grid, counter
from redfarm_compiler.inputs import Inputs, input_buffer
from redfarm_compiler.memory import CACHED_BYTES
from redfarm_compiler.operators import operator_for
from redfarm_compiler.operators.base import Element, Operator
from redfarm_compiler.problem import Pass, Problem
from redfarm_compiler.slots import component_loop
from redfarm_compiler.stages.rows import Rows
from redfarm_compiler.tiling import Axis
from redfarm_compiler.traversal import Head, LoopOrder, Visit, traverse
from redfarm_compiler.tree.building import component, components, splat
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import Index, index, named
from redfarm_compiler.tree.statements import Declare
from redfarm_compiler.tree.values import Value, Variable
from redfarm_model.dtypes import DType
from redfarm_model.expressions.steps import Op
from redfarm_model.formulas import highest
from redfarm_model.reduction import Fold, TensorType


@dataclass(frozen=True)
class Kept:
    """An array in which one pass leaves a step's values for later ones."""

    array: Variable
    filled_in: int


@dataclass(frozen=True)
class Elements:
    """A pass's source."""

    inputs: Inputs
    rows: Rows
    of: Pass
    kept: Mapping[int, Kept]
    grid: Grid

    @property
    def problem(self) -> Problem:
        return self.rows.problem

    @property
    def operator(self) -> Operator:
        return self.problem.operator(self.of)

    @property
    def element_bytes(self) -> int:
        return self.inputs.element_bytes

    @property
    def head(self) -> Head | None:
        return partial(self.inputs.head, self.grid.tiling.width) if self.inputs.anchor else None

    def start_turn(self, code: Code, fixed: Mapping[Axis, Index]) -> None:
        code.write(*(Declare(kept.array) for kept in self.kept.values()))
        code.write(*(Declare(each.array) for each in self.inputs.transposed))
        for each in self.inputs.transposed:
            if each.is_input:
                each.load(code, self.grid, fixed)

    def read(self, code: Code, visit: Visit) -> Element:
        values = _Values(self, code, visit)
        parts = tuple(self._element(fold, values) for fold in self.of.folds)
        return Element(parts[0].value, parts=parts) if parts[1:] else parts[0]

    def prefetch(self, code: Code, visit: Visit, distance: Index) -> None:
        self.inputs.prefetch(code, visit.indices, distance)

    @property
    def is_cached(self) -> bool:
        """Whether a row stays in a CPU's cache from one pass to the next."""
        tiling = self.grid.tiling
        if not by_rows(self.problem, self.grid) or tiling.parts > 1:
            return False
        return tiling.axes[-1].usual.size * self.element_bytes <= CACHED_BYTES // 4

    def fetch_next_row(self, code: Code, visit: Visit) -> None:
        """Keeps memory busy while this row is cached. The slowest passes share that work."""
        if not self.grid.tiling.lone or visit.width == 1:
            return
        passes = self.problem.passes
        slowest = ([each for each in passes if self._is_costly(each)] or passes)[-2:]
        if self.of is slowest[0]:
            for each in self.inputs.transposed:
                if each.is_input:
                    each.fetch_ahead(code, visit.indices)
        if self.of in slowest and self.is_cached and self.grid.slots.turns:
            (*outer, row, at), size = visit.indices, index(self.grid.tiling.axes[-1].extent)
            ahead = index(0) if self.of is slowest[0] else named("HALF", size.over(2))
            indices = [*outer, row.plus(1), at.over(len(slowest))]
            self.inputs.prefetch(code, indices, ahead)
            for tensor in self.problem.full_outputs if self._is_costly(self.of) else ():
                self.inputs.prefetch_output(code, tensor, indices, ahead, visit.width)

    def _is_costly(self, each: Pass) -> bool:
        known = [at for at, kept in self.kept.items() if kept.filled_in < each.number]
        return self.problem.takes_costly_step(each, known)

    def store_outputs(self, code: Code, order: LoopOrder, fixed: Mapping[Axis, Index]) -> None:
        """The pass that has no folds."""
        with code.scope(), code.when(*self.grid.owners(lanes=False, subgroups=False)):
            traverse(code, self.grid, order, fixed, _Storing(self, code))
        for each in self.inputs.transposed:
            if not each.is_input:
                each.store(code, self.grid, fixed)

    def _element(self, fold: Fold, values: "_Values") -> Element:
        problem, visit = self.problem, values.visit
        reduction, of = problem.reduction, f"_{fold.names[0]}" * bool(problem.reduction.folds[1:])
        value = values.of(problem.elements[fold], f"map{of}", fold.map.text if fold.map else "")
        mask = values.of(problem.masks[fold], f"where{of}", fold.where.text) if fold.where else None
        if visit.mask is not None:
            own = truth(visit.mask)
            own = components(own, paired_order(visit.width)) if self.inputs.paired else own
            mask = own if mask is None else mask & own
        index = None
        if dtype := operator_for(reduction, (fold,), self.grid.target).index_dtype:
            index = self.inputs.position(reduction.axes, visit, dtype, lone=self.grid.tiling.lone)
        return Element(convert(value, fold.acc_dtype), index, mask=mask)


class _Values:
    """The steps' values at one visit."""

    def __init__(self, elements: Elements, code: Code, visit: Visit) -> None:
        self._elements, self._problem = elements, elements.problem
        self._code, self.visit = code, visit
        self._loaded: dict[str, Value] = {}
        elements.fetch_next_row(code, visit)
        number, kept = elements.of.number, elements.kept
        self._known = {
            at: self._place(each) for at, each in kept.items() if each.filled_in < number
        }
        for at, each in kept.items():
            if each.filled_in == number:
                fold = self._problem.fold_of(at)
                name = f"map_{fold.names[0]}" if fold else "part"
                text = fold.map.text if fold and fold.map else ""
                code.assign(self._place(each), self.of(at, name, text))
                self._known[at] = self._place(each)

    def of(self, root: int, name: str, text: str) -> Value:
        """By a helper function of this name, whose comment is `text`."""
        problem, elements, visit = self._problem, self._elements, self.visit
        order = problem.needed([root], {*problem.row_values, *self._known})
        arguments: dict[int | str, tuple[str, Value]] = {}
        for at in order:
            step = problem.steps[at]
            if at in self._known:
                arguments[at] = elements.kept[at].array.name, self._known[at]
            elif at in problem.row_values:
                value = elements.rows.at_visit(self._code, at, elements.inputs, visit)
                arguments[at] = elements.rows.names[at], value
            elif step.op is Op.INDEX:
                axis = int(step.text)
                dtype = (
                    DType.I32 if highest(problem.reduction.extents[axis]) < 1 << 31 else DType.I64
                )
                value = elements.inputs.position(
                    [axis], visit, dtype, lone=elements.grid.tiling.lone
                )
                arguments[at] = f"index{axis}", value
            elif (size := problem.size_at(at)) is not None:
                arguments[at] = f"size{step.size_of}", splat(size, visit.width)
            elif step.op is Op.INPUT:
                tensor = next(t for t in problem.reduction.inputs if t.name == step.text)
                arguments[step.text] = name_in_c(tensor), self._load(tensor)
        if len(order) == len(arguments) == 1:
            return convert(next(iter(arguments.values()))[1], problem.steps[root].dtype)
        expression = problem.cut(
            root, text, {at: str(at) for at in arguments if isinstance(at, int)}
        )
        return apply(
            name, expression, {str(at): given for at, given in arguments.items()}, visit.width
        )

    def _load(self, tensor: TensorType) -> Value:
        if tensor.name not in self._loaded:
            elements, visit = self._elements, self.visit
            source = input_buffer(self._problem.reduction, tensor)
            value = elements.inputs.load(self._code, source, tensor, visit)
            shared = len(elements.of.roots) > 1
            self._loaded[tensor.name] = (
                self._code.let(f"at_{tensor.name}", value) if shared else value
            )
        return self._loaded[tensor.name]

    def _place(self, kept: Kept) -> Value:
        vector, tiling = kept.array[self.visit.number], self._elements.grid.tiling
        if self.visit.width == tiling.width:
            return vector
        return component(vector, counter(component_loop(tiling)))


@dataclass(frozen=True)
class _Storing:
    elements: Elements
    code: Code

    def visit(self, visit: Visit) -> None:
        problem, values = self.elements.problem, _Values(self.elements, self.code, visit)
        inputs, grid = self.elements.inputs, self.elements.grid
        for tensor, (output, root) in problem.full_outputs.items():
            value = values.of(root, f"compute_{output.name}", output.expression.text)
            streamed = is_streamed(tensor, problem, grid)
            inputs.store(self.code, tensor, visit, value, streamed=streamed)

    def together(self, width: int, each: Callable[[Callable[[Visit], None]], None]) -> None:
        each(self.visit)
