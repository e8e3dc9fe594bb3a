"""What people see. All text goes through `plain`, so none of it is read as markup or escapes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from redfarm.errors import JobError
from redfarm.farms.farm import Job
from redfarm.output.own import RACERS, finding_rows, race_lines
from redfarm.output.tuning import tuning_rows
from redfarm.printable import loggable, printable, printable_lines
from redfarm.results import JobInfo, Plan, Result, Timings
from redfarm.results.explanation import (
    accuracy_words,
    counted,
    limit_name,
    moved_words,
    passes_words,
    stage_lines,
)
from redfarm.results.verification import coverage_lines, stand_in_words
from redfarm.specs.spec import Spec, summary
from redfarm_model.names import format_shape
from redfarm_model.reduction import OUTPUT
from redfarm_proto.arrays import Array, dtype_of

_PHASES = ("queue", "lower", "build", "input", "verify", "measure", "total")
_LABEL_WIDTH = 11


def plain(text: object, style: str = "") -> Text:
    return Text(loggable(str(text)), style)


def _show(text: Text | str = "") -> None:
    Console(soft_wrap=True).print(text)


def table_of(headings: Sequence[str], rows: Iterable[Sequence[Text | object]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return table


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Text | object]]) -> None:
    table, console = table_of(headings, rows), Console()
    # A pipe has no width, and an id that is folded cannot be found with grep.
    (console if console.is_terminal else Console(width=10_000)).print(table)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """A line that shows on a terminal while the block runs, and a function that changes it."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda _: None
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
        task = line.add_task(printable(doing))
        yield lambda doing: line.update(task, description=printable(doing))


def standing(job: JobInfo) -> str:
    return f"queued, place {job.place:,}" if job.place else job.phase or job.status


def show_job(
    job: Spec | Job, result: Result | None, error: JobError | None, *, kernel: bool
) -> None:
    if kernel and result and result.source:
        show_source(result.source)
    _show(Text.assemble(plain(job.name, "bold"), "  ", _verdict(result, error)))
    if isinstance(job, Spec):  # A farm keeps no finished job's spec.
        _row("reduction", [summary(job)])
    if result and result.device.id:
        _row("device", [f"{result.device.id}: {result.device.name}"])
    if result and result.stand_in:
        _row("", [stand_in_words(result.stand_in)])
    if result and result.coverage:
        _row("checked", coverage_lines(result.coverage))
    if result and result.source:
        _show_plan(result.plan, stages=kernel)
    for label, lines in finding_rows(result.finding) if result and result.finding else ():
        _row(label, lines)
    outputs = result.outputs if result else {}
    for name, array in outputs.items():
        _row("result" if name == OUTPUT and "result" not in outputs else name, _array_lines(array))
    if result:
        _row("accuracy", filter(None, [accuracy_words(result.accuracy)]))
        _row("warning", result.warnings, "yellow")
    if result and result.timings.samples_ms:
        _show_timings(result.timings)
    if result and result.comparison and result.comparison.race:
        _row("race", race_lines(result.comparison, result.timings, RACERS))
    for label, lines in tuning_rows(result) if result else ():
        if label == "winner":  # Under its label, so that the lines can be pasted as they are.
            _row(label, [""])
            label = ""
        _row(label, lines)
    if error:
        _row("detail", error.detail.splitlines()[:40])
    _show()


def _verdict(result: Result | None, error: JobError | None) -> Text:
    if error and error.reason == "cancelled":
        return plain("cancelled", "yellow")
    if error:
        return plain(f"failed: {error.reason.replace('_', ' ')}", "bold red")
    verified = "verified on a stand-in" if result and result.stand_in else "verified"
    if result and result.verified and result.warnings:
        return plain(f"{verified}, with {counted(len(result.warnings), 'warning')}", "yellow")
    if result and result.verified:
        return plain(verified, "green")
    return plain("not verified", "yellow")


def show_rows(name: str, remark: str, rows: Iterable[tuple[str, Iterable[str]]]) -> None:
    _show(Text.assemble(plain(name, "bold"), "  ", plain(remark)))
    for label, lines in rows:
        _row(label, lines)
    _show()


def show_source(source: str) -> None:
    from rich.syntax import Syntax

    code = printable_lines(source)
    _show(Syntax(code, "c", theme="ansi_dark").highlight(code))


def _row(label: str, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        _show(
            Text.assemble("  ", plain(f"{label} ".ljust(_LABEL_WIDTH), "dim"), plain(line, style))
        )
        label = ""


def _show_plan(plan: Plan, *, stages: bool) -> None:
    if plan.is_own:
        _row("launches", [f"{stage.name}: {stage.summary}" for stage in plan.stages])
        _row("note", plan.notes)
        return
    parts = [f"lanes {plan.lanes}"]
    parts += [f"clusters of {size}, stride {stride}" for size, stride in plan.clusters]
    if plan.staged_shape:
        parts.append(f"{format_shape(plan.staged_shape)} partials in local memory")
    if plan.schedule.get("split", 1) > 1:
        parts.append(f"split {plan.schedule['split']}")
    lines = [f"{stage.name}: {stage.summary}" for stage in plan.stages]
    if plan.passes > 1:
        lines = [line for launch in stage_lines(plan) for line in launch]
    _row("plan", ["; ".join(parts), *lines * stages])
    _row("passes", [f"{passes_words(plan)}; moves {moved_words(plan)}"] * (plan.passes > 1))
    _row("note", plan.notes)


def _array_lines(array: Array) -> list[str]:
    dtype = dtype_of(array.dtype)
    # NumPy aligns and shortens only the floats that it knows, and bf16 is not among them.
    known = array if dtype.in_numpy else array.astype(np.float32)
    kind = f"{format_shape(array.shape)} {dtype}"
    if array.ndim > 2 and array.size > 24:
        known, kind = known.reshape(-1), f"{kind}, flat"
    lines = np.array2string(known, threshold=24, edgeitems=3, max_line_width=84).splitlines()
    return [f"{lines[0]}  ({kind})"] if len(lines) == 1 else [kind, *lines]


def _show_timings(timings: Timings) -> None:
    runs = f"{len(timings.samples_ms)}{' with cold caches' * timings.cold_cache}"
    spread = f"median of {runs}, quartiles {timings.q1_ms:.4g} and {timings.q3_ms:.4g}"
    _row("kernel", [f"{timings.kernel_ms:.4g} ms ({spread})"])
    speed = f"{timings.gbps:.3g} GB/s"
    if timings.fits_cache:
        speed += ", with an input that fits in cache; --cold-cache times it from memory"
    elif timings.limit_gbps:
        limit = f"the {limit_name(timings)} of {timings.limit_gbps:.3g} GB/s"
        speed += f", {timings.limit_fraction:.0%} of {limit}"
    _row("speed", [speed])
    phases = [f"{phase} {getattr(timings, f'{phase}_ms'):.0f}" for phase in _PHASES]
    if timings.build_cached:
        phases[_PHASES.index("build")] += " (cached)"
    _row("phases, ms", [", ".join(phases)])
