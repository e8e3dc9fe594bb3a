"""Conversions between types, and between a type's form in memory and in a register.

In memory a narrow float is its bits. In a register it is an f32 that holds a value of its type,
so that no kernel needs narrower arithmetic: an f32 sum or product, rounded again, is the same.
"""

from collections.abc import Callable
from typing import NamedTuple

from redfarm_compiler.tree.building import (
    cast,
    components,
    intrinsic,
    isnan,
    joined,
    math,
    regrouped,
    reinterpret,
    select,
)
from redfarm_compiler.tree.code import Code, helper, returning
from redfarm_compiler.tree.statements import Call, Declare, Effect
from redfarm_compiler.tree.values import Cast, Primitive, Type, Value, Variable
from redfarm_model.dtypes import DType
from redfarm_model.tables import complete


def memory_dtype(dtype: DType) -> DType:
    return dtype.unsigned if dtype in _NARROW_FLOATS else dtype


def convert(value: Value, dtype: DType) -> Value:
    """Floats round to nearest even, integers wrap, and a bool is whether it is non-zero."""
    if value.dtype is dtype:
        return cast(value, dtype)
    if dtype is DType.BOOL:
        return truth(value.differs(0))
    return decode(encode(value, dtype), dtype) if dtype in _NARROW_FLOATS else cast(value, dtype)


def truth(condition: Value) -> Value:
    """A comparison's result as a bool."""
    return cast(condition if condition.width == 1 else -condition, DType.BOOL)


def decode(stored: Value, dtype: DType) -> Value:
    """From memory's form to a register's."""
    if dtype is DType.BOOL:
        return math("min", stored, 1)
    return _NARROW_FLOATS[dtype].decode(stored) if dtype in _NARROW_FLOATS else stored


def encode(value: Value, dtype: DType) -> Value:
    """Converted to `dtype`, in memory's form."""
    if dtype not in _NARROW_FLOATS:
        return convert(value, dtype)
    source = value.operands[0] if isinstance(value, Cast) and value.dtype is DType.F32 else value
    if isinstance(source, Call) and source.function.name == f"from_{dtype}":
        return source.operands[0]
    return _NARROW_FLOATS[dtype].encode(to_be_narrowed(value))


def to_be_narrowed(value: Value) -> Value:
    """An f32 that rounds to a narrower float as the value itself would."""
    return _to_odd_float(value) if value.dtype is DType.F64 else cast(value, DType.F32)


def to_bits(value: Value) -> Value:
    """As the unsigned integer of its width."""
    dtype = value.dtype
    return encode(value, dtype) if dtype in _NARROW_FLOATS else reinterpret(value, dtype.unsigned)


def from_bits(bits: Value, dtype: DType) -> Value:
    return decode(bits, dtype) if dtype in _NARROW_FLOATS else reinterpret(bits, dtype)


@helper
def _to_odd_float(x: Value) -> Value:
    code = Code()
    near = code.let("near", cast(x, DType.F32))
    bits, back = code.variable("bits", reinterpret(near, DType.I32)), cast(near, DType.F64)
    code.assign(bits, select(math("fabs", back) > math("fabs", x), bits - 1, bits))
    code.assign(bits, select(back.differs(x), bits | 1, bits))
    why = "Rounds to odd, so that the next rounding gives what one rounding would."
    return code.returning(reinterpret(bits, DType.F32), why)


@helper
def _from_f16(bits: Value) -> Value:
    return returning(intrinsic(Primitive.FROM_F16, Type(DType.F16, bits.width), bits))


@helper
def _to_f16(x: Value) -> Value:
    code, stored = Code(), Type(DType.U16, x.width)
    bits = Variable(stored, (), "bits")
    code.write(Declare(bits), Effect(intrinsic(Primitive.TO_F16, stored, x, bits)))
    return code.returning(bits)


@helper
def _from_bf16(bits: Value) -> Value:
    return returning(reinterpret(cast(bits, DType.U32) << 16, DType.BF16))


