"""mean, var, std and logsumexp, each in one pass."""

import math
from collections.abc import Sequence

from redfarm_compiler.operators.base import Element, Field, Final
from redfarm_compiler.operators.combining import Infix
from redfarm_compiler.operators.tuples import TupleOperator
from redfarm_compiler.text import Lines, operand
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
    """Welford's update, on the elements less the first one that the accumulator saw.

    Without that shift, the running mean's own rounding swamps a spread that is far below the
    mean. The plain sum gives the mean that is returned, which is then right for infinities.
    """

    rounds = True
    combine_comment = "Chan's merge, about a's shift. An empty side has no weight."

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, self._real = reduction, reduction.acc_dtype.widened
        narrow = self._real.bits == 32 and reduction.reduced_count < 1 << 31
        self._count = DType.I32 if narrow else DType.I64
        reals = (Field(name, self._real) for name in ("shift", "offset", "square", "total"))
        self.fields = (Field("count", self._count), *reals)

    def starts(self) -> Sequence[float]:
        return [0] * len(self.fields)

    def lift(self, values: Values, element: Element) -> str:
        return self._stepped(values, self.identity(values), element)

    def step(self, values: Values, state: str, element: Element) -> str:
        return f"{state} = {self._stepped(values, state, element)};"

    def _stepped(self, values: Values, state: str, element: Element) -> str:
        real, one = values.type(self._real), values.constant(1, self._real)
        body = [
            f"s.shift = {self._is_empty(values, 's')} ? x : s.shift;",
            f"s.count += {values.constant(1, self._count)};",
            f"const {real} y = x - s.shift, change = y - s.offset;",
            f"s.offset += change * ({one} / {values.cast('s.count', self._real)});",
            "s.square += change * (y - s.offset);",
            "s.total += x;",
            "return s;",
        ]
        why = (
            "Welford's update. The mean is shift + offset, and square sums the squared deviations."
        )
        name = self.helper(values, "welford", f"{self.type(values)} s, {real} x", body, why)
        return f"{name}({state}, {element.value})"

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
    combine_comment = "Rescales the side with the smaller peak. Equal infinities are 0 apart."

    def __init__(self, reduction: Reduction) -> None:
        self._real = reduction.acc_dtype.widened
        self.fields = (Field("peak", self._real), Field("total", self._real))

    def starts(self) -> Sequence[float]:
        return -math.inf, 0

    def lift(self, values: Values, element: Element) -> str:
        return self.make(values, [element.value, values.constant(1, self._real)])

    def combine_body(self, values: Values) -> Lines:
        real, mask = values.type(self._real), values.type(self._real.signed)
        members = [
            "rises ? b.peak : a.peak",
            "(rises ? a.total : b.total) * scale + (rises ? b.total : a.total)",
        ]
        zero = values.constant(0, self._real)
        return [
            f"const {mask} rises = b.peak > a.peak;",
            f"const {real} scale = exp(a.peak == b.peak ? {zero} : -fabs(a.peak - b.peak));",
            f"return {self.make(values, members)};",
        ]

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(f"{state}.peak + log({state}.total)", self._real)]
