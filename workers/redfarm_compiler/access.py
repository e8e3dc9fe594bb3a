"""How a kernel reaches its tensors: peeled, paired, transposed or streamed."""

from collections.abc import Sequence
from dataclasses import replace

from redfarm_compiler.grid import Grid
from redfarm_compiler.inputs import Anchor, Inputs, input_buffer, output_buffer
from redfarm_compiler.memory import CACHED_BYTES, LINE_BYTES
from redfarm_compiler.problem import Pass, Problem
from redfarm_compiler.slots import can_peel, trips
from redfarm_compiler.tiling import WIDEST_VECTOR
from redfarm_model.dtypes import DType
from redfarm_model.expressions.steps import Op
from redfarm_model.reduction import TensorType
from redfarm_model.target import Family


def peeled(inputs: Inputs, problem: Problem, grid: Grid) -> Inputs:
    """With an anchor, if there is a tensor that needs aligned vectors and can be given them.

    A GPU reads a vector in one load only if it is aligned. A CPU needs that only to stream a store.
    """
    reduction, tiling = problem.reduction, grid.tiling
    if not can_peel(tiling, grid.slots) or (problem.passes[1:] and tiling.reduced[1:]):
        return inputs
    anchors = []
    if grid.target.family is Family.GPU:
        largest_first = sorted(reduction.read_inputs, key=lambda tensor: -tensor.nbytes)
        anchors = [Anchor(input_buffer(reduction, t), t) for t in largest_first]
    else:
        streamed = (t for t in problem.full_outputs if is_streamed(t, problem, grid))
        worth = (t for t in streamed if tiling.axes[-1].usual.size >= _shortest_peeled(t, problem))
        anchors = [Anchor(output_buffer(reduction, t), t) for t in worth]
    if anchors and inputs.needs_peeling(anchors[0], tiling.width):
        return replace(inputs, anchor=anchors[0])
    return inputs


def _shortest_peeled(output: TensorType, problem: Problem) -> int:
    """A row's ends wait for memory. That matters less where the rest of it waits anyway."""
    costly = any(problem.takes_costly_step(each, ()) for each in problem.passes)
    return 16 << 10 if costly or output.dtype.itemsize < 4 else 256


def paired(inputs: Inputs, problem: Problem, passes: Sequence[Pass], grid: Grid) -> Inputs:
    """With vectors in `paired_order`, if these passes are faster so and cannot tell the difference.

    That order spares a CPU a shuffle for each register of bf16 that it loads or stores.
    """
    tiling = grid.tiling
    if not (tiling.lone and tiling.width == WIDEST_VECTOR and tiling.vectored in tiling.reduced):
        return inputs
    operators = [problem.operator(each) for each in passes if each.folds]
    # Narrow floats are compared as they lie in memory, and a position tells the order.
    if not all(op.rounds for op in operators) or any(op.index_dtype for op in operators):
        return inputs
    roots = [root for each in passes for root in each.roots]
    steps = [problem.steps[at] for at in problem.needed(roots, problem.row_values)]
    if any(step.op is Op.INDEX for step in steps):
        return inputs
    read = {step.text for step in steps if step.op is Op.INPUT}
    tensors = [t for t in problem.reduction.read_inputs if t.name in read]
    tensors += problem.full_outputs if not passes[-1].folds else ()
    last = {(t.dtype, strides[-1] if (strides := inputs.strides(t)) else None) for t in tensors}
    moving = {(dtype, stride) for dtype, stride in last if stride != 0}
    return replace(inputs, paired=moving == {(DType.BF16, 1)})


def transposed(inputs: Inputs, problem: Problem, grid: Grid) -> Inputs:
    """With arrays for the tensors that a thread would gather, if each turn has whole rows."""
    tiling, slots, reduction = grid.tiling, grid.slots, problem.reduction
    outside = any(loop.axis.number <= tiling.along for loop in slots.held)
    inside = any(loop.axis.number > tiling.along for loop in slots.turns)
    if not tiling.transposes or outside or inside:
        return inputs
    tensors = [(input_buffer(reduction, t), t) for t in reduction.read_inputs]
    tensors += [(output_buffer(reduction, t), t) for t in problem.full_outputs]
    arrays = (each for pair in tensors for each in inputs.transposing(*pair, tiling))
    return replace(inputs, transposed=tuple(arrays))


def by_rows(problem: Problem, grid: Grid) -> bool:
    """Whether a CPU's thread takes one contiguous row at a time through every pass."""
    tiling = grid.tiling
    alone = tiling.lone and grid.slots.count == 1
    return alone and tiling.reduced == (tiling.vectored,) and bool(problem.passes[1:])


def is_streamed(output: TensorType, problem: Problem, grid: Grid) -> bool:
    """That saves reading each line first, but is slow unless lines are filled one by one."""
    tiling, held = grid.tiling, grid.slots.held
    in_columns = tiling.lone and not tiling.gathers and tiling.vectored in tiling.kept
    run = tiling.width * trips(loop for loop in held if loop.axis is tiling.vectored)
    whole_lines = in_columns and run * output.dtype.itemsize >= LINE_BYTES
    return output.nbytes > CACHED_BYTES and (whole_lines or by_rows(problem, grid))
