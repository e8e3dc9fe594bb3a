"""Layouts for CPU runtimes, where a work-group is a task for one core."""

from math import gcd, prod

from redfarm_compiler.policy.draft import LONGEST_CHAIN, Draft, Work
from redfarm_compiler.policy.reuse import STACK_BYTES
from redfarm_compiler.policy.vectors import transposes, vector_axis, vector_width
from redfarm_compiler.slots import FEW_ROWS, shares_accumulator
from redfarm_compiler.tiling import (
    FEWEST_GATHERED,
    MOST_TRANSPOSED,
    WIDEST_VECTOR,
    ceil_div,
    floor_power_of_two,
)
from redfarm_model.view import Run

_TASK_BYTES = 512 << 10
"""Enough work that starting a work-group costs nothing."""
_SWEPT_RUN_BYTES = 16 << 10
_SWEEP_BYTES = 48 << 10
"""Column accumulators that stay in a near cache."""
_WHOLE_ROW_BYTES = 56 << 10
"""Up to this, unbroken streams are worth more than the nearest cache, given rows to share."""
_BLOCK_BYTES = 1 << 20
"""What several passes can count on finding in a cache again."""
_RUN_BYTES = 4096
"""Shorter pieces of rows defeat the prefetcher."""
_STREAMS = 4
_WAYS = 8
"""Of a near cache. Rows that lie whole pages apart all compete for one set of them."""
_WRITTEN_RUN = 128
"""The columns that several passes over a few rows take at once."""


def choose_view(runs: tuple[Run, ...], work: Work) -> tuple[int, ...]:
    """Makes wide columns of short inner dimensions, if a second launch has little left to fold."""
    sizes = [run.size for run in runs]
    if len(runs) < 2 or (runs[-1].reduced and sizes[-1] * work.element_bytes >= _RUN_BYTES):
        return tuple(sizes)
    if work.passes > 1 and work.reduced_count * sizes[-1] * work.element_bytes <= _BLOCK_BYTES:
        return tuple(sizes)  # One launch finds the block in a cache again.
    # Elements for each partial: with fewer, writing the partials costs more than gathering would.
    fewest, rows = 4 * work.state_bytes, WIDEST_VECTOR // gcd(sizes[-1], WIDEST_VECTOR)
    # Short pieces of rows too long to transpose would each cost a partial vector and a state.
    pieces = runs[-1].reduced and sizes[-1] < 64 and work.reduced_count > MOST_TRANSPOSED
    for at in reversed(range(len(runs) - 2)):
        longer = runs[-1].reduced or sizes[at] > sizes[-2]
        if runs[at].reduced and sizes[at] >= fewest >> pieces and longer:
            return (*sizes[: at + 1], prod(sizes[at + 1 :]))
    narrow = not runs[-1].reduced and sizes[-1] < 256 and rows > 1
    if narrow and sizes[-2] >= 8 * rows and work.reduced_count >= 4 * fewest * rows:
        return (*sizes[:-2], ceil_div(sizes[-2], rows), rows * sizes[-1])
    return tuple(sizes)


def vector_layout(work: Work) -> Draft:
    """One thread a work-group, with explicit vectors: no runtime's vectoriser is relied on."""
    draft, along = Draft(work), vector_axis(work)
    draft.elements[along] = vector_width(work, along)
    if work.dims[along].reduced:
        _along_rows(draft, along)
    elif work.reduced:
        _across_rows(draft, along)
    if work.passes == 1:  # Otherwise one row or block at a time stays in a near cache.
        _add_streams(draft, along)
    _fill_task(draft)
    return draft


