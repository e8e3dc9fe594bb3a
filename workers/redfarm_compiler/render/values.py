"""Values as text, with the brackets and casts that C needs and no others."""

from itertools import count
from typing import Protocol

from redfarm_compiler.render.spelling import (
    BY_FLOAT16,
    PRIMITIVES,
    SPACES,
    number_text,
    width_suffix,
)
from redfarm_compiler.tree import values as tree
from redfarm_compiler.tree.index import INDEX, Index
from redfarm_compiler.tree.statements import Call, Function
from redfarm_compiler.tree.values import Primitive, Record, Type, Value
from redfarm_model.dtypes import DType
from redfarm_model.target import Family, Target

_ATOM, _UNARY, _CHOICE = 15, 14, 3
_BINDING = {"*": 13, "/": 13, "%": 13, "+": 12, "-": 12, "<<": 11, ">>": 11, "==": 9, "!=": 9}
_BINDING |= {"<": 9, "<=": 9, ">": 9, ">=": 9, "&": 8, "^": 7, "|": 6, "&&": 5, "||": 4}

Text = tuple[str, int]
"""With how tightly it binds."""


class Definitions(Protocol):
    """Where the things that values name are defined, once for a source file."""

    target: Target

    def type_name(self, kind: Type | Record) -> str: ...
    def function_name(self, function: Function) -> str: ...
    def collective(self, value: tree.Collective, operands: list[str]) -> str: ...
    def float16_vector(self, width: int) -> str: ...
    def macro(self, name: str, text: str) -> str: ...
    def enable(self, extension: str) -> None: ...


