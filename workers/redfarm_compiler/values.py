"""Scalars and vectors in OpenCL C: their types, constants and conversions.

In memory a 16-bit float is a ushort. In a register it is a float that holds a value of its type,
so that no kernel needs 16-bit arithmetic: a float sum or product, rounded again, is the same.
"""

import math
from array import array
from dataclasses import dataclass

from redfarm_compiler.text import operand
from redfarm_compiler.unit import Unit
from redfarm_model.dtypes import DType

_INTEGER_NAMES = {8: "char", 16: "short", 32: "int", 64: "long"}


def memory_type(dtype: DType) -> str:
    return register_type(DType.U16 if dtype.is_half else dtype)


def register_type(dtype: DType) -> str:
    if dtype.is_float:
        return "double" if dtype is DType.F64 else "float"
    return ("" if dtype.is_signed else "u") + _INTEGER_NAMES[dtype.bits]


def literal(value: float, dtype: DType) -> str:
    if dtype.is_float:
        if not math.isfinite(value):
            return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return _digits(float(value), dtype) + ("" if dtype is DType.F64 else "f")
    bounds, name = dtype.integer_range, register_type(dtype).upper().replace("SHORT", "SHRT")
    if dtype.is_integer and value == bounds[-1]:
        return f"{name}_MAX"
    if dtype.is_signed and value == bounds[0]:
        return f"{name}_MIN"
    if abs(value) < 1 << 16:
        return str(value)
    suffix = ("" if dtype.is_signed else "U") + ("L" if dtype.bits == 64 else "")
    return f"{int(value):#x}{suffix}"


def _digits(value: float, dtype: DType) -> str:
    fraction, exponent = math.frexp(value)
    if fraction == 0.5 and abs(exponent) > 20:
        return f"0x1p{exponent - 1}"
    if dtype is DType.F64:
        return repr(value)
    shorter = (float(f"{value:.{count}g}") for count in range(1, 10))
    return repr(next((n for n in shorter if _single(n) == _single(value)), value))


def _single(value: float) -> float:
    return array("f", [value])[0]


