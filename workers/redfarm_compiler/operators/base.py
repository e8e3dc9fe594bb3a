"""An operator: a state, its identity, a step that takes one element, combine, and finalise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from redfarm_compiler.tree.building import components, holds, select
from redfarm_compiler.tree.code import Code, helper, returning
from redfarm_compiler.tree.values import Compose, Operand, Record, Type, Value, Variable, literal
from redfarm_model.dtypes import DType
from redfarm_model.formulas import highest
from redfarm_model.reduction import Reduction


@dataclass(frozen=True)
class Field:
    name: str
    dtype: DType
    start: float = 0
    """In the identity."""
    builtin: str | None = None
    """The sub-group operation that does to it what `combine` does, whatever the other fields."""


@dataclass(frozen=True)
class Element:
    """One element, or one vector of them."""

    value: Value
    index: Value | None = None
    ascending: bool = False
    """Whether its index is above all those that the state has seen."""
    mask: Value | None = None
    """A bool. Where it is false, the element is left out."""
    parts: tuple["Element", ...] = ()
    """For a product: each of its operators' own."""


class Operator(ABC):
    """Its methods work at the width of the values that they are given."""

    fields: tuple[Field, ...]
    record_name = "state"
    rounds = False
    """Whether each step rounds, so that long chains lose accuracy."""
    symmetric = True
    """Whether `combine` gives the same bits with its operands swapped."""
    largest_batch = 0
    """Set where a step is costly, and `step_batch` shares that cost among several elements."""
    compute_bound = False
    """Whether a CPU takes longer over a batch's arithmetic than over reading it."""
    finalise_steps = 0
    """Roundings in `finalise` that count towards the depth of the fold."""
    index_dtype: DType | None = None
    """Set if `lift` needs an element's index."""
    neutral: float | None = None
    """An element that changes no state, by which a batch leaves one out."""

    def __init__(self, element_dtype: DType) -> None:
        self._element_dtype = element_dtype

    @abstractmethod
    def lift(self, element: Element) -> Value:
        """The state of one element."""

    @abstractmethod
    def combine(self, a: Value, b: Value) -> Value: ...

    @abstractmethod
    def finalise(self, state: Value) -> Sequence[Value]:
        """One value for each of the reduction's outputs, not yet of that output's type."""

    def identity(self, width: int) -> Value:
        if len(self.fields) == 1:
            return literal(self.fields[0].start, self.fields[0].dtype, width)
        return self._identity(width)

    def step(self, state: Value, element: Element) -> Value:
        return self.combine(state, self.lift(element))

    def take(self, state: Value, element: Element) -> Value:
        """A step, unless the element is left out."""
        if element.mask is None:
            return self.step(state, element)
        if self.neutral is not None:
            return self.step(state, Element(self.batched(element)))
        lifted, kept = self.lift(element), holds(element.mask)
        if len(self.fields) == 1:
            return self.combine(state, select(kept, lifted, self.identity(state.width)))
        return self.combine(state, self._only_if(kept, lifted))

    def batch_type(self, width: int) -> Type | Record:
        return Type(self._element_dtype, width)

    def batched(self, element: Element) -> Value:
        """As a batch holds it."""
        if element.mask is None:
            return element.value
        assert self.neutral is not None
        return select(holds(element.mask), element.value, self.neutral)

    def step_batch(self, s: Value, x: Variable) -> Value:
        """Folds an array of elements, which it may overwrite, if `largest_batch` is set."""
        raise TypeError(f"{type(self).__name__} takes one element at a time")

    def of_batch(self, x: Variable) -> Value:
        """The state of a batch that nothing came before."""
        return self.step_batch(self.identity(x.width), x)

    @property
    def state_bytes(self) -> int:
        """In a register or in local memory, with a struct's padding."""
        sizes = [field.dtype.widened.itemsize for field in self.fields]
        return max(sizes) * len(sizes)

    def type(self, width: int) -> Type | Record:
        if len(self.fields) == 1:
            return Type(self.fields[0].dtype, width)
        return Record(
            self.record_name, tuple((field.name, field.dtype) for field in self.fields), width
        )

    def members(self, state: Value) -> list[Value]:
        return [state] if len(self.fields) == 1 else [state[field.name] for field in self.fields]

    def make(self, *members: Operand) -> Value:
        width = next(member.width for member in members if isinstance(member, Value))
        values = tuple(
            member if isinstance(member, Value) else literal(member, field.dtype, width)
            for member, field in zip(members, self.fields, strict=True)
        )
        return values[0] if len(values) == 1 else Compose(self.type(width), values)

    def mapped(self, state: Value, change: Callable[[Value], Value]) -> Value:
        """A state made of `state`'s members, each one changed."""
        return self.make(*map(change, self.members(state)))

    @helper
    def fold(self, v: Value, name: str) -> Value:
        """The components of a vector state, combined into a scalar one."""
        code = Code()
        for bit in reversed(range(v.width.bit_length() - 1)):
            order = [number ^ 1 << bit for number in range(v.width)]
            swapped = self.make(*(components(member, order) for member in self.members(v)))
            code.assign(v, self.combine(v, swapped))
        return code.returning(self.mapped(v, lambda member: components(member, [0])), name=name)

    @helper
    def _only_if(self, kept: Value, s: Value) -> Value:
        pairs = zip(self.members(s), self.fields, strict=True)
        return returning(self.make(*(select(kept, member, field.start) for member, field in pairs)))

    @helper
    def _identity(self, width: int) -> Value:
        return returning(self.make(*(literal(f.start, f.dtype, width) for f in self.fields)))


def present(index: Value | None) -> Value:
    assert index is not None, "the operator's index_dtype asks for an index"
    return index


def count_dtype(reduction: Reduction) -> DType:
    """For counts and indices: as wide as the values, so that one comparison selects both."""
    narrow = reduction.fold.acc_dtype.bits <= 32 and highest(reduction.reduced_extent) < 1 << 31
    return DType.I32 if narrow else DType.I64
