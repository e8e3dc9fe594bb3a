"""A kernel's plan in words, for `explain` and for reports."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import groupby
from typing import Any

from redfarm.results.values import Accuracy, Kernel, LaunchPlan, Plan, Timings
from redfarm_model.layout import Layout
from redfarm_model.names import format_bytes, format_shape
from redfarm_model.program import Estimate

_STAGES = ("thread", "sub-group", "work-group", "device", "finish")
"""A stage keeps its number when an earlier one is not emitted."""
_RUNGS = {
    "builtin": "builtin: the device reduces each cluster itself",
    "shuffle": "shuffle is the lowest used: lanes exchange words in an xor butterfly",
    "local": "local is the lowest used: lanes exchange values through local memory",
    "none": "none: no lanes exchange values",
}


def plan_rows(kernel: Kernel) -> Iterator[tuple[str, list[str]]]:
    """Labels with their lines, in the order in which the kernel works. A launch's are indented."""
    plan, recipe = kernel.plan, kernel.recipe
    if plan.is_own:
        yield "options", [" ".join(recipe["build_options"])]
        yield "notes", list(plan.notes)
        for number, stage in enumerate(plan.stages, 1):
            yield f"launch {number}", [f"{stage.name}: {stage.summary}"]
        return
    if layout := _layout(plan):
        view, tile = format_shape(plan.schedule["view"]), format_shape(layout.tile)
        yield "view", [f"{view}, in tiles of {tile}"]
        yield "layout", [f"{name + ':':18}{list(sizes)}" for name, sizes in asdict(layout).items()]
        yield "IREE text", [str(layout)]
    switches = {name: v for name, v in plan.schedule.items() if name not in ("view", "layout")}
    yield "schedule", [", ".join(f"{name}: {value}" for name, value in switches.items())]
    yield "passes", [passes_words(plan)] * (plan.passes > 1)
    yield "moves", [moved_words(plan)] * bool(plan.moved_bytes)
    yield "scratch", list(map(_scratch, _scratch_buffers(recipe)))
    yield "options", [" ".join(recipe["build_options"])] if recipe["build_options"] else []
    reasons = tuple(note for launch in plan.launches for note in launch.notes)
    yield "notes", [note for note in plan.notes if not note.endswith(reasons)]
    yield "launches", ["none: the output is empty"] * (not recipe["launches"])
    after_partials, stages = False, stage_lines(plan)
    for number, calls in enumerate(_calls(recipe), 1):
        yield f"launch {number}", calls
        for launch in plan.launches[number - 1 : number]:
            yield "  view", [f"{format_shape(launch.view)} partials"] * after_partials
            yield "  stages", next(stages)
            yield from ((f"  {label}", lines) for label, lines in _launch_rows(launch))
            after_partials = _leaves_partials(launch)


def _leaves_partials(launch: LaunchPlan) -> bool:
    return any(stage.name == "device" for stage in launch.stages)


def stage_lines(plan: Plan) -> Iterator[list[str]]:
    """Of each launch. One that folds partials goes on with the pass that left them."""
    passes, after_partials = 0, False
    for launch in plan.launches:
        lines = []
        for stage in launch.stages:
            passes += stage.name in ("thread", "store") and not after_partials
            numbered = plan.passes == 1 and stage.name in _STAGES
            lead = f"{_STAGES.index(stage.name) + 1}." if numbered else f"pass {passes},"
            lines.append(f"{lead} {stage.name}: {stage.summary}")
        yield lines
        after_partials = _leaves_partials(launch)


def passes_words(plan: Plan) -> str:
    kept = plan.schedule.get("reuse") == "registers"
    where = "stays in registers" if kept else "is read again, from cache or memory"
    return f"{plan.passes} over each row, which {where}"


def moved_words(plan: Plan) -> str:
    return f"{format_bytes(plan.moved_bytes)} to and from global memory"


