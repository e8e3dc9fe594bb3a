"""Layouts for CPU runtimes, where a work-group is a task for one core."""

from math import gcd, prod

from redfarm_compiler.policy.draft import Draft, Work
from redfarm_compiler.tiling import ceil_div, floor_power_of_two
from redfarm_model.view import Run

_TASK_BYTES = 256 << 10
"""Enough work that starting a work-group costs nothing."""
_SWEEP_BYTES = 16 << 10
"""Column accumulators that stay in the first-level cache."""
_VECTOR = 16


def choose_view(runs: tuple[Run, ...]) -> tuple[int, ...]:
    """Widens a last dimension that is too narrow for whole vectors."""
    sizes = [run.size for run in runs]
    if len(runs) >= 3 and runs[-1].reduced and sizes[-1] < 256 and sizes[-3] >= 64:
        # Short rows under a long reduced dimension: sweep columns, and fold the rows afterwards.
        return (*sizes[:-2], sizes[-2] * sizes[-1])
    if len(runs) >= 2 and not runs[-1].reduced and sizes[-1] < 256:
        rows = _VECTOR // gcd(sizes[-1], _VECTOR)
        if rows > 1 and sizes[-2] >= 64 * rows:
            return (*sizes[:-2], ceil_div(sizes[-2], rows), rows * sizes[-1])
    return tuple(sizes)


def vector_layout(work: Work) -> Draft:
    """One thread a work-group, with explicit vectors: no runtime's vectoriser is relied on."""
    draft, last = Draft(work), len(work.dims) - 1
    width = min(work.widest, floor_power_of_two(work.sizes[last]))
    if work.state_bytes > 4:
        width = min(width, 8)
    draft.elements[last] = width
    vectors = ceil_div(work.sizes[last], width)
    if work.dims[last].reduced:
        draft.unroll = 1 if vectors < 8 else 2 if work.state_bytes > 4 else 4
    elif width > 1:
        most = _SWEEP_BYTES // (width * work.state_bytes)
        draft.batches[last] = ceil_div(vectors, ceil_div(vectors, most + most // 4))
        if work.reduced and vectors >= 4:
            draft.elements[work.reduced[-1]] = min(4, work.sizes[work.reduced[-1]])
        elif work.reduced:
            draft.unroll = 4 // vectors
    _fill_task(draft)
    return draft


def lane_layout(work: Work, lanes: int) -> Draft:
    """Long rows for Intel's runtime, which runs a sub-group as one vector.

    Each sub-group takes a contiguous block, since they run one after the other.
    """
    draft, last = Draft(work, lanes), len(work.dims) - 1
    draft.threads[last], draft.unroll = lanes, 4
    block = min(work.sizes[last] // 2, 8192) // (lanes * draft.unroll) * draft.unroll
    if block * lanes >= 1024 and work.sizes[last] % (2 * block * lanes) == 0:
        draft.subgroups[last], draft.batches[last] = 2, block
    else:
        _fill_task(draft)
    return draft


def _fill_task(draft: Draft) -> None:
    """Gives a work-group more outputs, until it is worth starting."""
    work = draft.work
    total = prod(work.sizes) * work.element_bytes
    goal = min(_TASK_BYTES, max(total // (4 * work.target.compute_units), 4096))
    for at in reversed(work.kept):
        done = work.reduced_count * work.element_bytes * prod(map(draft.tile, work.kept))
        if done >= goal:
            return
        if draft.batches[at] == 1:
            draft.batches[at] = min(floor_power_of_two(goal // done), draft.tiles(at))