@helper
def _to_bf16(x: Value) -> Value:
    code = Code()
    return code.returning(cast(_rounded_to_bf16(code, x) >> 16, DType.U16))


def _rounded_to_bf16(code: Code, x: Value) -> Value:
    """In the upper half of a word."""
    bits = code.let("bits", reinterpret(x, DType.U32))
    even = code.let("even", bits + 0x7FFF + (bits >> 16 & 1))
    return select(isnan(x), 0xFFFFFFFF, even)


def paired_order(width: int) -> list[int]:
    """Which element each component of a paired vector is."""
    return [*range(0, width, 2), *range(1, width, 2)]


@helper
def from_bf16_pairs(bits: Value) -> Value:
    code = Code()
    pairs = code.let("pairs", regrouped(bits, DType.U32))
    why = "The even elements and then the odd ones, an order that takes no shuffle."
    return code.returning(reinterpret(joined([pairs << 16, pairs & 0xFFFF0000]), DType.BF16), why)


@helper
def to_bf16_pairs(x: Value) -> Value:
    code, half = Code(), x.width // 2
    rounded = code.let("rounded", _rounded_to_bf16(code, x))
    evens, odds = (components(rounded, range(first, first + half)) for first in (0, half))
    why = "From the even elements and then the odd ones, back into memory's order."
    return code.returning(regrouped(evens >> 16 | odds & 0xFFFF0000, DType.U16), why)


@helper
def _from_f8(bits: Value, dtype: DType) -> Value:
    """Through f16, whose conversion is an instruction, and has the subnormals."""
    code, shift = Code(), DType.F16.row.fraction_bits - dtype.row.fraction_bits
    wide = code.let("wide", cast(bits, DType.U16))
    half = wide << 8 if shift == 8 else (wide & 0x80) << 8 | (wide & 0x7F) << shift
    if dtype.row.lacks_infinity:
        half = select((wide & 0x7F).equals(0x7F), 0x7E00, half)
    value, scale = cast(_from_f16(half), DType.F32), DType.F16.exponent_bias - dtype.exponent_bias
    result = cast(value * 2.0**scale if scale else value, dtype)
    return code.returning(result, name=f"from_{dtype}")


@helper
def _to_f8(x: Value, dtype: DType) -> Value:
    code, places, bias = Code(), dtype.row.fraction_bits, dtype.exponent_bias
    dropped, size = 23 - places, code.let("size", math("fabs", x))
    bits = code.let("bits", reinterpret(size, DType.U32))
    even = code.let("even", bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1))
    normal = code.let("normal", (even >> dropped) - (127 - bias << places))
    # The last bit of this sum is worth the least subnormal, so adding rounds to one.
    sum_bits = reinterpret(size + 2.0 ** (dropped + 1 - bias), DType.U32)
    subnormal = code.let("subnormal", sum_bits & 0x7F)
    overflow = 0x7F if dtype.row.lacks_infinity else 0x7F & -1 << places
    byte = select(size < 2.0 ** (1 - bias), subnormal, math("min", normal, overflow))
    if not dtype.row.lacks_infinity:
        byte = select(isnan(x), overflow | 1 << places - 1, byte)
    result = cast(code.let("byte", byte) | reinterpret(x, DType.U32) >> 24 & 0x80, DType.U8)
    why = f"To nearest even. Overflow gives {'NaN' if dtype.row.lacks_infinity else 'an infinity'}."
    return code.returning(result, why, name=f"to_{dtype}")


class _Codec(NamedTuple):
    decode: Callable[[Value], Value]
    encode: Callable[[Value], Value]


def _f8_codec(dtype: DType) -> _Codec:
    return _Codec(lambda bits: _from_f8(bits, dtype), lambda x: _to_f8(x, dtype))


_NARROW_FLOATS = complete(
    {DType.F16: _Codec(_from_f16, _to_f16), DType.BF16: _Codec(_from_bf16, _to_bf16)}
    | {dtype: _f8_codec(dtype) for dtype in DType if dtype.is_float and dtype.bits == 8},
    (dtype for dtype in DType if dtype.is_narrow_float),
)
