"""From a view's indices to a number that only some of the shape's axes count towards.

That is the offset in an input that broadcasts or is permuted, and argmax's index over the
reduced axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

from redfarm_model.reduction import Reduction
from redfarm_model.view import ViewDim, merge_runs


@dataclass(frozen=True)
class Segment:
    """Adjacent axes that count. `step` is their stride in the whole shape, `stride` their own."""

    step: int
    size: int
    stride: int

    @property
    def top(self) -> int:
        return self.step * self.size

    def goes_on_as(self, outer: "Segment") -> bool:
        return (self.top, self.stride * self.size) == (outer.step, outer.stride)


@dataclass(frozen=True)
class Digit:
    """`index / divisor % count * stride`, of one dimension of the view."""

    dimension: int
    divisor: int
    count: int
    stride: int


def segments_of(shape: Sequence[int], axes: Sequence[int]) -> list[Segment]:
    """For a number that is row-major over `axes`, in their order. From the innermost outwards."""
    strides = {axis: prod(shape[a] or 1 for a in axes[at + 1 :]) for at, axis in enumerate(axes)}
    segments: list[Segment] = []
    for axis in sorted((axis for axis in axes if shape[axis] > 1), reverse=True):
        segment = Segment(prod(shape[axis + 1 :]), shape[axis], strides[axis])
        if segments and segments[-1].goes_on_as(segment):
            segments[-1] = replace(segments[-1], size=segments[-1].size * segment.size)
        else:
            segments.append(segment)
    return segments


def broadcast_segments(
    shape: Sequence[int], own: Sequence[int], dims: Sequence[int] | None = None
) -> list[Segment]:
    """For an input of the shape `own`, which runs along `dims` or else along the last axes."""
    along = range(len(shape) - len(own), len(shape)) if dims is None else dims
    return segments_of(shape, [axis for axis, size in zip(along, own, strict=True) if size > 1])


def flat_strides(reduction: Reduction, dims: Sequence[ViewDim]) -> list[int]:
    """What one step along each dimension of the view is in the whole shape."""
    runs = [run.size for run in merge_runs(reduction.shape, reduction.axes)]
    innermost = [dim.pieces[-1] for dim in dims]
    return [prod(runs[p.run + 1 :]) * p.step if p.size > 1 else 0 for p in innermost]


def digits_of(
    segments: Sequence[Segment], dims: Sequence[ViewDim], strides: Sequence[int]
) -> list[Digit] | None:
    """None if the view cuts across a segment's edge, so that only the flat offset will do."""
    edges = [edge for segment in segments for edge in (segment.step, segment.top)]
    digits = []
    for number, (dim, step) in enumerate(zip(dims, strides, strict=True)):
        top, uneven = step * dim.size, dim.last_row is not None
        # An uneven split overhangs its run, but no index that is read does.
        inside = [edge for edge in edges if step < edge <= (top - step if uneven else top - 1)]
        if any(uneven or edge % step or top % edge for edge in inside):
            return None
        cuts = sorted({step, *inside, top})
        digits += [
            Digit(number, low // step, high // low, segment.stride * low // segment.step)
            for low, high in pairwise(cuts)
            for segment in segments
            if segment.step <= low < segment.top
        ]
    return digits
