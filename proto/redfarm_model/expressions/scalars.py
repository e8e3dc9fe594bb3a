"""Steps on single Python numbers: for folding constants, and for trying a combiner."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from redfarm_model.dtypes import DType
from redfarm_model.expressions.steps import Expression, Op, Step
from redfarm_model.expressions.syntax import POWER

PYTHON: dict[str, Callable[..., Any]] = {
    POWER: operator.pow,
    Op.NEGATE: operator.neg,
    Op.INVERT: lambda a: not a if isinstance(a, bool) else ~a,
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.FLOOR_DIVIDE: operator.floordiv,
    Op.MODULO: operator.mod,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHIFT_LEFT: lambda a, n: a << min(n, 128),
    Op.SHIFT_RIGHT: operator.rshift,
    Op.LESS: operator.lt,
    Op.LESS_EQUAL: operator.le,
    Op.GREATER: operator.gt,
    Op.GREATER_EQUAL: operator.ge,
    Op.EQUAL: operator.eq,
    Op.NOT_EQUAL: operator.ne,
    Op.ABS: abs,
    Op.EXP: math.exp,
    Op.LOG: math.log,
    Op.SQRT: math.sqrt,
    Op.MIN: min,
    Op.MAX: max,
    Op.WHERE: lambda condition, a, b: a if condition else b,
}


def evaluate(expression: Expression, inputs: Mapping[str, float]) -> float:
    """Integers are exact. Floats are doubles, and NaN wherever Python would raise."""
    values: list[float] = []
    for step in expression.steps:
        if step.op is Op.INPUT:
            value = inputs[step.text]
        else:
            value = _apply(step, [values[position] for position in step.operands])
        values.append(in_type(value, step.dtype))
    return values[-1]


def in_type(value: float, dtype: DType) -> float:
    if dtype.is_float:
        return float(value)
    if dtype is DType.BOOL:
        return bool(value)
    lowest = dtype.integer_range[0]
    return (int(value) - lowest) % (1 << dtype.bits) + lowest


def _apply(step: Step, operands: list[Any]) -> Any:
    if step.op is Op.CONSTANT:
        return step.number
    if step.op is Op.CAST:
        return operands[0]
    if step.dtype.is_integer and step.op in (Op.DIVIDE, Op.FLOOR_DIVIDE, Op.MODULO):
        a, b = operands
        if b == 0 or step.op is not Op.DIVIDE:
            return b and PYTHON[step.op](a, b)
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    if step.op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and operands[1] < 0:
        operands[1] = step.dtype.bits
    try:
        return PYTHON[step.op](*operands)
    except (ArithmeticError, ValueError):
        return math.nan
