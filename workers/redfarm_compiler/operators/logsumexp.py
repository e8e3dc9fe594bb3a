"""logsumexp: the largest element so far, and the sum of exp(element - largest) over the others.

The largest one's own term is left out: beside that 1, a small rest would be rounded away.
"""

from collections.abc import Sequence
from math import inf

from redfarm_compiler.conversions import convert
from redfarm_compiler.exponential import log1p_of_positive, plus_exp
from redfarm_compiler.operators.base import Element, Field, Operator
from redfarm_compiler.tree.building import anywhere, math, select
from redfarm_compiler.tree.code import Code, helper, length_of
from redfarm_compiler.tree.values import Value, Variable
from redfarm_model.reduction import Reduction
from redfarm_model.target import Target


class LogSumExp(Operator):
    rounds = True
    symmetric = False
    largest_batch = 16
    compute_bound = True
    neutral = -inf

    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        self._real, self._target = reduction.fold.acc_dtype.widened, target
        self.fields = (Field("peak", self._real, -inf), Field("rest", self._real))

    def lift(self, element: Element) -> Value:
        return self.make(convert(element.value, self._real), 0)

    def of_batch(self, x: Variable) -> Value:
        return self.step_batch(None, x)

    @helper
    def step_batch(self, s: Value | None, x: Variable) -> Value:
        code, most, first = Code(), self._real.largest_finite, int(s is None)

        def cap(value: Value) -> None:
            code.assign(value, select(value > most, most, value))

        peak = code.variable("peak", x[0] if s is None else s["peak"])
        with code.each(x, first) as element:
            lower = code.let("lower", select(peak < element, peak, element))
            code.assign(peak, select(element > peak, element, peak))
            code.assign(element, lower)
        base = code.variable("base", select(peak > -most, peak, -most))
        with code.when(anywhere(peak.equals(inf))):
            with code.each(x, first) as element:
                cap(element)
            if s is not None:
                cap(s["peak"])
            cap(base)
        rest: Value = code.variable("terms", plus_exp(None, x[first] - base, self._target))
        if length_of(x) > first + 1:
            with code.each(x, first + 1) as element:
                code.assign(rest, plus_exp(rest, element - base, self._target))
        if s is not None:
            rest = s["rest"] * plus_exp(None, s["peak"] - base, self._target) + rest
        why = (
            "An element that rises above the peak changes places with it. "
            f"{'Rescales once for the batch. ' * (s is not None)}"
            "A finite base keeps two infinities from making a NaN."
        )
        return code.returning(self.make(peak, rest), why)

    @helper
    def combine(self, a: Value, b: Value) -> Value:
        code = Code()
        rises = code.let("rises", b["peak"] > a["peak"])
        apart = -math("fabs", a["peak"] - b["peak"])
        gap = code.let("gap", select(a["peak"].equals(b["peak"]), 0, apart))
        scale = code.let("scale", plus_exp(None, gap, self._target))
        lower, higher = select(rises, a["rest"], b["rest"]), select(rises, b["rest"], a["rest"])
        state = self.make(select(rises, b["peak"], a["peak"]), (lower + 1) * scale + higher)
        why = "rest sums exp(x - peak) over all but the peak itself. Equal infinities are 0 apart."
        return code.returning(state, why)

    def finalise(self, state: Value) -> Sequence[Value]:
        return [state["peak"] + log1p_of_positive(state["rest"], self._target)]
