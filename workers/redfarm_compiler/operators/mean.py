"""mean: a sum that cannot overflow, and a quotient that stays within the elements' range."""

from collections.abc import Sequence
from math import inf

from redfarm_compiler.conversions import convert
from redfarm_compiler.operators.base import Element, Field, Operator, count_dtype
from redfarm_compiler.tiling import floor_power_of_two
from redfarm_compiler.tree.building import anywhere, cast, math, select, unless
from redfarm_compiler.tree.code import Code, helper, length_of, returning
from redfarm_compiler.tree.index import number_of
from redfarm_compiler.tree.values import Operand, Value, Variable
from redfarm_model.formulas import highest
from redfarm_model.reduction import Reduction
from redfarm_model.target import Family, Target


class Mean(Operator):
    rounds = True

    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        self._real, self._count = reduction.fold.acc_dtype.widened, reduction.reduced_extent
        self._scale = 2.0 ** -(highest(self._count).bit_length() + 1)
        self.fields = (
            Field("total", self._real, 0, "add"),
            Field("scaled", self._real, 0, "add"),
            Field("low", self._real, inf, "min"),
            Field("high", self._real, -inf, "max"),
        )
        if reduction.fold.where:
            self.fields += (Field("count", count_dtype(reduction), 0, "add"),)
        elif target.family is not Family.GPU:  # A GPU has the time for four steps an element.
            self.largest_batch = 16

    def lift(self, element: Element) -> Value:
        return self.step(self.identity(element.value.width), element)

    def step(self, state: Value, element: Element) -> Value:
        return self._add(state, convert(element.value, self._real))

    @helper
    def _add(self, s: Value, x: Value) -> Value:
        code = Code()
        code.add(s["total"], x)
        code.assign(s["scaled"], math("fma", x, self._scale, s["scaled"]))
        for field in self.fields[4:]:
            code.add(s[field.name], 1)
        return code.returning(self._spanning(s, x, x), name="step_one")

    @helper
    def step_batch(self, s: Value, x: Variable) -> Value:
        first, *others = _in_powers_of_two([x[k] for k in range(length_of(x))])
        alone = self._summary(*first)
        for some in others:
            alone = (
                self.combine(alone, self._summary(*some)) if some[1:] else self._add(alone, *some)
            )
        return returning(self.combine(s, alone))

    @helper
    def _summary(self, *x: Value) -> Value:
        code, share = Code(), 1 / len(x)
        total = code.let("total", _pairwise(x))
        mean, finite = code.variable("mean", total * share), math("isfinite", total)
        with code.when(anywhere(unless(finite))):
            code.assign(mean, select(finite, mean, _pairwise([each * share for each in x])))
        why = "A mean that is added in pairs stays within its elements' range, so stands for them."
        state = self.make(total, mean * (self._scale / share), mean, mean)
        return code.returning(state, why, name=f"summary_of_{len(x)}")

    @helper
    def combine(self, a: Value, b: Value) -> Value:
        code = Code()
        for name in (field.name for field in self.fields if field.builtin == "add"):
            code.add(a[name], b[name])
        why = "scaled is the total again, at a scale at which it cannot overflow."
        return code.returning(self._spanning(a, b["low"], b["high"]), why)

    @helper
    def _spanning(self, s: Value, low: Value, high: Value) -> Value:
        code = Code()
        code.assign(s["low"], select(s["low"] < low, s["low"], low))
        code.assign(s["high"], select(s["high"] > high, s["high"], high))
        return code.returning(s)

    def finalise(self, state: Value) -> Sequence[Value]:
        return [self._mean_of(state, 0 if self.fields[4:] else number_of(self._count, self._real))]

    @helper
    def _mean_of(self, s: Value, count: Operand) -> Value:
        code, (total, scaled, low, high, *counted) = Code(), self.members(s)
        count = code.let("count", cast(counted[0], self._real)) if counted else count
        plain, rescued = total / count, scaled / (count * self._scale)
        mean = code.let("mean", select(math("isfinite", total), plain, rescued))
        why = "Kept within the elements' range, so that a constant row gives that constant."
        return code.returning(select(mean < low, low, select(mean > high, high, mean)), why)


def _in_powers_of_two(terms: Sequence[Value]) -> list[Sequence[Value]]:
    count = floor_power_of_two(len(terms))
    return [terms[:count], *_in_powers_of_two(terms[count:])] if terms else []


def _pairwise(terms: Sequence[Value]) -> Value:
    half = len(terms) // 2
    return _pairwise(terms[:half]) + _pairwise(terms[half:]) if half else terms[0]