class ValueWriter:
    """For one function, whose indices have the type `index`."""

    def __init__(self, definitions: Definitions, index: DType) -> None:
        self._definitions, self._index = definitions, Type(index)
        self.constants: dict[str, int | str] = {}
        """Each is a number, or the text that computes it from the arguments and earlier ones."""

    def type_name(self, kind: Type | Record) -> str:
        return self._definitions.type_name(self._index if kind is INDEX else kind)

    def text(self, value: Value, binding: int = 0) -> str:
        """Where C will convert it to its type. In brackets if it binds less than `binding`."""
        return _bracketed(self._written(value), binding)

    def typed(self, value: Value, binding: int = 0) -> str:
        """Of exactly its type, so that it can pick among a builtin's overloads."""
        known = isinstance(value, Index) and value.known is not None  # and so an int, as a rule
        value = self._unwrapped(value)
        if value.width > 1 or isinstance(value.type, Record):
            return self.text(value, binding)
        if value.type is INDEX:
            exact = not known or self._index.dtype is DType.I32
        elif isinstance(value, tree.Literal):
            exact = value.dtype.widened in (DType.I32, DType.F32)
            exact |= value.dtype is DType.F64 and abs(value.number) < float("inf")
        else:
            exact = not (_promoted(value) and not _may_spill(value))
        return _bracketed(self._written(value) if exact else self._cast(value, value.type), binding)

    def beside(self, value: Value, other: Value, binding: int = 0) -> str:
        """As an operand beside `other`, which gives a plain number its type."""
        value = self._unwrapped(value)
        if not isinstance(value, tree.Literal) or value.type is INDEX:
            return self.text(value, binding)
        narrow_vector = value.width > 1 and value.dtype.widened.bits < 32
        if narrow_vector or isinstance(other, tree.Literal):
            return self.typed(value, binding)
        return _bracketed(_number(value), binding)

    def store(self, place: tree.Memory, value: Value) -> str:
        if place.streamed and place.aligned and place.width > 1:
            pointer = f"(global {self.type_name(place.type)} *)({self._pointer(place)})"
            return f"__builtin_nontemporal_store({self.typed(value)}, {pointer})"
        if place.width == 1 or self._as_one_access(place):
            return f"{self.text(place)} = {self.text(value)}"
        return f"vstore{place.width}({self.typed(value)}, 0, {self._pointer(place)})"

    def _unwrapped(self, value: Value) -> Value:
        """Without what leaves no mark in the text."""
        while isinstance(value, Index) or (
            isinstance(value, tree.Cast)
            and value.operands[0].type is not INDEX
            and self.type_name(value.type) == self.type_name(value.operands[0].type)
        ):
            value = value.operands[0]
        return value

    def _written(self, value: Value) -> Text:
        value = self._unwrapped(value)
        operands, definitions = value.operands, self._definitions
        match value:
            case tree.Variable():
                return value.name, _ATOM
            case tree.Infix() | tree.Prefix() if _promoted(value) and _may_spill(value):
                return f"({self.type_name(value.type)})({self._operation(value)[0]})", _UNARY
            case tree.Infix() | tree.Prefix():
                return self._operation(value)
            case tree.Literal() if value.width == 1:
                return _number(value)
            case tree.Literal():
                return f"({self.type_name(value.type)})({_number(value)[0]})", _UNARY
            case tree.Constant(operands=(held,)) if value.type is INDEX:
                meaning = int(held.number) if isinstance(held, tree.Literal) else self.text(held)
                # Two passes of one kernel may each have their own.
                names = (f"{value.name}_{n}" if n > 1 else value.name for n in count(1))
                fits = (n for n in names if self.constants.setdefault(n, meaning) == meaning)
                return next(fits), _ATOM
            case tree.Constant():
                name = f"{value.name}_{self.type_name(value.type).upper()}"
                return definitions.macro(name, self.text(operands[0])), _ATOM
            case tree.Item():
                return f"{self.text(operands[0])}[{self.text(operands[1])}]", _ATOM
            case tree.Member(key=key):
                member = key if isinstance(key, str) else "s" + "".join(f"{n:x}" for n in key)
                return f"{self.text(operands[0], _ATOM)}.{member}", _ATOM
            case tree.Memory():
                return self._load(value), _ATOM
            case tree.Select(operands=(condition, a, b)):
                arms = f"{self.beside(a, b, _CHOICE + 1)} : {self.beside(b, a, _CHOICE)}"
                return f"{self.text(condition, _CHOICE + 1)} ? {arms}", _CHOICE
            case tree.Cast(same_bits=True):
                return f"as_{self.type_name(value.type)}({self.typed(operands[0])})", _ATOM
            case tree.Cast():
                return self._cast(operands[0], value.type)
            case tree.Compose():
                parts = ", ".join(map(self.text, operands))
                parts = f"{{{parts}}}" if isinstance(value.type, Record) else f"({parts})"
                return f"({self.type_name(value.type)}){parts}", _UNARY
            case tree.Math():
                return f"{value.name}({', '.join(map(self.typed, operands))})", _ATOM
            case Call():
                arguments = ", ".join(map(self.text, operands))
                return f"{definitions.function_name(value.function)}({arguments})", _ATOM
            case tree.Collective():
                return definitions.collective(value, [self.typed(o) for o in operands]), _ATOM
            case tree.Intrinsic():
                return self._intrinsic(value), _ATOM
        raise TypeError(f"{type(value).__name__} has no spelling")

    def _operation(self, value: tree.Infix | tree.Prefix) -> Text:
        symbol = value.symbol
        if isinstance(value, tree.Prefix):
            inner = self._written(value.operands[0])
            return symbol + _bracketed(inner, _UNARY + (inner[0][0] == symbol)), _UNARY
        (a, b), binding = value.operands, _BINDING[symbol]
        # Operators whose order few remember get brackets all the same.
        mixed = _UNARY if binding in (6, 7, 8, 11) else {9: 12, 4: 6}.get(binding, binding)
        left = binding if self._symbol(a) == symbol and binding != 9 else mixed
        sums = symbol == "+" == self._symbol(b) and isinstance(b, Index)
        right = binding if sums else max(mixed, binding + 1)
        first = self.typed(a, left) if binding == 11 and self._is_number(a) else ""
        if _promoted(value) and symbol == "*" and value.dtype.bits == 16:
            first = f"(uint){self.text(a, _UNARY)}"  # as an int, the product may overflow
        second = _number(b)[0] if binding == 11 and isinstance(b, tree.Literal) else ""
        first, second = first or self.beside(a, b, left), second or self.beside(b, a, right)
        return f"{first} {symbol} {second}", binding

    def _symbol(self, value: Value) -> str:
        return inner.symbol if isinstance(inner := self._unwrapped(value), tree.Infix) else ""

    def _is_number(self, value: Value) -> bool:
        return isinstance(self._unwrapped(value), tree.Literal)

    def _cast(self, value: Value, kind: Type | Record) -> Text:
        if kind.width == 1:
            return f"({self.type_name(kind)}){self.text(value, _UNARY)}", _UNARY
        return f"convert_{self.type_name(kind)}({self.text(value)})", _ATOM

    def _intrinsic(self, value: tree.Intrinsic) -> str:
        operands, width = value.operands, width_suffix(value.width)
        texts, kind = [self.text(operand) for operand in operands], self.type_name(value.type)
        target = self._definitions.target
        if value.primitive in BY_FLOAT16 and width and target.has_float16 and not target.has_f16:
            halves = self._definitions.float16_vector(value.width)
            return BY_FLOAT16[value.primitive].format(*texts, halves=halves, type=kind)
        if value.primitive is Primitive.FROM_F16 and target.has_f16:
            self._definitions.enable("cl_khr_fp16")
            bits = f"as_half{width}({texts[0]})"
            return f"convert_{kind}({bits})" if width else f"({kind}){bits}"
        return PRIMITIVES[value.primitive].format(*texts, n=width, type=kind)

    def _as_one_access(self, place: tree.Memory) -> bool:
        """For NVIDIA, vload is scalar loads; only an aligned cast gives one 128-bit load."""
        return place.aligned and self._definitions.target.family is Family.GPU

    def _load(self, place: tree.Memory) -> str:
        buffer, offset = place.operands
        if place.width == 1:
            return f"{self.text(buffer)}[{self.text(offset)}]"
        if not self._as_one_access(place):
            return f"vload{place.width}(0, {self._pointer(place)})"
        assert isinstance(buffer, tree.Variable)
        pointer = self._pointer(place)
        pointer = pointer if pointer == buffer.name else f"({pointer})"
        return f"(({SPACES[buffer.space]}{self.type_name(place.type)} *){pointer})[0]"

    def _pointer(self, place: tree.Memory) -> str:
        buffer, offset = place.operands
        if isinstance(offset, Index) and offset.known == 0:
            return self.text(buffer)
        return f"{self.text(buffer)} + {self.text(offset, 12 + (self._symbol(offset) == '-'))}"


def _bracketed(text: Text, binding: int) -> str:
    return text[0] if text[1] >= binding else f"({text[0]})"


def _number(value: tree.Literal) -> Text:
    text = str(value.number) if value.type is INDEX else number_text(value.number, value.dtype)
    return text, _UNARY if text[0] == "-" else _ATOM


def _promoted(value: Value) -> bool:
    """Whether C computes it as an int, which is wider than its type."""
    computed = isinstance(value, tree.Infix | tree.Prefix | tree.Select)
    return computed and value.width == 1 and value.dtype.widened.bits < 32


def _may_spill(value: Value) -> bool:
    """Whether that int can lie outside its type's range."""
    return isinstance(value, tree.Infix | tree.Prefix) and value.symbol in (
        "+",
        "-",
        "*",
        "<<",
        "~",
    )
