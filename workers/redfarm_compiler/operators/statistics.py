"""mean, var, std and logsumexp, each in one pass."""

import math
from collections.abc import Sequence

from redfarm_compiler.operators.base import Batch, Element, Field, Final
from redfarm_compiler.operators.combining import Infix
from redfarm_compiler.operators.exponential import plus_exp
from redfarm_compiler.operators.tuples import TupleOperator, each_element
from redfarm_compiler.text import Lines, block, operand
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.reduction import Reduction


def divided(values: Values, total: str, count: float, dtype: DType) -> str:
    return f"{operand(total)} / {values.constant(count, dtype)}"


class Mean(Infix):
    def __init__(self, reduction: Reduction) -> None:
        self._real, self._count = reduction.acc_dtype.widened, reduction.reduced_count
        super().__init__(Kind.ADD, self._real)

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(divided(values, state, self._count, self._real), self._real)]


class Variance(TupleOperator):
    """Chan's merge of counts, means and sums of squared deviations.

    A mean is an element, `shift`, plus an `offset`: in one float, its own rounding would swamp a
    spread that is far below it. The plain sum gives the mean that is returned, which is then
    right for infinities.
    """

    rounds = True
    largest_batch = 16
    combine_comment = "Chan's merge. A mean is shift + offset; square sums the squared deviations."

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, self._real = reduction, reduction.acc_dtype.widened
        narrow = self._real.bits == 32 and reduction.reduced_count < 1 << 31
        self._count = DType.I32 if narrow else DType.I64
        reals = (Field(name, self._real) for name in ("shift", "offset", "square", "total"))
        self.fields = (Field("count", self._count), *reals)

    def starts(self) -> Sequence[float]:
        return [0] * len(self.fields)

    def lift(self, values: Values, element: Element) -> str:
        one, zero = values.constant(1, self._count), values.constant(0, self._real)
        body = [f"return {self.make(values, [one, 'x', zero, 'x - x', 'x'])};"]
        why = "The variance of an infinity is NaN."
        name = self.helper(values, "single", f"{values.type(self._real)} x", body, why)
        return f"{name}({element.value})"

    def step_batch(self, values: Values, state: str, batch: Batch) -> str:
        real, count = values.type(self._real), values.constant(batch.count, self._count)
        adding = [
            f"const {real} deviation = x[k] - x[0];",
            "sum += deviation;",
            "square += deviation * deviation;",
            "total += x[k];",
        ]
        alone = self.make(values, [count, "x[0]", "offset", "square - sum * offset", "total"])
        body = [
            f"{real} sum = 0, square = 0, total = x[0];",
            *each_element(batch, adding, first=1),
            f"const {real} offset = sum * {values.constant(1 / batch.count, self._real)};",
            f"return {self.combine(values, 's', alone)};",
        ]
        why = "Deviations from one of so few elements cannot cancel by more than their count."
        return self.batch_step(values, state, batch, self._real, body, why)

    def combine_body(self, values: Values) -> Lines:
        real, one = values.type(self._real), values.constant(1, self._count)
        members = [
            "a.count + b.count",
            "shift",
            "a.offset + pull",
            f"a.square + b.square + gap * (pull * {values.cast('a.count', self._real)})",
            "a.total + b.total",
        ]
        both = values.cast(f"max(a.count + b.count, {one})", self._real)
        # A device's division need not give exactly 1 for n / n.
        weight = f"{values.cast('b.count', self._real)} / {both}"
        return [
            f"const {real} shift = {self._is_empty(values, 'a')} ? b.shift : a.shift;",
            f"const {real} gap = (b.shift - shift) + (b.offset - a.offset);",
            f"const {real} pull = {self._is_empty(values, 'a')} ? gap : gap * ({weight});",
            f"return {self.make(values, members)};",
        ]

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        reduction, real = self._reduction, self._real
        count = reduction.reduced_count
        freedom = max(count - reduction.ddof, 0) if count else 0
        variance = divided(values, f"{state}.square", freedom, real)
        return [
            Final(f"sqrt({variance})" if reduction.kind is Kind.STD else variance, real),
            Final(divided(values, f"{state}.total", count, real), real),
        ]

    def _is_empty(self, values: Values, state: str) -> str:
        test = f"{state}.count == {values.constant(0, self._count)}"
        return values.mask(test, self._count, self._real)


class LogSumExp(TupleOperator):
    """The largest element so far, and the sum of exp(element - largest)."""

    rounds = True
    largest_batch = 16
    compute_bound = True
    combine_comment = "Rescales the side with the smaller peak. Equal infinities are 0 apart."

    def __init__(self, reduction: Reduction) -> None:
        self._real = reduction.acc_dtype.widened
        self.fields = (Field("peak", self._real), Field("total", self._real))

    def starts(self) -> Sequence[float]:
        return -math.inf, 0

    def lift(self, values: Values, element: Element) -> str:
        return self.make(values, [element.value, values.constant(1, self._real)])

    def step_batch(self, values: Values, state: str, batch: Batch) -> str:
        real, zero = values.type(self._real), values.constant(0, self._real)
        lowest = values.splat("-DBL_MAX" if self._real is DType.F64 else "-FLT_MAX", self._real)
        infinite = "peak == INFINITY" if values.width == 1 else "any(peak == INFINITY)"
        rescale = plus_exp(values, self._real, zero, "s.peak - base")
        one_by_one = each_element(batch, [self.step(values, "s", Element("x[k]"))])
        body = [
            f"{real} peak = s.peak;",
            *each_element(batch, ["peak = x[k] > peak ? x[k] : peak;"]),
            *block(f"if ({infinite})", [*one_by_one, "return s;"]),
            f"const {real} base = peak > {lowest} ? peak : {lowest};",
            f"{real} total = s.total * {rescale};",
            *each_element(
                batch, [f"total = {plus_exp(values, self._real, 'total', 'x[k] - base')};"]
            ),
            f"return {self.make(values, ['peak', 'total'])};",
        ]
        why = "Rescales once for the batch. A finite base keeps two infinities from making a NaN."
        return self.batch_step(values, state, batch, self._real, body, why)

    def combine_body(self, values: Values) -> Lines:
        real, mask = values.type(self._real), values.type(self._real.signed)
        zero = values.constant(0, self._real)
        members = [
            "rises ? b.peak : a.peak",
            "(rises ? a.total : b.total) * scale + (rises ? b.total : a.total)",
        ]
        return [
            f"const {mask} rises = b.peak > a.peak;",
            f"const {real} gap = a.peak == b.peak ? {zero} : -fabs(a.peak - b.peak);",
            f"const {real} scale = {plus_exp(values, self._real, zero, 'gap')};",
            f"return {self.make(values, members)};",
        ]

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(f"{state}.peak + log({state}.total)", self._real)]
