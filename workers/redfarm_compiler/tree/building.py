"""Builds the values that Python has no operator for."""

from collections.abc import Sequence
from functools import reduce

from redfarm_compiler.tree.values import (
    COMPARISONS,
    Cast,
    Collective,
    Compose,
    Constant,
    Infix,
    Intrinsic,
    Literal,
    Math,
    Member,
    Operand,
    Prefix,
    Primitive,
    Select,
    Type,
    Value,
    literal,
    mask_type,
    same_type,
)
from redfarm_model.dtypes import DType
from redfarm_model.target import Form


def cast(value: Value, dtype: DType) -> Value:
    kind = Type(dtype, value.width)
    return value if value.type == kind else Cast(kind, (value,))


def reinterpret(value: Value, dtype: DType) -> Value:
    kind = Type(dtype, value.width)
    return value if value.type == kind else Cast(kind, (value,), same_bits=True)


def regrouped(vector: Value, dtype: DType) -> Value:
    """Its bits as more or fewer integers."""
    width = vector.width * vector.dtype.bits // dtype.bits
    return Cast(Type(dtype, width), (vector,), same_bits=True)


def joined(parts: Sequence[Value]) -> Value:
    """One vector of all their components."""
    kind = Type(parts[0].dtype, sum(part.width for part in parts))
    return Compose(kind, tuple(parts)) if parts[1:] else parts[0]


def splat(value: Value, width: int) -> Value:
    """A scalar in every component."""
    return value if value.width == width else Compose(Type(value.dtype, width), (value,))


def iota(dtype: DType, width: int) -> Value:
    """0, 1, 2 and so on."""
    numbers = Compose(Type(dtype, width), tuple(literal(n, dtype) for n in range(width)))
    return Constant(numbers.type, (numbers,), "IOTA")


def components(vector: Value, numbers: Sequence[int]) -> Value:
    return Member(Type(vector.dtype, len(numbers)), (vector,), tuple(numbers))


def intrinsic(primitive: Primitive, kind: Type, *operands: Value) -> Value:
    return Intrinsic(kind, operands, primitive)


def math(name: str, *operands: Operand) -> Value:
    values = same_type(*operands)
    kind = Type(values[0].dtype.widened, values[0].width)
    return Math(mask_type(kind) if name in ("isnan", "isinf", "isfinite") else kind, values, name)


def isnan(value: Value) -> Value:
    return math("isnan", value)


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    a, b = same_type(chosen, otherwise)
    if condition.width > 1:
        condition = cast(condition, a.dtype.widened.signed)
    return Select(b.type if isinstance(a, Literal) else a.type, (condition, a, b))


def both(*conditions: Value) -> Value:
    return reduce(lambda a, b: Infix(a.type, (a, _as_mask(b, a)), "&&"), conditions)


def either(*conditions: Value) -> Value:
    return reduce(lambda a, b: Infix(a.type, (a, _as_mask(b, a)), "||"), conditions)


def unless(condition: Value) -> Value:
    return Prefix(condition.type, (condition,), "!")


def anywhere(condition: Value) -> Value:
    """Whether it holds in any component."""
    whole = Type(DType.I32)
    return condition if condition.width == 1 else intrinsic(Primitive.ANY, whole, condition)


def _as_mask(condition: Value, model: Value) -> Value:
    return condition if condition.width == 1 else cast(condition, model.dtype)


def shuffle(bits: Value, word: DType, distance: Value) -> Value:
    """The word held by the lane whose number is this one's xor `distance`."""
    return Collective(Type(word), (bits, distance), Form.SHUFFLE)


def holds(truth: Value) -> Value:
    """A bool as a condition. One that was made of a comparison is that again."""
    match truth:
        case Cast(operands=(Prefix(operands=(Infix() as test,)),)) if test.symbol in COMPARISONS:
            return test
    return truth if truth.width == 1 else truth.differs(0)


def component(vector: Value, number: Value) -> Value:
    """Of a variable, so that it can be assigned to. `number` need not be a literal."""
    return intrinsic(Primitive.COMPONENT, Type(vector.dtype), vector, number)
