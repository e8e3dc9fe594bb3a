"""Along which axis a CPU's lone thread takes its vectors, and how wide they are."""

from math import prod

from redfarm_compiler.memory import LINE_BYTES
from redfarm_compiler.policy.draft import Work
from redfarm_compiler.tiling import (
    FEWEST_GATHERED,
    MOST_TRANSPOSED,
    WIDEST_VECTOR,
    floor_power_of_two,
)


def vector_axis(work: Work) -> int:
    """The last, unless that is so short that it is faster to take several rows at once."""
    last, long = len(work.dims) - 1, [at for at in work.kept if work.sizes[at] >= WIDEST_VECTOR]
    if not long or long[-1] == last:
        return last
    size, transposed = work.sizes[last], transposes(work, long[-1])
    if work.dims[last].reduced:
        # An output's pieces share one fold of a vector, but each has an end of its own.
        length = max(size, work.reduced_count // 4) if transposed else work.reduced_count
        short = size < FEWEST_GATHERED or length < _shortest_folded(work, transposed)
    else:
        short = size < (2 if _is_simple(work) else 8 if work.operator.compute_bound else 4)
        # One pass keeps up with memory even in parts of registers. Several need whole ones.
        tiny = size < 4 and work.element_bytes < 4
        partial = work.passes > 1 and size * work.element_bytes < LINE_BYTES // 2
        short |= transposed and (tiny or partial)
    return long[-1] if short else last


def vector_width(work: Work, along: int) -> int:
    """Sixteen words are a cache line, and one register with AVX-512.

    As a pair of AVX2's they cost nothing, unless the operator runs out of registers, or must pack
    its masks to join them. Even so, several passes store whole lines, and batches of narrow
    elements and transpositions need whole registers of them.
    """
    operator = work.operator
    crowded = work.target.vector_bytes < LINE_BYTES and bool(
        operator.compute_bound or operator.index_dtype
    )
    needed = work.passes > 1 or (work.element_bytes < 4 and work.batch) or transposes(work, along)
    halved = (crowded and not needed) or operator.fields[0].dtype.bits == 64
    return min(WIDEST_VECTOR // (2 if halved else 1), floor_power_of_two(work.sizes[along]))


def transposes(work: Work, along: int) -> bool:
    """Whether rows along that axis can be transposed, which is far faster than gathering."""
    within = [dim for at, dim in enumerate(work.dims) if dim.reduced or at > along]
    fixed = all(isinstance(dim.extent, int) for dim in (work.dims[along], *within))
    short = prod(dim.size for dim in within) <= MOST_TRANSPOSED
    return fixed and short and prod(work.sizes[along + 1 :]) > 1


def _is_simple(work: Work) -> bool:
    return len(work.operator.fields) == work.passes == 1


def _shortest_folded(work: Work, transposed: bool) -> int:
    """Folding a vector's components costs as much as bringing this many elements into place.

    That is cheapest for narrow ones that are transposed.
    """
    narrow, costly = transposed and work.element_bytes < 4, work.operator.compute_bound
    if _is_simple(work):
        return 32 * narrow
    if work.passes == 1 and (costly or (work.batch and work.operator.index_dtype)):
        return MOST_TRANSPOSED + 1 if narrow else 256
    return 128 if costly and transposed else 96 if narrow else 64
