"""OpenCL C's names for types, numbers and primitives."""

import math
import sys
from array import array

from redfarm_compiler.tree.values import Primitive, Space
from redfarm_model.dtypes import DType
from redfarm_model.tables import complete

_INTEGER_NAMES = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOAT_NAMES = {
    DType.F32: {float.fromhex("0x1.fffffep127"): "FLT_MAX", math.log2(math.e): "M_LOG2E_F"},
    DType.F64: {sys.float_info.max: "DBL_MAX"},
}
SPACES = complete(
    {
        Space.PRIVATE: "",
        Space.LOCAL: "local ",
        Space.GLOBAL: "global ",
        Space.GLOBAL_CONSTANT: "global const ",
    },
    Space,
)
PRIMITIVES = complete(
    {
        Primitive.GROUP: "get_group_id(0)",
        Primitive.THREAD: "get_local_id(0)",
        Primitive.GLOBAL_THREAD: "get_global_id(0)",
        Primitive.GLOBAL_OFFSET: "get_global_offset(0)",
        # The broadcast tells Intel's vectoriser that it is uniform.
        Primitive.SUBGROUP: "sub_group_broadcast(get_sub_group_id(), 0)",
        Primitive.LANE: "get_sub_group_local_id()",
        Primitive.ANY: "any({0})",
        Primitive.COMPONENT: "(({type} *)&{0})[{1}]",
        Primitive.FROM_F16: "vload_half{n}(0, (const half *)&{0})",
        # Nearest-even is the default. Naming it makes NVIDIA's code round in software.
        Primitive.TO_F16: "vstore_half{n}({0}, 0, (half *)&{1})",
        Primitive.TO_BOUNDARY: "({type})(-(size_t)({0} + {1}) / sizeof(*{0}) % {2})",
        # OpenCL's own prefetch does nothing on Intel's runtime.
        Primitive.PREFETCH: "__builtin_prefetch({0} + {1})",
    },
    Primitive,
)
"""`n` is the width, and `type` the result's type."""
BY_FLOAT16 = {
    Primitive.FROM_F16: "__builtin_convertvector(__builtin_astype({0}, {halves}), {type})",
    Primitive.TO_F16: "{1} = __builtin_astype(__builtin_convertvector({0}, {halves}), {type})",
}


def scalar_name(dtype: DType) -> str:
    if dtype.is_float:
        return "double" if dtype is DType.F64 else "float"
    return ("" if dtype.is_signed else "u") + _INTEGER_NAMES[dtype.bits]


def width_suffix(width: int) -> str:
    return str(width) if width > 1 else ""


def number_text(number: float, dtype: DType) -> str:
    if not dtype.is_float:
        return _integer(int(number), dtype)
    if math.isnan(number):
        return "NAN"
    sign, size, real = "-" * (math.copysign(1, number) < 0), abs(float(number)), dtype.widened
    if name := "INFINITY" if size == math.inf else _FLOAT_NAMES[real].get(size):
        return sign + name
    return sign + _digits(size, real) + ("f" if real is DType.F32 else "")


def _integer(number: int, dtype: DType) -> str:
    bounds, name = dtype.integer_range, scalar_name(dtype).upper().replace("SHORT", "SHRT")
    if dtype.is_integer and number == bounds[-1]:
        return f"{name}_MAX"
    if dtype.is_signed and number == bounds[0]:
        return f"{name}_MIN"
    if abs(number) < 1 << 16:
        return f"{number:#x}" if number >= 0x7C00 else str(number)  # such are bits, as a rule
    return f"{number:#x}" + ("" if dtype.is_signed else "U") + ("L" if dtype.bits == 64 else "")


def _digits(size: float, real: DType) -> str:
    fraction, exponent = math.frexp(size)
    if fraction in (0.5, 0.75) and abs(exponent) > (20 if fraction == 0.5 else 19):
        return f"0x1{'.8' * (fraction == 0.75)}p{exponent - 1}"
    if real is DType.F64:
        return repr(size)
    shorter = (float(f"{size:.{count}g}") for count in range(1, 10))
    return repr(next((n for n in shorter if array("f", [n]) == array("f", [size])), size))
