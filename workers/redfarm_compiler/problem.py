"""A reduction's expressions as one graph, cut into passes over each row.

Folds that need no other's result share the first pass. Each later one, and then the outputs that
have the whole shape, pass over the row again. A step that reads a result and does not vary along
the row is a *row value*, and is computed once, between passes.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from redfarm_compiler.expression import NOT_POSITIVE
from redfarm_compiler.operators import operator_for
from redfarm_compiler.operators.base import Operator
from redfarm_compiler.tree.index import number_of
from redfarm_compiler.tree.values import Value
from redfarm_model.dtypes import DType
from redfarm_model.expressions.steps import Expression, Op, Step
from redfarm_model.kinds import Kind
from redfarm_model.outputs import varying_names, varying_steps
from redfarm_model.reduction import Fold, Output, Reduction, TensorType
from redfarm_model.target import Family, Target

_COSTLY = Op.EXP.row.cost


@dataclass(frozen=True)
class Pass:
    """With no folds, it stores the outputs that have the whole shape."""

    number: int
    folds: tuple[Fold, ...]
    roots: tuple[int, ...]
    """The steps whose values it folds, masks by or stores."""


class Problem:
    """A step is known by its place in `steps`."""

    def __init__(self, reduction: Reduction, target: Target) -> None:
        self.reduction, self._target = reduction, target
        self.steps: list[Step] = []
        self._places: dict[Step, int] = {}
        self.ready: list[int] = []
        """For each step, the passes that must be over before it can be computed."""
        self._results: dict[str, int] = {}
        self.elements, self.masks = dict[Fold, int](), dict[Fold, int]()
        folds: dict[int, list[Fold]] = {}
        for fold in reduction.folds:
            self.elements[fold] = self._add(fold.map or _unmapped(reduction, fold))
            if fold.where:
                self.masks[fold] = self._add(fold.where)
            number = max(self.ready[root] for root in self._roots([fold]))
            folds.setdefault(number, []).append(fold)
            self._results |= dict.fromkeys(fold.names, number + 1)
        self.outputs = {output: self._add(output.expression) for output in reduction.then}
        self.passes = [Pass(n, tuple(some), self._roots(some)) for n, some in sorted(folds.items())]
        self.folding = len(self.passes)
        if full := tuple(root for output, root in self.outputs.items() if output.full):
            self.passes.append(Pass(self.folding, (), full))
        whole = Expression("", tuple(self.steps))
        self.varies = varying_steps(whole, varying_names(reduction), reduction.axes)
        self.row_values = self._row_values()
        """Those that outlast the pass after which they are computed, with its number."""

    @property
    def reduced_outputs(self) -> dict[Output, int]:
        return {output: root for output, root in self.outputs.items() if not output.full}

    @property
    def full_outputs(self) -> dict[TensorType, tuple[Output, int]]:
        """With the step that is each one's value."""
        pairs = zip(self.reduction.outputs, self.outputs.items(), strict=False)
        return {tensor: (output, root) for tensor, (output, root) in pairs if output.full}

    @property
    def row_inputs(self) -> tuple[TensorType, ...]:
        """Those that are read once a row."""
        needed = self.needed([*self.row_values, *self.reduced_outputs.values()], ())
        names = {self.steps[at].text for at in needed if self.steps[at].op in (Op.INPUT, Op.TAKE)}
        return tuple(tensor for tensor in self.reduction.inputs if tensor.name in names)

    @property
    def operators(self) -> list[Operator]:
        """One for each pass that folds."""
        return [self.operator(each) for each in self.passes if each.folds]

    @property
    def leading_operator(self) -> Operator:
        """The one that weighs most with a schedule."""
        return max(self.operators, key=lambda operator: (operator.state_bytes, operator.rounds))

    def operator(self, of: Pass) -> Operator:
        return operator_for(self.reduction, of.folds, self._target)

    def size_at(self, at: int) -> Value | None:
        """If that step is a size that is only known at run time."""
        axis = self.steps[at].size_of
        size = None if axis is None else number_of(self.reduction.extents[axis], DType.I64)
        return size if isinstance(size, Value) else None

    def is_result(self, at: int) -> bool:
        return self.steps[at].op is Op.INPUT and self.steps[at].text in self._results

    def fold_of(self, at: int) -> Fold | None:
        """The first whose map ends in this step."""
        return next((fold for fold, root in self.elements.items() if root == at and fold.map), None)

    def needed(self, roots: Iterable[int], known: Collection[int]) -> list[int]:
        """In order: the steps that lead to `roots`, back to those that are `known`."""
        found, waiting = set[int](), list(roots)
        while waiting:
            if (at := waiting.pop()) not in found:
                found.add(at)
                waiting += () if at in known else self.steps[at].operands
        return sorted(found)

    def takes_costly_step(self, of: Pass, known: Collection[int]) -> bool:
        """For each element, beyond the steps that are `known`."""
        given = {*self.row_values, *known}
        computed = (at for at in self.needed(of.roots, given) if at not in given)
        return any(self.steps[at].op.row.cost >= _COSTLY for at in computed)

    def shared(self, *, costly: bool = False) -> dict[int, range]:
        """The steps that a later pass could reuse, each with the passes that it must outlast."""
        computed, kept, dear = dict[int, int](), dict[int, range](), self._worth_keeping(costly)
        for each in self.passes:
            worth = dear & computed.keys()
            for at in self.needed(each.roots, {*self.row_values, *worth}):
                if at in worth:
                    kept[at] = range(computed[at], each.number)
                elif self.varies[at]:
                    computed.setdefault(at, each.number)
        return dict(sorted(kept.items()))

    def cut(self, root: int, text: str, names: Mapping[int, str]) -> Expression:
        """The steps that lead to `root`, where those with `names` are its inputs."""
        places = {at: place for place, at in enumerate(self.needed([root], names))}
        steps = [
            Step(Op.INPUT, self.steps[at].dtype, text=names[at])
            if at in names
            else replace(self.steps[at], operands=tuple(places[o] for o in self.steps[at].operands))
            for at in places
        ]
        return Expression(text, tuple(steps))

    def _add(self, expression: Expression) -> int:
        places: list[int] = []
        for own in expression.steps:
            step = replace(own, operands=tuple(places[at] for at in own.operands))
            if self._is_exp_of_negative(step):
                step = replace(step, text=NOT_POSITIVE)
            if step not in self._places:
                self._places[step] = len(self.steps)
                self.steps.append(step)
                result = self._results.get(step.text, 0) if step.op is Op.INPUT else 0
                self.ready.append(max([result, *(self.ready[at] for at in step.operands)]))
            places.append(self._places[step])
        return places[-1]

    def _is_exp_of_negative(self, step: Step) -> bool:
        """Of a value less its maximum, as in a softmax. On a GPU, the builtin is as fast."""
        if (step.op, step.dtype) != (Op.EXP, DType.F32) or self._target.family is Family.GPU:
            return False
        if (difference := self.steps[step.operands[0]]).op is not Op.SUBTRACT:
            return False
        value, peak = difference.operands
        return self.is_result(peak) and any(
            (fold.kind, fold.acc_dtype, fold.where, fold.names[0], root)
            == (Kind.MAXIMUMF, DType.F32, None, self.steps[peak].text, value)
            for fold, root in self.elements.items()
        )

    def _roots(self, folds: Iterable[Fold]) -> tuple[int, ...]:
        return tuple(t[fold] for fold in folds for t in (self.elements, self.masks) if fold in t)

    def _row_values(self) -> dict[int, int]:
        once: list[bool] = []
        for at, step in enumerate(self.steps):
            late = step.op is Op.TAKE or self.ready[at] > 0 or any(once[o] for o in step.operands)
            once.append(late and not self.varies[at])
        candidates = {at for at, is_once in enumerate(once) if is_once}
        read = {
            at for each in self.passes for at in self.needed(each.roots, candidates)
        } & candidates
        after = {at: max(self.ready[at], 1) - 1 for at in read}
        for number in reversed(range(len(self.passes))):
            roots = [at for at in after if after[at] == number]
            roots += self.reduced_outputs.values() if number == len(self.passes) - 1 else ()
            for at in self.needed(roots, [at for at in after if after[at] < number]):
                if self.is_result(at) and self.ready[at] <= number:
                    after[at] = self.ready[at] - 1
        return dict(sorted(after.items()))

    def _worth_keeping(self, costly: bool) -> set[int]:
        """The steps that take a load for each element; or the floats that take a costly step."""
        found = set[int]()
        for at, step in enumerate(self.steps):
            itself = step.op.row.cost >= _COSTLY if costly else step.op is Op.INPUT
            if self.varies[at] and (itself or found.intersection(step.operands)):
                found.add(at)
        return {at for at in found if self.steps[at].dtype.is_float or not costly}


def _unmapped(reduction: Reduction, fold: Fold) -> Expression:
    """x, as an expression would have it: so they can share it."""
    stored, folded = reduction.inputs[0].dtype, fold.acc_dtype.widened
    widens = stored.is_float and folded.is_float and stored.bits < folded.bits
    return Expression("x", (Step(Op.INPUT, folded if widens else stored, text="x"),))


@lru_cache(maxsize=16)
def problem_of(reduction: Reduction, target: Target) -> Problem:
    return Problem(reduction, target)
