"""From a view's indices to a number that only some of the shape's axes count towards.

That is the offset in an input that broadcasts, and argmax's index over the reduced axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Digit:
    """`index / divisor % count * stride`, of one dimension of the view."""

    dimension: int
    divisor: int
    count: int
    stride: int


def segments_of(shape: Sequence[int], counts: Sequence[bool]) -> list[Segment]:
    """From the innermost outwards."""
    segments: list[Segment] = []
    stride = 1
    for axis in reversed(range(len(shape))):
        step, size = prod(shape[axis + 1 :]), shape[axis]
        if not counts[axis] or size <= 1:
            continue
        if segments and segments[-1].top == step:
            inner = segments.pop()
            segments.append(Segment(inner.step, inner.size * size, inner.stride))
        else:
            segments.append(Segment(step, size, stride))
        stride *= size
    return segments


def broadcast_segments(shape: Sequence[int], own: Sequence[int]) -> list[Segment]:
    return segments_of(shape, [size > 1 for size in (1,) * (len(shape) - len(own)) + tuple(own)])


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
