"""The 13 combining kinds."""

from collections.abc import Sequence
from math import inf, nan

from redfarm_compiler.conversions import convert, encode, from_bits, memory_dtype
from redfarm_compiler.operators.base import Element, Field, Operator
from redfarm_compiler.tree.building import cast, isnan, math, reinterpret, select
from redfarm_compiler.tree.code import Code, helper
from redfarm_compiler.tree.values import Value, infix, literal
from redfarm_model.dtypes import DType, integer_type
from redfarm_model.kinds import Kind
from redfarm_model.reduction import AccForm, Reduction
from redfarm_model.target import Family, Target

_SYMBOLS = {Kind.ADD: "+", Kind.MUL: "*", Kind.AND: "&", Kind.OR: "|", Kind.XOR: "^"}


class Infix(Operator):
    """add, mul, and, or and xor. Integers are folded unsigned, since signed overflow is
    undefined and the compilers act on that."""

    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        kind, dtype = reduction.fold.kind, reduction.fold.acc_dtype
        self._symbol, self._dtype = _SYMBOLS[kind], dtype
        self._state = dtype.unsigned if dtype.is_integer else dtype
        start = self._state.integer_range[-1] if kind is Kind.AND else int(kind is Kind.MUL)
        # A builtin on floats would not round to 16 bits after each step.
        builtin = kind.value if dtype.widened is dtype else None
        self.fields = (Field("value", self._state, start, builtin),)
        self.rounds = dtype.is_float

    def lift(self, element: Element) -> Value:
        return convert(element.value, self._state)

    def combine(self, a: Value, b: Value) -> Value:
        return convert(infix(self._symbol, a, b), self._state)

    def finalise(self, state: Value) -> Sequence[Value]:
        return [convert(state, self._dtype)]


class IntegerExtreme(Operator):
    """minsi, maxsi, minui and maxui. The kind, not the type, says how the bits compare."""

    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        row, self._dtype = reduction.fold.kind.row, reduction.fold.acc_dtype
        assert row.compares_as
        self._state = integer_type(row.compares_as, self._dtype.bits)
        self._function = "max" if row.largest else "min"
        start = self._state.integer_range[row.largest - 1]
        self.fields = (Field("value", self._state, start, self._function),)

    def lift(self, element: Element) -> Value:
        return convert(element.value, self._state)

    def combine(self, a: Value, b: Value) -> Value:
        return math(self._function, a, b)

    def finalise(self, state: Value) -> Sequence[Value]:
        return [convert(state, self._dtype)]


class FloatExtreme(Operator):
    """minimumf, maximumf, minnumf and maxnumf, on integer keys that sort as the floats do.

    OpenCL's float min and max leave NaN and the sign of zero open, and real devices differ.
    """

    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        self._row, self._dtype = reduction.fold.kind.row, compared_type(reduction, target)
        self._key = self._dtype.signed
        self._magnitude = self._key.integer_range[-1]
        self._infinity = self._magnitude & -1 << self._dtype.row.fraction_bits
        self._function = "max" if self._row.largest else "min"
        self.fields = (Field("key", self._key, builtin=self._function),)

    def identity(self, width: int) -> Value:
        stored, largest = memory_dtype(self._dtype), self._row.largest
        if stored.is_float:
            loser = nan if self._row.skips_nan else -inf if largest else inf
        else:
            sign = (self._magnitude + 1) * largest
            loser = self._magnitude if self._row.skips_nan else self._infinity | sign
        return self._to_key(literal(loser, stored, width))

    def lift(self, element: Element) -> Value:
        return self._to_key(encode(element.value, self._dtype))

    def combine(self, a: Value, b: Value) -> Value:
        return math(self._function, a, b)

    def finalise(self, state: Value) -> Sequence[Value]:
        return [self._from_key(state)]

    @helper
    def _to_key(self, x: Value) -> Value:
        code, fate = Code(), "loses" if self._row.skips_nan else "wins"
        bits = code.let("bits", reinterpret(x, self._key))
        why = (
            f"An integer that sorts as x does, with -0 below +0. NaN always {fate}: those at the "
            "other end wrap around."
        )
        return code.returning(self._turned(self._flipped(bits), self._row.skips_nan), why)

    @helper
    def _from_key(self, key: Value) -> Value:
        code, narrow = Code(), self._dtype.widened is not self._dtype
        bits = self._flipped(code.let("bits", self._turned(key, not self._row.skips_nan)))
        x = code.let(
            "x", from_bits(cast(bits, self._key.unsigned) if narrow else bits, self._dtype)
        )
        return code.returning(select(isnan(x), nan, x))

    def _turned(self, key: Value, towards_winner: bool) -> Value:
        """Moved by the number of NaNs that have one sign."""
        symbol = "+" if towards_winner == self._row.largest else "-"
        turned = infix(
            symbol, reinterpret(key, self._key.unsigned), self._magnitude - self._infinity
        )
        return reinterpret(turned, self._key)

    def _flipped(self, bits: Value) -> Value:
        """Reverses the order of the negative numbers; it is its own inverse."""
        return bits ^ (bits >> self._key.bits - 1 & self._magnitude)


def compared_type(reduction: Reduction, target: Target) -> DType:
    """Widening changes no order, so narrow floats are compared as they lie in memory.

    One with no infinity has no identity to start from. A GPU keeps a softmax's row widened.
    """
    stored, mapped = reduction.inputs[0].dtype, reduction.fold.map
    plain = mapped is None or (mapped.text == "x" and target.family is not Family.GPU)
    unchanged = plain and reduction.acc is AccForm.NONE
    widened = stored.is_narrow_float and reduction.fold.acc_dtype is DType.F32
    return (
        stored
        if unchanged and widened and not stored.row.lacks_infinity
        else reduction.fold.acc_dtype
    )