def _along_rows(draft: Draft, along: int) -> None:
    work, width = draft.work, draft.elements[along]
    vectors = work.sizes[along] // width
    # Enough accumulators to hide an addition's latency, and few enough to stay in registers.
    adjacent = 1 if work.state_bytes > 4 else 2 if work.state_bytes > 2 else 4
    if work.passes > 1:  # An exp needs the registers, but one chain this long would be split.
        adjacent = _STREAMS if vectors > LONGEST_CHAIN else 1
    # Where memory is the bound, short batches keep the streams closer in step.
    quick = work.passes == 1 and not (work.operator.compute_bound or work.operator.index_dtype)
    draft.unroll = _batch(work, vectors, width, short=quick) or min(adjacent, max(vectors // 4, 1))


def _across_rows(draft: Draft, along: int) -> None:
    """Each of a vector's components is an output."""
    work, width = draft.work, draft.elements[along]
    *outer, inner = work.reduced
    if outer and work.sizes[inner] <= _STREAMS and (inner < along or width >= FEWEST_GATHERED):
        draft.elements[inner], inner = work.sizes[inner], outer[-1]  # too short for a step
    # A long batch saves arithmetic and strains the cache. Two of these make the cache the bound.
    crowded = inner < along and prod(work.sizes[inner + 1 :]) * work.element_bytes % _RUN_BYTES == 0
    strains = work.element_bytes >= 4, not work.operator.compute_bound, crowded
    draft.unroll = _batch(work, work.sizes[inner], width, short=sum(strains) > 1) or 1
    if transposes(work, along):
        return
    if _rows_before(work, along) <= FEW_ROWS:
        # Several passes over one vector would wait on each other, and write parts of lines.
        waits = work.passes > 2 or (work.passes > 1 and work.element_bytes < 4)
        if waits and along == len(work.dims) - 1 and work.sizes[along] >= 8 * _WRITTEN_RUN:
            draft.elements[along] = _WRITTEN_RUN
        return
    # It holds many columns' states, so that each row is read in a long run.
    vectors, row_bytes = ceil_div(work.sizes[along], width), work.sizes[along] * work.state_bytes
    most = min(_SWEPT_RUN_BYTES // work.element_bytes, _SWEEP_BYTES // work.state_bytes)
    rows_each = prod(work.sizes[:along]) // work.target.compute_units
    if work.passes > 1:
        run = max(_BLOCK_BYTES // work.reduced_count, _RUN_BYTES)
        most = min(most, run // work.element_bytes)
        # A softmax that keeps its exponentials saves more than short runs lose.
        if work.passes > 2 and (kept := STACK_BYTES // (4 * work.reduced_count)) >= 256:
            most = min(most, kept * 4 // 5)
    elif row_bytes <= _WHOLE_ROW_BYTES and rows_each >= 512:
        most = vectors * width
    # A quarter more is better than another tile.
    most = min(most + most // 4, _WHOLE_ROW_BYTES // work.state_bytes + width) // width
    draft.batches[along] = ceil_div(vectors, ceil_div(vectors, most))
    if draft.unroll == 1 and inner < along:
        # A state is loaded and stored once for all these rows.
        draft.unroll = _STREAMS * (1 if work.state_bytes <= work.element_bytes else 2)


def _rows_before(work: Work, along: int) -> int:
    return prod(work.sizes[at] for at in work.reduced if at < along)


def _batch(work: Work, count: int, width: int, *, short: bool) -> int:
    """The size that takes so many elements in the fewest steps. What is left goes singly."""
    most = work.batch or 8 * shares_accumulator(width, work.state_bytes)
    most = min(most, _WAYS) if short and count > most else most
    sizes = range(most, 0, -1)
    return most if count >= 256 else min(sizes, key=lambda n: count // n + count % n, default=0)


def lane_layout(work: Work, lanes: int) -> Draft:
    """Long rows for Intel's runtime, which runs a sub-group as one vector.

    Sub-groups run one after the other, so each takes a contiguous block.
    """
    draft, last = Draft(work, lanes), len(work.dims) - 1
    draft.threads[last], draft.unroll = lanes, 2
    block = _TASK_BYTES // work.element_bytes
    if work.sizes[last] >= 4 * block:
        draft.subgroups[last], draft.batches[last] = 2, block // lanes
    _add_streams(draft, last)
    _fill_task(draft)
    return draft


def spread_layout(work: Work, lanes: int) -> Draft:
    """For a spec that asks for lanes. The runtime makes the vectors, so loads are scalar."""
    draft = Draft(work, lanes)
    draft.spread(draft.threads, lanes & -lanes, reversed(range(len(work.dims))))
    draft.unroll = _STREAMS
    # Sub-groups share an output only while every thread still has several loads.
    spare = work.most_subgroups(lanes, 256)
    for at in reversed(work.reduced):
        most = min(draft.tiles(at), prod(map(draft.tiles, work.reduced)) // _STREAMS)
        draft.subgroups[at] = min(spare, floor_power_of_two(most))
        spare //= draft.subgroups[at]
        while draft.staged_bytes > work.target.local_memory_bytes // 2 and draft.subgroups[at] > 1:
            draft.subgroups[at] //= 2
    if prod(draft.subgroups) == 1 or draft.staged_bytes * spare <= 4096:
        draft.spread(draft.subgroups, spare, reversed(work.kept))
    return draft


def layout_for_partials(work: Work) -> Draft:
    """A loop for each output in turn, or for each vector of them if there are many."""
    draft = Draft(work)
    if all(work.sizes):
        for at in [at for at in work.kept if work.sizes[at] >= 2 * WIDEST_VECTOR][-1:]:
            draft.elements[at] = WIDEST_VECTOR
        _fill_task(draft)
    return draft


def _add_streams(draft: Draft, along: int) -> None:
    """One core reads several far-apart streams about a third faster than it reads one."""
    work = draft.work
    if not work.reduced or along < len(work.dims) - 1:  # Gathering is slower than one stream.
        return
    inner = work.reduced[-1]
    extent = prod(work.sizes[inner:]) * work.element_bytes
    outer = [at for at in work.kept if at < inner and draft.tiles(at) >= 4 * _STREAMS]
    if extent < _TASK_BYTES and outer and prod(draft.batches) <= 2 * _STREAMS:
        # Long rows are streams already, and large states would leave the registers.
        long = work.sizes[along] * work.element_bytes >= _RUN_BYTES
        needless = not work.dims[along].reduced and (long or work.state_bytes > 8)
        needless |= work.operator.compute_bound and _rows_before(work, outer[-1]) > 1
        needless |= _STREAMS <= _rows_before(work, outer[-1]) <= FEW_ROWS
        draft.elements[outer[-1]] *= 1 if needless or work.state_bytes >= 32 else _STREAMS
    elif not work.batch and work.reduced_count > FEW_ROWS:
        draft.unroll = max(draft.unroll, _STREAMS)


def _fill_task(draft: Draft) -> None:
    """Gives a work-group more outputs, until it is worth starting."""
    work = draft.work
    total = prod(work.sizes) * work.element_bytes
    # Several passes fetch the next row while they work on this one, so a task needs a few.
    task = max(_TASK_BYTES, 8 * work.reduced_count * work.element_bytes * (work.passes > 1))
    goal = min(task, max(total // (4 * work.target.compute_units), 4096))
    for at in reversed(work.kept):
        done = work.reduced_count * work.element_bytes * prod(map(draft.tile, work.kept))
        if done >= goal:
            return
        if draft.batches[at] == 1:
            draft.batches[at] = min(floor_power_of_two(goal // done), draft.tiles(at))
