"""Stage 3: sub-groups that share outputs stage their partials in local memory and fold them.

Every output of the tile has places of its own in the buffer, and a work-group covers one tile of
outputs. So no loop writes a place twice, and one barrier is enough.
"""

from math import prod

from redfarm_compiler.frame import Frame
from redfarm_compiler.memory import row_major
from redfarm_compiler.text import Lines, digit, guarded, linear, statement
from redfarm_compiler.tiling import Tiling, ceil_power_of_two
from redfarm_model.layout import is_power_of_two
from redfarm_model.scope import Cluster


def second_cluster(tiling: Tiling) -> Cluster | None:
    """Lanes that hold the same outputs, and so can share the staged partials between them."""
    span = max((a.threads * a.thread_stride for a in tiling.axes if a.threads > 1), default=1)
    spare = Cluster(tiling.subgroup_size // span, span)
    choices = [
        *tiling.clusters,
        *([spare] if spare.size > 1 and is_power_of_two(spare.span) else []),
    ]
    if not choices:
        return None
    widest = max(choices, key=lambda cluster: (cluster.size, -cluster.stride))
    return Cluster(min(widest.size, ceil_power_of_two(tiling.staged_partials)), widest.stride)


def staging_buffer(frame: Frame) -> str:
    sizes = [str(axis.tile) for axis in frame.tiling.kept if axis.tile > 1]
    return f"local {frame.state} {_subscripted(frame, sizes, _count(frame))};"


def staged_bytes(frame: Frame) -> int:
    shape = frame.tiling.staged_shape
    return prod(shape) * frame.operator.state_bytes if shape else 0


def stage_partials(frame: Frame) -> Lines:
    reduced = frame.tiling.reduced
    strides = row_major([axis.subgroups for axis in reduced])
    place = linear(zip(map(frame.subgroup_along, reduced), strides, strict=True))
    body = frame.loops(frame.slots.scalars, [f"{_staged(frame, place)} = {frame.partial};"])
    return guarded(frame.owners(across_subgroups=False), body)


def fold_staged(frame: Frame, cluster: Cluster | None) -> Lines:
    """Each thread folds all of its outputs' partials, or its share of them within `cluster`."""
    operator, values, partial = frame.operator, frame.scalar, frame.partial
    count = frame.tiling.staged_partials
    share = cluster or Cluster(1, 1)
    first = digit(frame.lane, frame.tiling.subgroup_size, share.stride, share.size)
    start = _staged(frame, first)
    if share.size > count:
        start = f"{first} < {_count(frame)} ? {start} : {operator.identity(values)}"
    body = [f"{partial} = {start};"]
    if share.size < count:
        second = linear([(first, 1), (str(share.size), 1)])
        advance = "p++" if share.size == 1 else f"p += {share.size}"
        header = f"for (int p = {second}; p < {_count(frame)}; {advance})"
        body += statement(header, [operator.absorb(values, partial, _staged(frame, "p"))])
    return frame.loops(frame.slots.scalars, body)


def _count(frame: Frame) -> str:
    return frame.constant("STAGED", frame.tiling.staged_partials)


def _staged(frame: Frame, partial: str) -> str:
    axes = [axis for axis in frame.tiling.kept if axis.tile > 1]
    return _subscripted(
        frame, [linear(frame.in_tile(a, frame.slots.scalars)) for a in axes], partial
    )


def _subscripted(frame: Frame, kept: list[str], partial: str) -> str:
    """The tile's last dimension stays last, so that neighbouring lanes use different banks."""
    subscripts = [*kept, partial] if frame.tiling.axes[-1].reduced else [partial, *kept]
    return "staged" + "".join(f"[{subscript}]" for subscript in subscripts)
