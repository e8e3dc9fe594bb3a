"""var and std, in one pass: Chan's merge of counts, means and sums of squared deviations.

A mean is an element, `shift`, plus an `offset`: in one float, its own rounding would swamp a
spread that is far below it. The plain sum gives the mean of any other row, and is right for
infinities. All count in units of a power of two: 1, or the largest element's if that is far
from it.
"""

from collections.abc import Sequence

from redfarm_compiler.conversions import convert
from redfarm_compiler.exponential import exponent_of, two_to
from redfarm_compiler.operators.base import Element, Field, Operator, count_dtype
from redfarm_compiler.tree.building import anywhere, both, cast, either, math, select, unless
from redfarm_compiler.tree.code import Code, helper, length_of, returning
from redfarm_compiler.tree.index import number_of
from redfarm_compiler.tree.values import Operand, Value, Variable, literal
from redfarm_model.kinds import Kind
from redfarm_model.reduction import Reduction
from redfarm_model.target import Target


class Variance(Operator):
    rounds = True
    symmetric = False
    compute_bound = True

    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        self._reduction, self._real = reduction, reduction.fold.acc_dtype.widened
        self.largest_batch = 0 if reduction.fold.where else 16
        self.fields = (
            Field("count", count_dtype(reduction)),
            Field("exponent", self._real.signed, 1 - self._real.exponent_bias),
            *(Field(name, self._real) for name in ("shift", "offset", "square", "total")),
        )

    def lift(self, element: Element) -> Value:
        return self._single(convert(element.value, self._real))

    @helper
    def _single(self, x: Value) -> Value:
        code = Code()
        exponent = code.let("exponent", exponent_of(math("fabs", x)))
        code.assign(x, x * two_to(-exponent))
        why = "The variance of an infinity is NaN."
        return code.returning(self.make(1, exponent, x, 0, x - x, x), why)

    def of_batch(self, x: Variable) -> Value:
        return self.step_batch(None, x)

    @helper
    def step_batch(self, s: Value | None, x: Variable) -> Value:
        code = Code()
        alone = code.variable("alone", self._moments(x, literal(0, self._real.signed, x.width)))
        size = code.let("size", alone["shift"] * alone["shift"] + alone["square"])
        plain = ready = code.let("plain", both(size > 2.0**-40, size < 2.0**60))
        if s is not None:
            ready = both(plain, either(s["exponent"].equals(0), s["count"].equals(0)))
            # A state of zeros or tiny elements goes back to units of 1, and so to the short way.
            plain = both(plain, s["exponent"] <= 0)
        with code.when(anywhere(unless(ready))):
            largest = code.variable("largest", math("fabs", x[0]))
            with code.each(x, first=1) as element:
                code.assign(
                    largest, select(math("fabs", element) > largest, math("fabs", element), largest)
                )
            exponent = exponent_of(largest)
            exponent = exponent if s is None else math("max", s["exponent"], exponent)
            code.assign(alone, self._moments(x, select(plain, 0, exponent)))
            if s is not None:
                code.assign(s, self._rescale(s, alone["exponent"]))
        why = "Elements of ordinary sizes need no scaling."
        return code.returning(alone if s is None else self._merge(s, alone), why)

    @helper
    def _moments(self, x: Variable, exponent: Value) -> Value:
        code, count = Code(), length_of(x)
        scale = code.let("scale", two_to(-exponent))
        shift = code.let("shift", x[0] * scale)
        sum_, square = (code.variable(name, shift.like(0)) for name in ("sum", "square"))
        total = code.variable("total", shift)
        with code.each(x, first=1) as element:
            deviation = code.let("deviation", element * scale - shift)
            code.add(sum_, deviation)
            code.assign(square, math("fma", deviation, deviation, square))
            code.add(total, element * scale)
        offset = code.let("offset", sum_ * (1 / count))
        why = "Deviations from one of so few elements cannot cancel by more than their count."
        return code.returning(
            self.make(count, exponent, shift, offset, square - sum_ * offset, total), why
        )

    @helper
    def combine(self, a: Value, b: Value) -> Value:
        code = Code()
        exponent = code.let("exponent", math("max", a["exponent"], b["exponent"]))
        return code.returning(self._merge(self._rescale(a, exponent), self._rescale(b, exponent)))

    @helper
    def _merge(self, a: Value, b: Value) -> Value:
        code, real, empty, count = Code(), self._real, a["count"].equals(0), a["count"] + b["count"]
        shift = code.let("shift", select(empty, b["shift"], a["shift"]))
        gap = code.let("gap", (b["shift"] - shift) + (b["offset"] - a["offset"]))
        # A device's division need not give exactly 1 for n / n.
        weight = cast(b["count"], real) / cast(math("max", count, 1), real)
        pull = code.let("pull", select(empty, gap, gap * weight))
        square = a["square"] + b["square"] + gap * (pull * cast(a["count"], real))
        total = a["total"] + b["total"]
        why = "Chan's merge. A mean is shift + offset; square sums the squared deviations."
        return code.returning(
            self.make(count, b["exponent"], shift, a["offset"] + pull, square, total), why
        )

    @helper
    def _rescale(self, s: Value, exponent: Value) -> Value:
        code, (count, old, shift, offset, square, total) = Code(), self.members(s)
        by = code.let("by", two_to(old - exponent))
        state = self.make(count, exponent, shift * by, offset * by, square * by * by, total * by)
        why = "A state counts in units of 2^exponent, so that no square overflows or underflows."
        return code.returning(state, why)

    def finalise(self, state: Value) -> Sequence[Value]:
        reduction, unit = self._reduction, two_to(state["exponent"])
        count, ddof = number_of(reduction.reduced_extent, self._real), reduction.fold.ddof
        left = cast(state["count"], self._real) if reduction.fold.where else count
        if isinstance(left, Value):
            left = select(left > max(ddof, 0), left - ddof, 0) if ddof else left
        else:
            left = max(left - ddof, 0) if left else 0
        variance = state["square"] / left
        spread = math("sqrt", variance) if reduction.fold.kind is Kind.STD else variance * unit
        return [spread * unit, self._mean_of(state, 0 if reduction.fold.where else count) * unit]

    @helper
    def _mean_of(self, s: Value, count: Operand) -> Value:
        narrow = s["square"] < s["shift"] * s["shift"] * 2.0**-20
        plain = s["total"] / (cast(s["count"], self._real) if self._reduction.fold.where else count)
        why = "Where the elements are nearly equal, the rounding of their total would swamp them."
        return returning(select(narrow, s["shift"] + s["offset"], plain), why)
