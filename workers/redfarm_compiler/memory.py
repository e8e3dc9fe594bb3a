"""Reading and writing tensors in global memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from redfarm_compiler.conversions import (
    decode,
    encode,
    from_bf16_pairs,
    memory_dtype,
    to_be_narrowed,
    to_bf16_pairs,
)
from redfarm_compiler.tree.building import component, intrinsic, splat
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import INDEX, Index, index, linear, named
from redfarm_compiler.tree.statements import Declare, Effect
from redfarm_compiler.tree.values import Memory, Primitive, Space, Type, Value, Variable
from redfarm_model.dtypes import DType
from redfarm_model.formulas import Extent
from redfarm_model.reduction import Calling, TensorType

CACHED_BYTES = 16 << 20
"""A larger output is gone from a CPU's caches before anything reads it."""
LINE_BYTES, PAGE_BYTES = 64, 4096
_ONE = index(1)


@dataclass(frozen=True, slots=True, eq=False)
class Placed(Variable):
    """A tensor that its caller puts at an offset in a buffer; or, if private, passes by value."""

    tensor: TensorType | None = None
    multiple: int = 1
    """Of its offset, in elements."""


def offset_of(indices: Sequence[Index], strides: Sequence[Extent], name: str) -> Index:
    """`name`, with its axis's number, is that of each stride in the kernel."""
    factors = (named(f"{name}{at}", stride) for at, stride in enumerate(strides))
    return linear(zip(indices, factors, strict=True))


def buffer(name: str, dtype: DType, *, written: bool = False) -> Variable:
    space = Space.GLOBAL if written else Space.GLOBAL_CONSTANT
    return Variable(Type(memory_dtype(dtype)), (), name, space=space)


def tensor_buffer(
    name: str, tensor: TensorType, calling: Calling, *, written: bool = False
) -> Variable:
    plain = buffer(name, tensor.dtype, written=written)
    if not (calling.offsets and tensor.name):
        return plain
    space = plain.space if written or tensor.shape else Space.PRIVATE
    multiple = max(calling.alignment // tensor.dtype.itemsize, 1)
    return Placed(plain.type, (), name, space=space, tensor=tensor, multiple=multiple)


def starts_aligned(of: Variable, width: int) -> bool:
    """Every buffer starts at an address that suits the widest vector."""
    return not isinstance(of, Placed) or of.multiple % width == 0


@dataclass(frozen=True)
class Strip:
    """The places in a buffer of a vector's components, or of a scalar."""

    first: Index
    width: int = 1
    stride: Index = _ONE
    peeled: bool = False
    """Whether a vector there is aligned, though the offset does not show it."""
    paired: bool = False
    """Whether a register has its bf16 elements in `paired_order`."""

    @staticmethod
    def at(
        indices: Sequence[Index], strides: Sequence[Extent], name: str, width: int, along: int
    ) -> "Strip":
        """Of a vector that runs along that axis."""
        stride = named(f"{name}{along % len(strides)}", strides[along]) if width > 1 else _ONE
        return Strip(offset_of(indices, strides, name), width, stride)

    def component(self, number: Index) -> "Strip":
        return Strip(self.first.plus(number.times(self.stride)))

    def read(self, code: Code, source: Variable) -> Value:
        """In memory's form. It is a scalar if all components are the same one."""
        if source.space is Space.PRIVATE:
            return source
        if self.stride.known == 1:
            return self._place(source)
        if self.stride.known == 0:
            return Strip(self.first).read(code, source)
        return gathered(code, source.name, self.width, lambda c: self.component(c)._place(source))

    def write(self, code: Code, sink: Variable, value: Value, *, streamed: bool = False) -> None:
        if self.stride.known == 1:
            code.assign(self._place(sink, streamed), value)
            return
        vector = code.variable(code.fresh(f"for_{sink.name}"), value)
        with code.count("k", self.width, True) as k:
            code.assign(self.component(k)._place(sink), component(vector, k))

    def _place(self, of: Variable, streamed: bool = False) -> Value:
        width = self.width
        aligned = self.peeled or (starts_aligned(of, width) and self.first.divisible_by(width))
        return Memory(Type(of.dtype, width), (of, self.first), aligned, streamed)


def gathered(code: Code, name: str, width: int, each: Callable[[Index], Value]) -> Value:
    """A vector of the scalars that `each` gives for its components' numbers."""
    if width == 1:
        return each(index(0))
    inner = Code()
    with inner.count("k", width, True) as k:
        scalar = each(k)
        vector = Variable(Type(scalar.dtype, width), (), code.fresh(f"of_{name}"))
        inner.assign(component(vector, k), scalar)
    code.write(Declare(vector), *inner.block)
    return vector


def prefetch(code: Code, of: Variable, offset: Index) -> None:
    code.write(Effect(intrinsic(Primitive.PREFETCH, INDEX, of, offset)))


def load(code: Code, source: Variable, dtype: DType, strip: Strip) -> Value:
    """In a register's form."""
    stored = strip.read(code, source)
    return from_bf16_pairs(stored) if strip.paired else splat(decode(stored, dtype), strip.width)


def store(
    code: Code, sink: Variable, dtype: DType, strip: Strip, value: Value, *, streamed: bool = False
) -> None:
    stored = to_bf16_pairs(to_be_narrowed(value)) if strip.paired else encode(value, dtype)
    strip.write(code, sink, stored, streamed=streamed)
