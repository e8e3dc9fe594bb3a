"""Where a view's indices lead in each tensor, and the loads and stores there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from redfarm_compiler.addressing import (
    Digit,
    Segment,
    digits_of,
    flat_strides,
    name_in_c,
    row_major,
    segments_in,
    segments_of,
)
from redfarm_compiler.conversions import decode, encode
from redfarm_compiler.memory import (
    CACHED_BYTES,
    Strip,
    gathered,
    load,
    offset_of,
    prefetch,
    starts_aligned,
    store,
    tensor_buffer,
)
from redfarm_compiler.tiling import WIDEST_VECTOR, Tiling
from redfarm_compiler.transposing import Transposed
from redfarm_compiler.traversal import Visit
from redfarm_compiler.tree.building import cast, intrinsic, iota, splat
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import INDEX, Index, index, linear, named, ranging
from redfarm_compiler.tree.values import Primitive, Type, Value, Variable
from redfarm_model.dtypes import DType
from redfarm_model.formulas import Extent, highest, multiple_of, product
from redfarm_model.reduction import OUTPUT, Reduction, TensorType
from redfarm_model.view import ViewDim

WINDOW_ALIGNMENT = 128
"""A window starts at a multiple of so many elements, which keeps wide loads aligned."""


@dataclass(frozen=True)
class Anchor:
    """The tensor for whose alignment rows are peeled."""

    buffer: Variable
    tensor: TensorType


@dataclass(frozen=True)
class Inputs:
    reduction: Reduction
    dims: Sequence[ViewDim]
    windowed: tuple[TensorType, ...] = ()
    """Inputs of which a launch sees only a window."""
    anchor: Anchor | None = None
    paired: bool = False
    """Whether vectors are in `paired_order`. Every tensor that varies along them is then bf16."""
    transposed: tuple[Transposed, ...] = ()
    """The tensors that a pass finds, or leaves, in an array."""

    @property
    def parameters(self) -> list[Variable]:
        buffers = (input_buffer(self.reduction, tensor) for tensor in self.reduction.read_inputs)
        return [*buffers, *map(window_start, self.windowed)]

    @property
    def tensors(self) -> tuple[TensorType, ...]:
        """All that a pass may visit: the inputs, and a value for each row if it comes back."""
        reduction = self.reduction
        revisits = reduction.folds[1:] or any(output.full for output in reduction.then)
        return (*reduction.read_inputs, *[row_tensor(reduction)] * bool(revisits))

    @property
    def element_bytes(self) -> int:
        """Of the input that has the most memory to read."""
        tensors = self.reduction.read_inputs
        return max(tensors, key=lambda tensor: tensor.nbytes).dtype.itemsize if tensors else 4

    @property
    def widest(self) -> int:
        """A wide load needs every input to be contiguous, or constant, along the last dimension."""
        for tensor in self.tensors:
            digits = self._digits_along(self._segments(tensor), -1)
            if digits is None or (digits and digits[0].stride != 1):
                return 1
        return WIDEST_VECTOR

    def strides(self, tensor: TensorType) -> list[Extent] | None:
        """The input's stride along each dimension, if its offset is so simple."""
        digits = self._digits(self._segments(tensor))
        if digits is None or any(d.count != self.dims[d.dimension].extent for d in digits):
            return None
        found = {d.dimension: d.stride for d in digits}
        return [found.get(number, 0) for number in range(len(self.dims))]

    def load(self, code: Code, source: Variable, tensor: TensorType, visit: Visit) -> Value:
        if (place := self._in_array(source, visit)) is not None:
            return decode(place, tensor.dtype)
        if visit.width > 1 and self._digits_along(self._segments(tensor), visit.along) is None:

            def each(number: Index) -> Value:
                indices = visit.moved_to(visit.indices[visit.along].plus(number))
                return Strip(self._offset(tensor, indices)).read(code, source)

            return decode(gathered(code, source.name, visit.width, each), tensor.dtype)
        return load(code, source, tensor.dtype, self._strip(source, tensor, visit))

    def store(
        self, code: Code, tensor: TensorType, visit: Visit, value: Value, *, streamed: bool
    ) -> None:
        sink = output_buffer(self.reduction, tensor)
        if (place := self._in_array(sink, visit)) is not None:
            code.assign(place, encode(value, tensor.dtype))
        else:
            strip = self._strip(sink, tensor, visit)
            store(code, sink, tensor.dtype, strip, value, streamed=streamed)

    def transposing(self, buffer: Variable, tensor: TensorType, tiling: Tiling) -> list[Transposed]:
        """Of that tensor, if it can be."""
        strides = self.strides(tensor)
        one = strides and Transposed(buffer, strides, f"{self._prefix(tensor)}STRIDE", tiling)
        return [one] if one and one.is_possible and tensor not in self.windowed else []

    def _in_array(self, buffer: Variable, visit: Visit) -> Value | None:
        own = (each for each in self.transposed if each.buffer.name == buffer.name)
        return next((each.at(visit.indices) for each in own), None)

    def _strip(self, buffer: Variable, tensor: TensorType, visit: Visit) -> Strip:
        """Of a tensor that has one stride along the vector."""
        digits = (
            self._digits_along(self._segments(tensor), visit.along) if visit.width > 1 else None
        )
        stride = 1 if digits is None else digits[0].stride if digits else 0
        name = f"{self._prefix(tensor)}STRIDE{visit.along % (len(self.dims) or 1)}"
        peeled = visit.mask is None and self._is_peeled(buffer, tensor, visit.width)
        first = self._offset(tensor, visit.indices)
        paired = self.paired and visit.width > 1 and stride != 0
        return Strip(first, visit.width, named(name, stride), peeled, paired)

    def needs_peeling(self, anchor: Anchor, width: int) -> bool:
        """Whether its rows are contiguous, but may start off a vector's boundary."""
        *outer, last = self.strides(anchor.tensor) or [0]
        aligned = all(multiple_of(stride) % width == 0 for stride in outer)
        return last == 1 and not (aligned and starts_aligned(anchor.buffer, width))

    def head(self, width: int, row: Sequence[Index]) -> Index:
        assert self.anchor
        start = self._offset(self.anchor.tensor, row)
        return ranging(
            intrinsic(Primitive.TO_BOUNDARY, INDEX, self.anchor.buffer, start, index(width)), width
        )

    def _is_peeled(self, buffer: Variable, tensor: TensorType, width: int) -> bool:
        """Whether its vectors are aligned wherever the anchor's are."""
        if not (anchor := self.anchor) or buffer.name == anchor.buffer.name:
            return anchor is not None
        in_step = all(starts_aligned(each, width) for each in (buffer, anchor.buffer))
        return in_step and self.strides(tensor) == self.strides(anchor.tensor)

    def prefetch(self, code: Code, indices: Sequence[Index], distance: Index) -> None:
        for tensor in self.reduction.read_inputs:
            if tensor.shape and product(tensor.extents) == product(self.reduction.extents):
                source = input_buffer(self.reduction, tensor)
                prefetch(code, source, self._offset(tensor, indices).plus(distance))

    def prefetch_output(
        self, code: Code, tensor: TensorType, indices: Sequence[Index], distance: Index, width: int
    ) -> None:
        """If it is too large for the caches, and cannot be streamed past them."""
        anchor = Anchor(output_buffer(self.reduction, tensor), tensor)
        if tensor.nbytes > CACHED_BYTES and not self.anchor and self.needs_peeling(anchor, width):
            prefetch(code, anchor.buffer, self._offset(tensor, indices).plus(distance))

    @cached_property
    def _strides(self) -> list[Extent]:
        return flat_strides(self.reduction.grouped, self.dims)

    def _segments(self, tensor: TensorType) -> list[Segment]:
        return segments_in(self.reduction, tensor)

    def _prefix(self, tensor: TensorType) -> str:
        """Of the names of its strides."""
        own = name_in_c(tensor) if tensor.name else "row"
        return "" if self.strides(tensor) == self._strides else f"{own.upper()}_"

    def _offset(self, tensor: TensorType, indices: Sequence[Index]) -> Index:
        if (strides := self.strides(tensor)) is None:
            offset = self._number(self._segments(tensor), indices)
        else:
            offset = offset_of(indices, strides, f"{self._prefix(tensor)}STRIDE")
        if tensor in self.windowed:
            start = cast(window_start(tensor), DType.I64)
            offset = offset.minus(ranging(start, tensor.count, WINDOW_ALIGNMENT))
        return offset

    def position(self, axes: Sequence[int], visit: Visit, dtype: DType, *, lone: bool) -> Value:
        """Among the elements along these axes of the shape, in row-major order."""
        shape, width = self.reduction.extents, visit.width
        strides = row_major([shape[axis] or 1 for axis in axes])
        segments = segments_of(shape, dict(zip(axes, strides, strict=True)))
        digits = self._digits_along(segments, visit.along) if width > 1 else []
        if digits is not None and all(digit.stride == 1 for digit in digits):
            first = cast(self._number(segments, visit.indices), dtype)
            return first + iota(dtype, width) if digits else splat(first, width)
        # The vector's dimension mixes roles, so each component's position is worked out by itself.
        if lone and (quick := self._in_halfwords(segments, visit, dtype)) is not None:
            return quick
        wide = dtype if highest(product(shape)) < 1 << 30 else DType.I64
        indices = [at if at.known == 0 else at.held_in(cast(at, wide)) for at in visit.indices]
        start = indices[visit.along]
        indices[visit.along] = ranging(cast(start, wide) + iota(wide, width), start.high + width)
        number = self._number(segments, indices)
        return cast(number if number.width > 1 else splat(cast(number, wide), width), dtype)

    def _in_halfwords(
        self, segments: Sequence[Segment], visit: Visit, dtype: DType
    ) -> Value | None:
        """If they repeat that soon. Intel's CPU runtime divides wider vectors by a slow call."""
        along = visit.along % len(self.dims)
        own = [digit for digit in self._digits(segments) or () if digit.dimension == along]
        match own:
            case [Digit(_, int(divisor), int(count), int(stride))] if divisor * count < 1 << 15:
                start = cast(visit.indices[along].modulo(divisor * count), DType.U16)
                places = splat(start, visit.width) + iota(DType.U16, visit.width)
                digit = cast((places / divisor if divisor > 1 else places) % count, dtype)
                others = cast(self._number(segments, visit.moved_to(index(0))), dtype)
                return others + (digit * stride if stride > 1 else digit)
        return None

    def _digits_along(self, segments: Sequence[Segment], along: int) -> list[Digit] | None:
        """That dimension's one digit, or none. None if the number does not move evenly along it."""
        if (digits := self._digits(segments)) is None:
            return None
        own = [digit for digit in digits if digit.dimension == along % len(self.dims)]
        return own if all(digit.count == self.dims[along].extent for digit in own) else None

    def _digits(self, segments: Sequence[Segment]) -> list[Digit] | None:
        return digits_of(segments, self.dims, self._strides)

    def _number(self, segments: Sequence[Segment], indices: Sequence[Index]) -> Index:
        if (digits := self._digits(segments)) is not None:
            return linear(
                (indices[d.dimension].digit(d.divisor, d.count), d.stride) for d in digits
            )
        flat = linear(zip(indices, self._strides, strict=True)).at_most(
            product(self.reduction.extents), 1
        )
        return linear((flat.digit(s.step, s.size), s.stride) for s in reversed(segments))


def row_tensor(reduction: Reduction, dtype: DType = DType.F32) -> TensorType:
    """One value for each row."""
    return replace(reduction, keepdims=True, threads=None).tensor("", dtype)


def input_buffer(reduction: Reduction, tensor: TensorType) -> Variable:
    return tensor_buffer(name_in_c(tensor), tensor, reduction.calling)


def acc_buffer(reduction: Reduction, tensor: TensorType) -> Variable:
    return tensor_buffer(tensor.name, tensor, reduction.calling)


def output_buffer(reduction: Reduction, tensor: TensorType) -> Variable:
    plain = tensor.name == OUTPUT or not reduction.then
    name = tensor.name if plain else f"out_{tensor.name}"
    return tensor_buffer(name, tensor, reduction.calling, written=True)


def window_start(tensor: TensorType) -> Variable:
    return Variable(Type(DType.U64), (), f"start_of_{name_in_c(tensor)}")