def _calls(recipe: Mapping[str, Any]) -> list[list[str]]:
    """Of each kernel, which may be launched in several pieces."""
    kernels = groupby(recipe["launches"], key=lambda launch: launch["kernel"])
    return [list(map(_launch, launches)) for _, launches in kernels]


def _launch_rows(launch: LaunchPlan) -> Iterator[tuple[str, list[str]]]:
    clusters = [f"size {size}, stride {stride}" for size, stride in launch.clusters]
    yield "clusters", ["; then ".join(clusters) or "none"]
    yield "rung", [_RUNGS.get(launch.lanes, launch.lanes), *launch.notes]
    yield "memory", [_local_memory(launch)]
    yield "barriers", [str(launch.barriers)]
    yield "estimate", list(_estimate_lines(launch.estimate)) if launch.estimate else []
    yield "advice", list(launch.advice)


def _estimate_lines(estimate: Estimate) -> Iterator[str]:
    loads = f"{format_bytes(estimate.read_bytes)} in loads of {format_bytes(estimate.load_bytes)}"
    apart = f"; neighbouring lanes are {format_bytes(estimate.lane_stride_bytes)} apart"
    yield f"reads {loads}{apart * bool(estimate.lane_stride_bytes)}"
    if size := estimate.transaction_bytes:
        alone = f"{estimate.useful_per_load:.0%}"
        shared = f" ({alone} if loads shared none)" * (alone != f"{estimate.useful:.0%}")
        yield f"{estimate.useful:.0%} of each {size}-byte transaction is useful{shared}"
        registers = f"about {estimate.registers} registers of {estimate.most_registers}"
        yield f"a thread has {format_bytes(estimate.bytes_in_flight)} in flight, and {registers}"
    if estimate.lanes > 1:
        yield f"{round(estimate.idle_lanes * estimate.lanes)} of {estimate.lanes} lanes are idle"
    units = counted(estimate.compute_units, "compute unit")
    room = f", with room for {estimate.resident_groups:,} at once" if size else ""
    yield f"{counted(estimate.groups, 'work-group')} on {units}{room}"
    if turns := estimate.bank_conflicts:
        yield f"staging has {f'{turns}-way' if turns > 1 else 'no'} bank conflicts"


def _layout(plan: Plan) -> Layout | None:
    """The sub-group and work-group scopes have none."""
    return Layout(**plan.schedule["layout"]) if "layout" in plan.schedule else None


def _local_memory(plan: LaunchPlan) -> str:
    if not plan.local_memory_bytes:
        return "no local memory"
    staged = f"; the staging buffer is {format_shape(plan.staged_shape)}" * bool(plan.staged_shape)
    return f"{plan.local_memory_bytes:,} bytes of local memory{staged}"


def _scratch_buffers(recipe: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [buffer for buffer in recipe["buffers"] if buffer["role"] == "scratch"]


def _scratch(buffer: Mapping[str, Any]) -> str:
    formula = f" (at any size: {buffer.get('count_formula')})" * ("count_formula" in buffer)
    return f"{buffer['name']}: {buffer['count']:,} of {buffer['dtype']}, in global memory{formula}"


def _launch(launch: Mapping[str, Any]) -> str:
    threads, groups = launch["local_size"], launch["global_size"] // launch["local_size"]
    call = f"{launch['kernel']}({', '.join(map(_argument, launch['arguments']))})"
    formula = launch.get("global_size_formula")
    anywhere = f" (at any size: {formula} threads in all)" * bool(formula)
    return f"{call}: {counted(groups, 'work-group')} of {counted(threads, 'thread')}{anywhere}"


def _argument(argument: object) -> str:
    named = isinstance(argument, Mapping) and argument.get("parameter")
    return str(named or argument)


def limit_name(timings: Timings) -> str:
    return "copy limit" if timings.limit_kind == "copy" else "limit"


def accuracy_words(accuracy: Accuracy) -> str:
    if accuracy.relative_error is None:
        return ""
    return f"relative error {accuracy.relative_error:.2g}" if accuracy.relative_error else "exact"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
