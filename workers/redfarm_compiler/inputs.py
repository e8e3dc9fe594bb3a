"""The first launch's source: the job's inputs, through its map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from redfarm_compiler.addressing import (
    Segment,
    broadcast_segments,
    digits_of,
    flat_strides,
    segments_of,
)
from redfarm_compiler.expression import expression_function
from redfarm_compiler.frame import Frame
from redfarm_compiler.memory import Address, load, parameter, pointer_to
from redfarm_compiler.operators.base import Element
from redfarm_compiler.text import digit, linear, operand
from redfarm_compiler.tiling import WIDEST_VECTOR
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType
from redfarm_model.reduction import Reduction, TensorType
from redfarm_model.view import ViewDim


def name_in_c(tensor: TensorType) -> str:
    """A prefix keeps a user's name from meeting a keyword or one of the kernel's own names."""
    return tensor.name if tensor.name in ("x", "y", "z") else f"in_{tensor.name}"


@dataclass(frozen=True)
class Inputs:
    reduction: Reduction
    dims: Sequence[ViewDim]
    windowed: tuple[TensorType, ...] = ()
    """Inputs of which a launch sees only a window."""

    @property
    def parameters(self) -> dict[str, str]:
        tensors = self.reduction.read_inputs
        starts = [f"{name_in_c(tensor)}_start" for tensor in self.windowed]
        numbers = ["first_group", *starts] if starts else []
        buffers = {name_in_c(t): parameter(name_in_c(t), t.dtype) for t in tensors}
        return buffers | {name: f"ulong {name}" for name in numbers}

    @property
    def element_dtype(self) -> DType:
        return self.reduction.acc_dtype

    @property
    def element_bytes(self) -> int:
        """Of the input that has the most memory to read."""
        tensors = self.reduction.read_inputs
        return max(tensors, key=lambda tensor: tensor.nbytes).dtype.itemsize if tensors else 4

    @property
    def widest(self) -> int:
        """A wide load needs every input to be contiguous, or constant, along the last dimension."""
        for tensor in self.reduction.read_inputs:
            digits = digits_of(self._segments(tensor), self.dims, self._strides)
            if digits is None:
                return 1
            last = [d for d in digits if d.dimension == len(self.dims) - 1]
            if last and (last[0].count, last[0].stride) != (self.dims[-1].size, 1):
                return 1
        return WIDEST_VECTOR

    def strides(self, tensor: TensorType) -> list[int] | None:
        """The input's stride along each dimension, if its offset is so simple."""
        digits = digits_of(self._segments(tensor), self.dims, self._strides)
        if digits is None or any(d.count != self.dims[d.dimension].size for d in digits):
            return None
        found = {d.dimension: d.stride for d in digits}
        return [found.get(number, 0) for number in range(len(self.dims))]

    def read(self, frame: Frame, values: Values, indices: Sequence[str]) -> Element:
        reduction, tensors = self.reduction, self.reduction.read_inputs
        loaded, pointers = [], []
        for tensor in tensors:
            name, dtype = name_in_c(tensor), tensor.dtype
            address, constant = self._address(frame, tensor, indices)
            if constant:
                loaded.append(values.splat(load(values.scalar, name, dtype, address), dtype))
            else:
                loaded.append(load(values, name, dtype, address))
            if tensor.count == prod(reduction.shape):
                pointers.append(pointer_to(name, address))
        if mapping := reduction.map:
            names = {tensor.name: (name_in_c(tensor), tensor.dtype) for tensor in tensors}
            call = f"{expression_function(values, 'map', mapping, names)}({', '.join(loaded)})"
            value = values.convert(call, mapping.dtype, reduction.acc_dtype)
        else:
            value = values.convert(loaded[0], tensors[0].dtype, reduction.acc_dtype)
        index_dtype = frame.operator.index_dtype
        index = self._index(values, indices, index_dtype) if index_dtype else ""
        return Element(value, index, pointers=tuple(pointers))

    @property
    def _strides(self) -> list[int]:
        return flat_strides(self.reduction.grouped, self.dims)

    def _segments(self, tensor: TensorType) -> list[Segment]:
        return broadcast_segments(self.reduction.shape, tensor.shape, tensor.dims)

    def _address(
        self, frame: Frame, tensor: TensorType, indices: Sequence[str]
    ) -> tuple[Address, bool]:
        """Also whether the input is constant along the last dimension."""
        name, strides = name_in_c(tensor), self.strides(tensor)
        if strides is None:
            segments = self._segments(tensor)
            address = Address(self._number(segments, indices), (1, 1))
            digits = digits_of(segments, self.dims, self._strides) or []
            constant = all(d.dimension != len(self.dims) - 1 for d in digits)
        else:
            prefix = "" if strides == self._strides else f"{name.upper()}_"
            address = Address.of(frame, indices, strides, f"{prefix}STRIDE")
            constant = not strides or strides[-1] == 0
        if tensor in self.windowed:
            address = replace(address, offset=f"({address.offset} - (long){name}_start)")
        return address, constant

    def _index(self, values: Values, indices: Sequence[str], dtype: DType) -> str:
        """The position among the reduced elements, in row-major order."""
        shape = self.reduction.shape
        segments = segments_of(shape, self.reduction.axes)
        digits = digits_of(segments, self.dims, self._strides)
        last = [d for d in digits or [] if d.dimension == len(self.dims) - 1]
        whole = all((d.count, d.stride) == (self.dims[-1].size, 1) for d in last)
        if values.width == 1 or (digits is not None and whole):
            first = values.scalar.cast(self._number(segments, indices), dtype)
            return (
                f"{first} + {values.iota(dtype)}"
                if last and values.width > 1
                else values.splat(first, dtype)
            )
        # The last dimension mixes roles, so each component's index is worked out by itself.
        wide = dtype if prod(shape) < 1 << 30 else DType.I64
        scalars = [values.scalar.cast(index, wide) for index in indices]
        scalars[-1] = f"{scalars[-1]} + {values.iota(wide)}"
        return values.convert(self._number(segments, scalars), wide, dtype)

    def _number(self, segments: Sequence[Segment], indices: Sequence[str]) -> str:
        digits = digits_of(segments, self.dims, self._strides)
        if digits is not None:
            return linear(
                (
                    digit(indices[d.dimension], self.dims[d.dimension].size, d.divisor, d.count),
                    d.stride,
                )
                for d in digits
            )
        flat = operand(linear(zip(indices, self._strides, strict=True)))
        total = prod(self.reduction.shape)
        return linear((digit(flat, total, s.step, s.size), s.stride) for s in reversed(segments))
