"""The whole lowering, as named steps."""

from collections.abc import Sequence

from redfarm_compiler.inputs import Inputs
from redfarm_compiler.kernel import Kernel, write_kernel
from redfarm_compiler.operators import operator_for
from redfarm_compiler.policy import choose_schedule, schedule_for_partials
from redfarm_compiler.report import header, make_plan
from redfarm_compiler.scopes import public_plan, scope_schedule
from redfarm_compiler.stages.device import Partials, leftover_view
from redfarm_compiler.stages.finish import Outputs
from redfarm_compiler.text import names_in
from redfarm_compiler.tiling import WIDEST_VECTOR, Tiling, apply_layout
from redfarm_compiler.unit import Unit
from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.program import Buffer, Program, Role
from redfarm_model.reduction import AccForm, Reduction
from redfarm_model.schedule import Schedule
from redfarm_model.target import Target
from redfarm_model.view import ViewDim, check_schedule, resolve_view


def lower(reduction: Reduction, schedule: Schedule, target: Target) -> Program:
    """Raises SpecError if the target cannot hold the types or the schedule."""
    _check_types(reduction, target)
    check_schedule(reduction, schedule)
    unit, operator = Unit(target), operator_for(reduction)
    threads, grouped = reduction.threads, reduction.grouped
    if threads:
        schedule = scope_schedule(reduction, threads, operator.state_bytes, schedule, target)
    else:
        schedule = choose_schedule(reduction, operator, schedule, target)
    dims = resolve_view(grouped.shape, grouped.axes, schedule.view or ())
    tiling = _tiling(dims, schedule, WIDEST_VECTOR)
    inputs, outputs = Inputs(grouped, dims), Outputs(reduction)
    buffers = _tensor_buffers(reduction)

    leftover = leftover_view(dims, tiling)
    if leftover is None:
        kernels = [write_kernel("reduce", unit, operator, tiling, schedule, inputs, outputs)]
    else:
        written, read = Partials(operator, written=True), Partials(operator, written=False)
        second = schedule_for_partials(leftover, operator, schedule.lanes, target)
        kernels = [
            write_kernel("reduce", unit, operator, tiling, schedule, inputs, written),
            write_kernel(
                "fold_partials", unit, operator, _tiling(leftover, second, 1), second, read, outputs
            ),
        ]
        buffers += written.buffers(leftover)

    options = target.subgroup_options if _calls_subgroups(kernels, target) else ()
    source = unit.source(
        header(reduction, schedule, target, kernels, buffers, options),
        [kernel.lines for kernel in kernels],
    )
    launches = tuple(kernel.launch for kernel in kernels) if reduction.outputs[0].count else ()
    plan = make_plan(reduction, schedule, target, kernels)
    if threads:
        plan = public_plan(reduction, threads, plan)
    return Program(source, options, tuple(buffers), launches, plan)


def _tiling(dims: Sequence[ViewDim], schedule: Schedule, widest: int) -> Tiling:
    assert schedule.layout and schedule.subgroup_size and schedule.split  # noqa: PT018
    return apply_layout(dims, schedule.layout, schedule.subgroup_size, schedule.split, widest)


def _calls_subgroups(kernels: Sequence[Kernel], target: Target) -> bool:
    names = names_in(line for kernel in kernels for line in kernel.lines)
    by_lanes = any(exchange.form for kernel in kernels for exchange in kernel.exchanges)
    return by_lanes or any("sub_group" in name for name in names)


def _tensor_buffers(reduction: Reduction) -> list[Buffer]:
    buffers = [Buffer(t.name, Role.INPUT, t.dtype, t.count, t.name) for t in reduction.inputs]
    if reduction.acc is not AccForm.NONE:
        count = reduction.outputs[0].count if reduction.acc is AccForm.ARRAY else 1
        buffers.append(Buffer("acc", Role.ACC, reduction.acc_dtype, count, "acc"))
    return buffers + [
        Buffer(t.name, Role.OUTPUT, t.dtype, t.count, t.name) for t in reduction.outputs
    ]


def _check_types(reduction: Reduction, target: Target) -> None:
    tensors = (*reduction.inputs, *reduction.outputs)
    if not target.has_f64 and DType.F64 in {reduction.acc_dtype, *(t.dtype for t in tensors)}:
        raise SpecError(f"{target.name} has no f64; use f32, or another device", "dtype")
