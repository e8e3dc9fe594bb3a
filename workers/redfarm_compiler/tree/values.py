"""Typed values. Python's operators build them, and a plain number takes its neighbour's type.

`==` compares nodes by identity, so a comparison of values is `equals` or `differs`.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, Any

from redfarm_model.dtypes import DType
from redfarm_model.target import Form


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar, or a vector of `width` of them. A narrow float is held as the f32 it equals."""

    dtype: DType
    width: int = 1


@dataclass(frozen=True, slots=True)
class Record:
    """A struct, whose members all have one width."""

    name: str
    members: tuple[tuple[str, DType], ...]
    width: int = 1


class Space(Enum):
    PRIVATE = auto()
    LOCAL = auto()
    GLOBAL = auto()
    GLOBAL_CONSTANT = auto()


def _infix(symbol: str, *, swapped: bool = False) -> Any:
    def build(self: "Value", other: "Operand") -> "Value":
        return infix(symbol, other, self) if swapped else infix(symbol, self, other)

    return build


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    type: Type | Record
    operands: tuple["Value", ...]

    @property
    def width(self) -> int:
        return self.type.width

    @property
    def dtype(self) -> DType:
        assert isinstance(self.type, Type)
        return self.type.dtype

    def like(self, other: "Operand") -> "Value":
        """A number as a value of this type."""
        return other if isinstance(other, Value) else literal(other, self.dtype, self.width)

    def __getitem__(self, key: "str | Operand") -> "Value":
        """A record's member, or an array's element."""
        if isinstance(key, str):
            assert isinstance(self.type, Record)
            members = dict(self.type.members)
            if isinstance(self, Compose):
                return self.operands[list(members).index(key)]
            return Member(Type(members[key], self.width), (self,), key)
        return Item(self.type, (self, key if isinstance(key, Value) else literal(key, DType.I32)))

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value has no truth until the kernel runs")

    if TYPE_CHECKING:

        def _binary(self, other: "Operand") -> "Value": ...

        __add__ = __sub__ = __mul__ = __truediv__ = __mod__ = __rsub__ = _binary
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = equals = differs = _binary
    else:
        __add__, __sub__, __mul__, __truediv__, __mod__ = map(_infix, "+-*/%")
        __and__, __or__, __xor__, __lshift__, __rshift__ = map(_infix, ("&", "|", "^", "<<", ">>"))
        __lt__, __le__, __gt__, __ge__ = map(_infix, ("<", "<=", ">", ">="))
        equals, differs, __rsub__ = _infix("=="), _infix("!="), _infix("-", swapped=True)

    def __neg__(self) -> "Value":
        return Prefix(self.type, (self,), "-")

    def __invert__(self) -> "Value":
        return Prefix(self.type, (self,), "~")


Operand = Value | float
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True, slots=True, eq=False)
class Literal(Value):
    number: float


@dataclass(frozen=True, slots=True, eq=False)
class Constant(Value):
    """By name, a value that is the same throughout a launch. Its operand is that value."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Variable(Value):
    """With `sizes` it is an array of its type, and in global memory it is a buffer of them."""

    name: str
    sizes: tuple[Value, ...] = ()
    space: Space = Space.PRIVATE
    volatile: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Infix(Value):
    symbol: str


@dataclass(frozen=True, slots=True, eq=False)
class Prefix(Value):
    symbol: str


@dataclass(frozen=True, slots=True, eq=False)
class Select(Value):
    """A condition, the value if it holds, and the value if not."""


@dataclass(frozen=True, slots=True, eq=False)
class Cast(Value):
    """C's conversion, which wraps integers; or with `same_bits`, the bits read as another type."""

    same_bits: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Compose(Value):
    """A record of its members, or a vector of its components or of one scalar."""


@dataclass(frozen=True, slots=True, eq=False)
class Member(Value):
    """Of a record by name, or components of a vector by their numbers."""

    key: str | tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Item(Value):
    """An array, and a subscript."""


@dataclass(frozen=True, slots=True, eq=False)
class Memory(Value):
    """A buffer and an offset: the elements from there, to load or to assign to."""

    aligned: bool
    streamed: bool = False
    """Whether a store should go past the caches."""


class Primitive(Enum):
    """What a device does by itself, beside the functions that a `Math` names."""

    GROUP = auto()
    THREAD = auto()
    GLOBAL_THREAD = auto()
    GLOBAL_OFFSET = auto()  # 0 in every launch
    SUBGROUP = auto()
    LANE = auto()
    ANY = auto()  # whether a condition holds in any component
    COMPONENT = auto()  # of a vector variable, by an index that need not be a literal
    FROM_F16 = auto()  # a variable that holds the bits
    TO_F16 = auto()  # a float, and the variable that gets the bits
    TO_BOUNDARY = auto()  # a buffer, an offset and a width: the elements before an aligned vector
    PREFETCH = auto()  # a buffer, and an offset, which may be past its end


@dataclass(frozen=True, slots=True, eq=False)
class Intrinsic(Value):
    primitive: Primitive


@dataclass(frozen=True, slots=True, eq=False)
class Math(Value):
    """A function of C's mathematics, on operands of one type."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Collective(Value):
    """A reduction over `cluster` lanes; or a shuffle of a word, and the lanes' distance by xor."""

    form: Form
    operation: str = ""
    cluster: int = 0


def literal(number: float, dtype: DType, width: int = 1) -> Value:
    return Literal(Type(dtype, width), (), number)


@cache
def mask_type(compared: Type) -> Type:
    """Of a comparison. True is 1 in a scalar, and all bits set in a vector's component."""
    return Type(compared.dtype.widened.signed if compared.width > 1 else DType.I32, compared.width)


def infix(symbol: str, left: Operand, right: Operand) -> Value:
    a, b = same_type(left, right)
    kind = Type(a.dtype.widened, max(a.width, b.width))
    return Infix(mask_type(kind) if symbol in COMPARISONS else kind, (a, b), symbol)


def same_type(*operands: Operand) -> tuple[Value, ...]:
    """With each plain number given the type of the first value among them."""
    model = next(operand for operand in operands if isinstance(operand, Value))
    return tuple(map(model.like, operands))
