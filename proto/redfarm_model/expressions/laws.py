"""A combiner is applied in any order and grouping: one that plainly depends on them is refused."""

import math
from functools import cache
from itertools import product

from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.expressions.scalars import evaluate, in_type
from redfarm_model.expressions.steps import Expression, Op

_INTEGERS = (1, 2, 3, 0, -1, -2, 7, 100)
_FLOATS = (1, 2, 3, 0, -1, -2, 0.25, 7.5)
_MOST_CONSTANTS = 2


def check_combiner(combiner: Expression) -> None:
    dtype = combiner.dtype
    chosen = (0, 1) if dtype is DType.BOOL else _FLOATS if dtype.is_float else _INTEGERS
    # A constant is often where the behaviour changes, as in min(a + b, 100).
    constants = [s.number for s in combiner.steps if (s.op, s.dtype) == (Op.CONSTANT, dtype)]
    new = [constant for constant in dict.fromkeys(constants) if constant not in chosen]
    samples = [in_type(sample, dtype) for sample in (*chosen, *new[:_MOST_CONSTANTS])]

    @cache
    def f(a: float, b: float) -> float:
        return evaluate(combiner, {"a": a, "b": b})

    for a, b in product(samples, repeat=2):
        if _differ(f(a, b), f(b, a)):
            example = f"f({a}, {b}) = {f(a, b)}, but f({b}, {a}) = {f(b, a)}"
            raise SpecError(f"combine is not commutative: {example}", "combine")
    for a, b, c in product(samples, repeat=3):
        left, right = f(f(a, b), c), f(a, f(b, c))
        if _differ(left, right):
            example = f"f(f({a}, {b}), {c}) = {left}, but f({a}, f({b}, {c})) = {right}"
            raise SpecError(f"combine is not associative: {example}", "combine")


def _differ(left: float, right: float) -> bool:
    """Rounding is no counter-example, and neither is a point where the combiner is undefined."""
    if not isinstance(left, float):
        return left != right
    defined = abs(left) < 1e12 and abs(right) < 1e12
    return defined and not math.isclose(left, right, rel_tol=1e-5, abs_tol=1e-6)
