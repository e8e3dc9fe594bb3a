"""Layouts for GPUs: lanes follow the contiguous dimension, with 128-bit loads."""

from math import prod

from redfarm_compiler.policy.draft import Draft, Work
from redfarm_compiler.tiling import ceil_power_of_two, floor_power_of_two

_THREADS = 256
_LOAD_BYTES = 16
_LOADS_PER_THREAD = 4


def spread_layout(work: Work, lanes: int) -> Draft:
    draft, last = Draft(work, lanes), len(work.dims) - 1
    size = work.sizes[last]
    # Rows stay aligned only if the vector divides them; a single row is aligned anyway.
    aligned = size & -size if prod(work.sizes[:last]) > 1 else floor_power_of_two(size)
    draft.elements[last] = min(work.widest, _LOAD_BYTES // work.element_bytes, aligned)

    spare = lanes & -lanes
    for at in reversed(range(last + 1)):
        draft.threads[at] = min(spare, ceil_power_of_two(draft.tiles(at)))
        spare //= draft.threads[at]

    # Sub-groups share an output only while every thread still has several loads.
    spare = floor_power_of_two(min(_THREADS, work.target.max_workgroup_size) // lanes)
    for at in reversed(work.reduced):
        loads = prod(map(draft.tiles, work.reduced))
        most = min(draft.tiles(at), loads // _LOADS_PER_THREAD)
        draft.subgroups[at] = min(spare, floor_power_of_two(most))
        spare //= draft.subgroups[at]
        while (
            _staged_bytes(draft) > work.target.local_memory_bytes // 2 and draft.subgroups[at] > 1
        ):
            draft.subgroups[at] //= 2
    if prod(draft.subgroups) == 1 or _staged_bytes(draft) * spare <= 4096:
        for at in reversed(work.kept):
            draft.subgroups[at] = min(spare, ceil_power_of_two(draft.tiles(at)))
            spare //= draft.subgroups[at]

    registers = draft.elements[last] * work.state_bytes // 4
    # Narrow loads take more of them to keep as many bytes in flight.
    narrow = work.widest > 1 and draft.elements[last] * work.element_bytes <= 4
    loads = _LOADS_PER_THREAD * (2 if narrow else 1)
    one_state = work.operator.largest_batch > 0
    draft.unroll = max(1, min(loads, 32 // (1 if one_state else max(registers, 1))))
    return draft


def _staged_bytes(draft: Draft) -> int:
    work = draft.work
    partials = prod(draft.subgroups[at] for at in work.reduced)
    return partials * prod(map(draft.tile, work.kept)) * work.state_bytes
