"""What is computed: a spec without its name, data or schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import prod

from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.kinds import Kind, resolve_kind, tests_truth
from redfarm_model.limits import DEFAULT_LIMITS, Limits
from redfarm_model.names import format_shape
from redfarm_model.scope import Threads

OUTPUT = "output"


class AccForm(StrEnum):
    """Whether a starting value is folded in. Its elements have the type `acc_dtype`."""

    NONE = "none"
    SCALAR = "scalar"
    ARRAY = "array"


@dataclass(frozen=True)
class TensorType:
    name: str
    dtype: DType
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize


@dataclass(frozen=True)
class Reduction:
    """Elements are converted to `acc_dtype` and folded; the result is converted to `out_dtype`.

    Floats round to nearest even, integers wrap, and a bool is whether the value is non-zero.
    """

    kind: Kind
    inputs: tuple[TensorType, ...]
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    acc_dtype: DType
    out_dtype: DType
    keepdims: bool = False
    acc: AccForm = AccForm.NONE
    threads: Threads | None = None
    """Set in the sub-group and work-group scopes. `axes` is then (0,); see `grouped`."""

    @property
    def grouped(self) -> "Reduction":
        """The tensor reduction, with its axes kept, whose results every thread of a group gets.

        Its inputs hold the same elements in the same order. In the tensor scope it is this one.
        """
        if self.threads is None:
            return self
        shape = self.threads.grouped_shape(self.shape)
        inputs = tuple(replace(tensor, shape=shape) for tensor in self.inputs)
        return replace(self, inputs=inputs, shape=shape, axes=(1,), keepdims=True, threads=None)

    @property
    def output_shape(self) -> tuple[int, ...]:
        if self.threads:
            return self.shape
        if self.keepdims:
            return tuple(1 if axis in self.axes else n for axis, n in enumerate(self.shape))
        return tuple(n for axis, n in enumerate(self.shape) if axis not in self.axes)

    @property
    def outputs(self) -> tuple[TensorType, ...]:
        """The result first, then any extras."""
        return (TensorType(OUTPUT, self.out_dtype, self.output_shape),)

    @property
    def reduced_count(self) -> int:
        """Elements folded into each output."""
        if self.threads:
            return self.threads.cluster.size
        return prod(self.shape[axis] for axis in self.axes)


def define_reduction(
    kind: str,
    dtype: DType,
    shape: Sequence[int],
    axes: Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    acc: AccForm = AccForm.NONE,
    acc_dtype: DType | None = None,
    out_dtype: DType | None = None,
    threads: Threads | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Reduction:
    """Fills in the defaults, and raises SpecError for what has no meaning."""
    _check_shape(shape, limits)
    if threads:
        _check_scope(threads, axes, keepdims, acc)
        axes = [0]
    if tests_truth(kind):
        if acc_dtype not in (None, DType.BOOL):
            raise SpecError(f"kind '{kind}' folds bools; leave acc_dtype out", "acc_dtype")
        acc_dtype = DType.BOOL
    folded = acc_dtype or dtype.widened
    stored = out_dtype or acc_dtype or dtype
    _check_conversion(dtype, folded, "acc_dtype")
    _check_conversion(folded, stored, "out_dtype")
    reduction = Reduction(
        kind=resolve_kind(kind, acc_dtype or dtype),
        inputs=(TensorType("x", dtype, tuple(shape)),),
        shape=tuple(shape),
        axes=_normal_axes(axes, len(shape)),
        acc_dtype=folded,
        out_dtype=stored,
        keepdims=keepdims,
        acc=acc,
        threads=threads,
    )
    for tensor in (*reduction.inputs, *reduction.outputs):
        if tensor.nbytes > limits.tensor_bytes:
            raise SpecError(
                f"tensor '{tensor.name}' ({format_shape(tensor.shape)} of {tensor.dtype}) takes "
                f"{tensor.nbytes:,} bytes; the tensor limit is {limits.tensor_bytes:,}",
                "shape",
            )
    return reduction


def _check_shape(shape: Sequence[int], limits: Limits) -> None:
    if len(shape) > limits.rank:
        raise SpecError(f"shape has rank {len(shape)}; the rank limit is {limits.rank}", "shape")
    if any(size < 0 for size in shape):
        raise SpecError(f"shape {list(shape)} has a negative size", "shape")
    # An empty tensor takes no bytes, but its other sizes must still fit an offset.
    if prod(size or 1 for size in shape) >= 1 << 59:
        raise SpecError(
            f"shape {format_shape(shape)} is past the tensor limit of "
            f"{limits.tensor_bytes:,} bytes",
            "shape",
        )


def _check_scope(
    threads: Threads, axes: Sequence[int] | None, keepdims: bool, acc: AccForm
) -> None:
    scope = f"scope '{threads.scope}'"
    for field, given in (("axes", axes is not None and list(axes) != [0]), ("keepdims", keepdims)):
        if given:
            message = f"{field} does not go with {scope}, which reduces over threads; leave it out"
            raise SpecError(message, field)
    if acc is AccForm.ARRAY:
        raise SpecError(f"with {scope}, a group has one result, so acc must be a scalar", "acc")


def _check_conversion(source: DType, target: DType, field: str) -> None:
    if source.is_float and target.is_integer:
        raise SpecError(f"{field} {target} cannot hold {source} values; use a float type", field)


def _normal_axes(axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(rank))
    seen: set[int] = set()
    for axis in axes:
        if not -rank <= axis < rank:
            allowed = f"use {-rank} to {rank - 1}" if rank else "a scalar has no axes"
            raise SpecError(f"axis {axis} is out of range for rank {rank}; {allowed}", "axes")
        if axis % rank in seen:
            raise SpecError(f"axes {list(axes)} repeat axis {axis % rank}; name it once", "axes")
        seen.add(axis % rank)
    return tuple(sorted(seen))