@dataclass(frozen=True)
class Values:
    """Writes expressions on `width` values at a time. A width of 1 is a scalar."""

    unit: Unit
    width: int = 1

    @property
    def suffix(self) -> str:
        return str(self.width) if self.width > 1 else ""

    @property
    def scalar(self) -> "Values":
        return Values(self.unit)

    def type(self, dtype: DType) -> str:
        return register_type(dtype) + self.suffix

    def splat(self, scalar: str, dtype: DType) -> str:
        return scalar if self.width == 1 else f"({self.type(dtype)})({scalar})"

    def constant(self, value: float, dtype: DType) -> str:
        """Of exactly this type, so that it can pick among a builtin's overloads."""
        text = literal(value, dtype)
        plain = dtype is DType.I32 or (dtype.is_float and (dtype.bits < 64 or math.isfinite(value)))
        if self.width > 1:
            return self.splat(text, dtype)
        return text if plain else self.cast(text, dtype)

    def iota(self, dtype: DType) -> str:
        """0, 1, 2 and so on, by name."""
        numbers = self.splat(", ".join(map(str, range(self.width))), dtype)
        name = f"IOTA_{self.type(dtype).upper()}"
        return self.unit.define(name, [f"#define {name} ({numbers})"])

    def cast(self, value: str, dtype: DType) -> str:
        """C's own conversion, which wraps integers."""
        if self.width == 1:
            return f"({self.type(dtype)}){operand(value)}"
        return f"convert_{self.type(dtype)}({value})"

    def reinterpret(self, value: str, dtype: DType) -> str:
        return f"as_{self.type(dtype)}({value})"

    def mask(self, condition: str, compared: DType, selected: DType) -> str:
        """A comparison of `compared` values, as the condition of a `?:` on `selected` ones."""
        if self.width == 1 or compared.widened.bits == selected.widened.bits:
            return operand(condition)
        return self.cast(condition, selected.widened.signed)

    def truth(self, condition: str) -> str:
        """A comparison's result as a bool. A true vector component is -1, not 1."""
        return self.cast(condition if self.width == 1 else f"-{operand(condition)}", DType.BOOL)

    def convert(self, value: str, source: DType, target: DType) -> str:
        if target is DType.BOOL and source is not DType.BOOL:
            return self.truth(f"{operand(value)} != {self.constant(0, source)}")
        if target.is_half and source is not target:
            return self.rounded(self._to_float(value, source), target)
        return value if self.type(source) == self.type(target) else self.cast(value, target)

    def rounded(self, value: str, dtype: DType) -> str:
        """The result of arithmetic in a register, rounded to its type."""
        return self.decode(self.encode(value, dtype), dtype) if dtype.is_half else value

    def decode(self, stored: str, dtype: DType) -> str:
        """From memory's form to a register's."""
        if dtype is DType.BOOL:
            return f"min({stored}, {self.constant(1, dtype)})"
        return f"{self._from_half(dtype)}({stored})" if dtype.is_half else stored

    def encode(self, value: str, dtype: DType) -> str:
        if not dtype.is_half:
            return value
        decoding = f"from_{dtype}{self._times}("
        if value.startswith(decoding) and operand(value) == value:
            return value[len(decoding) : -1]
        return f"{self._to_half(dtype)}({value})"

    def stored(self, value: str, source: DType, target: DType) -> str:
        """Converted to `target`, in memory's form."""
        if target.is_half:
            return self.encode(self._to_float(value, source), target)
        return self.convert(value, source, target)

    def to_bits(self, value: str, dtype: DType) -> str:
        """As the unsigned integer of its width."""
        if dtype.is_half or memory_type(dtype) == register_type(dtype.unsigned):
            return self.encode(value, dtype)
        return self.reinterpret(value, dtype.unsigned)

    def from_bits(self, bits: str, dtype: DType) -> str:
        if dtype.is_half:
            return self.decode(bits, dtype)
        unchanged = register_type(dtype) == register_type(dtype.unsigned)
        return bits if unchanged else self.reinterpret(bits, dtype)

    def _to_float(self, value: str, source: DType) -> str:
        if source is not DType.F64:
            return self.convert(value, source, DType.F32)
        real, bits, one = self.type(DType.F32), self.type(DType.I32), self.constant(1, DType.I32)
        back = self.cast("near", DType.F64)
        body = [
            f"const {real} near = {self.cast('x', DType.F32)};",
            f"{bits} bits = {self.reinterpret('near', DType.I32)};",
            f"bits = {self.mask(f'fabs({back}) > fabs(x)', source, DType.I32)} ? bits - 1 : bits;",
            f"bits = {self.mask(f'{back} != x', source, DType.I32)} ? bits | {one} : bits;",
            f"return {self.reinterpret('bits', DType.F32)};",
        ]
        why = "Rounds to odd, so that the next rounding gives what one rounding would."
        name = f"to_odd_float{self.suffix}"
        return f"{self.unit.function(real, name, f'{self.type(source)} x', body, why)}({value})"

    def _from_half(self, dtype: DType) -> str:
        if dtype is DType.BF16:
            value = self.reinterpret(f"{self.cast('bits', DType.U32)} << 16", DType.F32)
        elif self.unit.target.has_f16:
            self.unit.pragma("EXTENSION cl_khr_fp16 : enable")
            value = self.cast(f"as_half{self.suffix}(bits)", DType.F32)
        else:
            value = f"vload_half{self.suffix}(0, (const half *)&bits)"
        name, parameter = f"from_{dtype}{self._times}", f"{self.type(DType.U16)} bits"
        return self.unit.function(self.type(DType.F32), name, parameter, [f"return {value};"])

    def _to_half(self, dtype: DType) -> str:
        stored, word = self.type(DType.U16), self.type(DType.U32)
        if dtype is DType.BF16:
            body = [
                f"const {word} bits = {self.reinterpret('x', DType.U32)};",
                f"const {word} even = bits + 0x7fffu + (bits >> 16 & 1u);",
                f"return {self.cast('(isnan(x) ? bits | 0x400000u : even) >> 16', DType.U16)};",
            ]
        else:
            # Nearest-even is the default. Naming it makes NVIDIA's code round in software.
            store = f"vstore_half{self.suffix}(x, 0, (half *)&bits);"
            body = [f"{stored} bits;", store, "return bits;"]
        name = f"to_{dtype}{self._times}"
        return self.unit.function(stored, name, f"{self.type(DType.F32)} x", body)

    @property
    def _times(self) -> str:
        return f"x{self.width}" if self.width > 1 else ""
