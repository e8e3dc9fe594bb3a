"""Whether a row stays in registers between a whole operator's passes."""

from math import prod

from redfarm_compiler.problem import Problem
from redfarm_compiler.slots import Slots, arrange_slots, element_loop, trips
from redfarm_compiler.tiling import Tiling
from redfarm_model.errors import SpecError
from redfarm_model.schedule import Reuse
from redfarm_model.target import Family, Target

STACK_BYTES = 512 << 10
"""A CPU's "registers" are its stack. This much stays in a core's second cache."""


def kept_steps(problem: Problem, tiling: Tiling, target: Target) -> dict[int, range]:
    return _worth_keeping(problem, tiling, target) or problem.shared()


def _worth_keeping(problem: Problem, tiling: Tiling, target: Target) -> dict[int, range]:
    """A CPU reads its cache as fast as its stack, unless it gathers, so keeps costly values."""
    gathers = tiling.gathers and not tiling.transposes
    return problem.shared(costly=target.family is not Family.GPU and not gathers)


def kept_vectors(tiling: Tiling, slots: Slots) -> int:
    """In each of a thread's arrays."""
    each = (trips(element_loop(tiling, axis)) * axis.steps for axis in tiling.reduced)
    return max(trips(slots.held) * prod(each), 1)


def kept_bytes(problem: Problem, tiling: Tiling, target: Target) -> int:
    """For one thread. A GPU's registers are free again once their last pass has read them."""
    on_gpu, kept = target.family is Family.GPU, kept_steps(problem, tiling, target)
    slots = arrange_slots(
        tiling, problem.leading_operator.state_bytes, packs=False, streams=not on_gpu
    )
    live = ([at for at in kept if each.number in kept[at] or not on_gpu] for each in problem.passes)
    most = max(sum(problem.steps[at].dtype.widened.itemsize for at in some) for some in live)
    return kept_vectors(tiling, slots) * tiling.width * most


def choose_reuse(
    problem: Problem, tiling: Tiling, split: bool, given: Reuse | None, target: Target
) -> Reuse | None:
    """`split` says that no work-group has whole rows."""
    if not problem.passes[1:]:
        if given:
            raise SpecError(
                "reuse is for an operator that passes over its rows again; leave it out", "reuse"
            )
        return None
    on_gpu, needed = target.family is Family.GPU, kept_bytes(problem, tiling, target)
    lanes = max(tiling.subgroup_size, min(target.subgroup_sizes, default=32))
    # Half of a GPU thread's registers, and no more loads than a compiler will unroll.
    room = min(2 * target.compute_unit.subgroup_registers // lanes, 256)
    if not on_gpu:
        # A runtime that runs threads as a vector builds slowly around large arrays.
        room = STACK_BYTES if tiling.workgroup_size == 1 else 256
    why_not = ""
    if split:
        why_not = "rows are split over work-groups; set split: 1, with a view that keeps rows apart"
    elif any(axis.by_blocks for axis in tiling.reduced):
        why_not = "a reduced dimension has both a sub-group tile and a batch tile"
    elif needed > room:
        why_not = f"a thread would keep {needed:,} bytes, and {target.name} has room for {room:,}"
    if given is Reuse.REGISTERS and why_not:
        raise SpecError(f"the row cannot stay in registers: {why_not}", "reuse")
    worth = _worth_keeping(problem, tiling, target)
    return given or (Reuse.REGISTERS if worth and not why_not else Reuse.MEMORY)
