"""Exponents, powers of two, and exp and log1p where an argument's sign is known."""

from collections.abc import Sequence
from math import e, log, log2

from redfarm_compiler.tree.building import cast, math, reinterpret, select
from redfarm_compiler.tree.code import Code, helper, returning
from redfarm_compiler.tree.values import Operand, Value
from redfarm_model.dtypes import DType
from redfarm_model.target import Family, Target

_COEFFICIENTS = (0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.693147, 1)
"""Of 2^f on [-1/2, 1/2], highest first. The relative error is below 2e-7, and 0 at f = 0."""
_SERIES = (0.0013843654, 0.008374161, 0.041668, 0.16666432, 0.49999994, 1, 1)
"""Of exp(r) on [-log(2) / 2, log(2) / 2]. The relative error is below 1e-8 before rounding."""
_LOG_TAIL = (
    -0.044909608, 0.10448334, -0.13162236, 0.14482062, -0.16647767,
    0.19990607, -0.25000054, 0.33333454, -0.5,
)  # fmt: skip
"""Of (log(1 + f) - f) / f^2 on [-1/4, 1/2]. The logarithm's relative error is below 1e-8."""
_LOG_2 = (0.693359375, -2.1219444e-4)
"""In two parts. The first is short, so that a whole number times it is exact."""


@helper
def exponent_of(x: Value) -> Value:
    """Of a value that is not negative. Both it and its opposite are those of normal numbers."""
    bias = x.dtype.exponent_bias
    biased = reinterpret(x, x.dtype.signed) >> x.dtype.row.fraction_bits
    return returning(math("clamp", biased - bias, 1 - bias, bias - 1))


@helper
def two_to(n: Value) -> Value:
    """0 below the normal range."""
    real = DType.F32 if n.dtype.bits == 32 else DType.F64
    biased = math("max", n + real.exponent_bias, 0)
    return returning(reinterpret(biased << real.row.fraction_bits, real))


def plus_exp(total: Value | None, x: Value, target: Target) -> Value:
    if x.dtype is DType.F32 and target.family is not Family.GPU:
        return _plus_exp(x.like(0 if total is None else total), x)
    # On a GPU, exp2 is an instruction.
    power = math("exp2", x * log2(e)) if x.dtype is DType.F32 else math("exp", x)
    return power if total is None else total + power


@helper
def _plus_exp(total: Value, x: Value) -> Value:
    """On a CPU the builtin is a call, slower than reading the elements."""
    code = Code()
    code.assign(x, select(x < -88, -88, x))
    # Adding it rounds to a whole number, and leaves that plus the exponent's bias in the low bits.
    rounder = code.let("rounder", x.like(1.5 * 2**23) + 127)
    whole = code.let("whole", math("fma", x, log2(e), rounder))
    f = code.let("f", math("fma", x, log2(e), rounder - whole))
    p, power = _polynomial(code, _COEFFICIENTS, f), _power(whole)
    why = "total + exp(x) for x <= 0 or NaN, as 2^whole * 2^f. Below 2^-126, exp(x) is 0."
    return code.returning(math("fma", p, power, total), why)


@helper
def exp_of_negative(x: Value) -> Value:
    """As exact as the builtin, with subnormal results too. On a CPU, that is a slower call."""
    code = Code()
    code.assign(x, select(x < -132.4, -132.4, x))
    rounder = code.let("rounder", x.like(1.5 * 2**23) + (127 + 64))
    whole = code.let("whole", math("fma", x, log2(e), rounder))
    for part in _LOG_2:
        code.assign(x, math("fma", rounder - whole, part, x))
    tiny = code.let("tiny", x.like(2.0**-64))
    p = _polynomial(code, [tiny * coefficient for coefficient in _SERIES], x)
    why = (
        "exp(x) for x <= 0 or NaN, as 2^whole * exp(the rest). The power is 2^64 too large and the "
        "series as much too small, so that their product can be subnormal."
    )
    return code.returning(p * _power(whole), why)


def log1p_of_positive(x: Value, target: Target) -> Value:
    inline = x.dtype is DType.F32 and x.width > 1 and target.family is not Family.GPU
    return _log_one_plus(x) if inline else math("log1p", x)


@helper
def _log_one_plus(x: Value) -> Value:
    """A CPU's builtin takes as long as a dozen `exp`."""
    code = Code()
    three_quarters = reinterpret(x.like(0.75), DType.I32)
    whole = code.let("whole", reinterpret(x + 1, DType.I32) - three_quarters >> 23)
    scale = code.let("scale", two_to(-whole))
    f = code.let("f", math("fma", x, scale, scale - 1))
    rest = math("fma", _polynomial(code, _LOG_TAIL, f) * f, f, f)
    why = "log(1 + x) for a finite x >= 0 or NaN, where 1 + x is 2^whole * (1 + f)."
    return code.returning(math("fma", cast(whole, DType.F32), log(2), rest), why)


def _polynomial(code: Code, coefficients: Sequence[Operand], x: Value) -> Value:
    p = code.variable("p", x.like(coefficients[0]))
    for coefficient in coefficients[1:]:
        code.assign(p, math("fma", p, x, coefficient))
    return p


def _power(rounded: Value) -> Value:
    """The float whose biased exponent is in the low bits of `rounded`."""
    return reinterpret(reinterpret(rounded, DType.U32) << 23, DType.F32)
