"""The 13 combining kinds."""

import math
from collections.abc import Sequence

from redfarm_compiler.operators.base import Element, Field, Final, Operator
from redfarm_compiler.text import operand
from redfarm_compiler.values import Values, memory_type
from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind

_SYMBOLS = {Kind.ADD: "+", Kind.MUL: "*", Kind.AND: "&", Kind.OR: "|", Kind.XOR: "^"}


class Infix(Operator):
    """add, mul, and, or and xor. Integers are folded unsigned, since signed overflow is
    undefined and the compilers act on that."""

    def __init__(self, kind: Kind, dtype: DType) -> None:
        self._kind, self._dtype = kind, dtype
        self._state = dtype.unsigned if dtype.is_integer else dtype
        self.fields = (Field("value", self._state),)
        self.rounds = dtype.is_float
        # A builtin on floats would not round to 16 bits after each step.
        self.builtin = None if dtype.is_half else kind.value

    def identity(self, values: Values) -> str:
        if self._kind is Kind.AND:
            return values.constant(self._state.integer_range[-1], self._state)
        return values.constant(int(self._kind is Kind.MUL), self._state)

    def lift(self, values: Values, element: Element) -> str:
        return values.convert(element.value, self._dtype, self._state)

    def combine(self, values: Values, left: str, right: str) -> str:
        promoted = values.width == 1 and self._state.bits < 32 and not self._state.is_float
        if promoted and self._kind is Kind.MUL:
            left = values.cast(left, DType.U32)
        result = f"{operand(left)} {_SYMBOLS[self._kind]} {operand(right)}"
        return values.cast(result, self._state) if promoted else values.rounded(result, self._state)

    def absorb(self, values: Values, state: str, other: str) -> str:
        if self._state.is_half or (self._state is DType.U16 and self._kind is Kind.MUL):
            return super().absorb(values, state, other)
        return f"{state} {_SYMBOLS[self._kind]}= {other};"

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(values.convert(state, self._state, self._dtype), self._dtype)]


class IntegerExtreme(Operator):
    """minsi, maxsi, minui and maxui. The kind, not the type, says how the bits compare."""

    def __init__(self, kind: Kind, dtype: DType) -> None:
        self._dtype = dtype
        self._state = dtype.signed if kind.endswith("si") else dtype.unsigned
        self.fields = (Field("value", self._state),)
        self.builtin = kind[:3]

    def identity(self, values: Values) -> str:
        bounds = self._state.integer_range
        return values.constant(bounds[-1] if self.builtin == "min" else bounds[0], self._state)

    def lift(self, values: Values, element: Element) -> str:
        return values.convert(element.value, self._dtype, self._state)

    def combine(self, values: Values, left: str, right: str) -> str:
        return f"{self.builtin}({left}, {right})"

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(values.convert(state, self._state, self._dtype), self._dtype)]


_INFINITY_BITS = {DType.F16: 0x7C00, DType.BF16: 0x7F80, DType.F32: 0x7F800000}


class FloatExtreme(Operator):
    """minimumf, maximumf, minnumf and maxnumf, on integer keys that sort as the floats do.

    OpenCL's float min and max leave NaN and the sign of zero open, and real devices differ.
    """

    def __init__(self, kind: Kind, dtype: DType) -> None:
        self._dtype, self._key = dtype, dtype.signed
        self._nan_wins = kind in (Kind.MINIMUMF, Kind.MAXIMUMF)
        self.fields = (Field("key", self._key),)
        self.builtin = kind[:3]

    def identity(self, values: Values) -> str:
        loser = math.inf if self.builtin == "min" else -math.inf
        if not self._dtype.is_half:
            value = values.constant(loser if self._nan_wins else math.nan, self._dtype)
            return self.lift(values, Element(value))
        infinity = _INFINITY_BITS[self._dtype]
        bits = (infinity | 0x8000 * (loser < 0)) if self._nan_wins else 0x7FFF
        return f"{self._to_key(values)}({values.splat(f'{bits:#x}', DType.U16)})"

    def lift(self, values: Values, element: Element) -> str:
        return f"{self._to_key(values)}({values.encode(element.value, self._dtype)})"

    def _to_key(self, values: Values) -> str:
        key, bounds = self._key, self._key.integer_range
        nan_is_highest = self._nan_wins == (self.builtin == "max")
        nan_key = values.constant(bounds[-1] if nan_is_highest else bounds[0], key)
        magnitude = values.constant(bounds[-1], key)
        infinity = values.constant(_INFINITY_BITS.get(self._dtype, 0x7FF << 52), key)
        bits = values.reinterpret("x", key)
        is_nan = f"(bits & {magnitude}) > {infinity}" if self._dtype.is_half else "isnan(x)"
        body = [
            f"const {values.type(key)} bits = {bits};",
            f"return {is_nan} ? {nan_key} : {self._flipped(values, 'bits')};",
        ]
        why = "An integer that sorts as x does, with -0 below +0. NaN always "
        why += "wins." if self._nan_wins else "loses."
        parameter = f"{memory_type(self._dtype)}{values.suffix} x"
        name = f"to_key{values.suffix}"
        return values.unit.function(values.type(key), name, parameter, body, why)

    def combine(self, values: Values, left: str, right: str) -> str:
        return f"{self.builtin}({left}, {right})"

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        bits = self._flipped(values, "key")
        if self._dtype.is_half:
            value = values.decode(values.cast(bits, DType.U16), self._dtype)
        else:
            value = values.reinterpret(bits, self._dtype)
        name = values.unit.function(
            values.type(self._dtype),
            f"from_key{values.suffix}",
            f"{values.type(self._key)} key",
            [f"return {value};"],
        )
        return [Final(f"{name}({state})", self._dtype)]

    def _flipped(self, values: Values, bits: str) -> str:
        """Reverses the order of the negative numbers; it is its own inverse."""
        magnitude = values.constant(self._key.integer_range[-1], self._key)
        return f"{bits} ^ ({bits} >> {self._key.bits - 1} & {magnitude})"
