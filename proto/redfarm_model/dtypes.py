"""Element types."""

from enum import StrEnum

from redfarm_model.names import parse_choice


class DType(StrEnum):
    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"

    @property
    def bits(self) -> int:
        """Bits in memory. A bool is one byte, and any byte but 0 is true."""
        return 8 if self is DType.BOOL else int(self.lstrip("biuf"))

    @property
    def itemsize(self) -> int:
        return self.bits // 8

    @property
    def is_float(self) -> bool:
        return "f" in self

    @property
    def is_integer(self) -> bool:
        return self[0] in "iu"

    @property
    def is_signed(self) -> bool:
        """True for the signed integers only."""
        return self[0] == "i"

    @property
    def is_half(self) -> bool:
        return self in (DType.F16, DType.BF16)

    @property
    def signed(self) -> "DType":
        """The signed integer of the same width."""
        return DType(f"i{self.bits}")

    @property
    def unsigned(self) -> "DType":
        """The unsigned integer of the same width."""
        return DType(f"u{self.bits}")

    @property
    def widened(self) -> "DType":
        """f32 for the 16-bit floats; any other type is itself."""
        return DType.F32 if self.is_half else self

    @property
    def integer_range(self) -> range:
        lowest = -(1 << self.bits - 1) if self.is_signed else 0
        return range(2) if self is DType.BOOL else range(lowest, lowest + (1 << self.bits))

    @property
    def numpy_name(self) -> str:
        """The name that `numpy.dtype` takes, once `ml_dtypes` is imported."""
        if self is DType.BOOL:
            return "bool"
        family = {"i": "int", "u": "uint", "f": "float", "b": "bfloat"}[self[0]]
        return f"{family}{self.bits}"


_OTHER_NAMES = {dtype.numpy_name: dtype for dtype in DType} | {
    "half": DType.F16,
    "single": DType.F32,
    "double": DType.F64,
    "i1": DType.BOOL,
}


def parse_dtype(name: str, field: str = "dtype") -> DType:
    return _OTHER_NAMES.get(name.strip().lower()) or parse_choice(DType, name, field)
