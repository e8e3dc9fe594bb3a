"""The kernels that a problem takes under one schedule, and the scratch between them.

One kernel does it all where a work-group has whole rows. Otherwise each pass that folds leaves
its partials to a second launch, and the row values wait in scratch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from redfarm_compiler.access import paired, peeled, transposed
from redfarm_compiler.estimate import estimate, reads_of, reads_of_partials
from redfarm_compiler.grid import Grid
from redfarm_compiler.inputs import Inputs, acc_buffer, input_buffer, output_buffer
from redfarm_compiler.kernel import Kernel, KernelWriter
from redfarm_compiler.policy import schedule_for_partials
from redfarm_compiler.policy.reuse import kept_bytes, kept_steps, kept_vectors
from redfarm_compiler.problem import Pass, Problem
from redfarm_compiler.stages.device import Partials, leftover_view
from redfarm_compiler.stages.elements import Elements, Kept
from redfarm_compiler.stages.finish import Outputs
from redfarm_compiler.stages.rows import Rows
from redfarm_compiler.tiling import Tiling, apply_schedule
from redfarm_compiler.tree.code import unused
from redfarm_compiler.tree.index import named
from redfarm_compiler.tree.values import Type, Variable
from redfarm_model.expressions.steps import Op
from redfarm_model.program import Buffer, Estimate
from redfarm_model.schedule import Reuse, Schedule
from redfarm_model.target import Family, Target
from redfarm_model.view import ViewDim


@dataclass(frozen=True)
class Step:
    """A kernel, with what is known of its launch."""

    kernel: Kernel
    estimate: Estimate | None
    passes: tuple[Pass, ...]
    """Those in which it reads the inputs."""
    scratch: tuple[Buffer, ...] = ()
    """What it writes for later launches."""
    transposed: tuple[str, ...] = ()
    """The buffers that all its passes find in an array."""


@dataclass(frozen=True)
class Lowering:
    problem: Problem
    inputs: Inputs
    tiling: Tiling
    """At the reduction's point."""
    schedule: Schedule
    target: Target

    def steps(self) -> list[Step]:
        leftover = leftover_view(self.inputs.dims, self.tiling)
        return [self._whole()] if leftover is None else list(self._in_parts(leftover))

    @property
    def kept(self) -> dict[int, range]:
        keeps = self.schedule.reuse is Reuse.REGISTERS
        tiling = self.tiling.over_range(self.inputs.dims)
        return kept_steps(self.problem, tiling, self.target) if keeps else {}

    def _whole(self) -> Step:
        problem, passes = self.problem, self.problem.passes
        parameters = [*self.inputs.parameters, *self._accs, *self._outputs(full=True, reduced=True)]
        writer = self._writer(passes[: problem.folding], parameters)
        rows, tiling = Rows(problem, writer.grid), writer.grid.tiling
        inputs = transposed(peeled(self.inputs, problem, writer.grid), problem, writer.grid)
        size = named("KEPT", kept_vectors(tiling, writer.grid.slots) + bool(inputs.anchor))
        kept: dict[int, Kept] = {}
        for at, outlasts in self.kept.items():
            step, fold = problem.steps[at], problem.fold_of(at)
            name = f"terms_of_{fold.names[0]}" if fold else f"kept{len(kept)}"
            name = f"kept_{step.text}" if step.op is Op.INPUT else name
            name = unused(name, [each.array.name for each in kept.values()])
            kept[at] = Kept(
                Variable(Type(step.dtype, tiling.width), (), name, (size,)), outlasts.start
            )
        sources = [self._source(inputs, rows, each, kept, writer.grid) for each in passes]
        sink, whole = Outputs(rows, len(passes) - 1, is_last=True), bool(problem.reduction.then)
        if passes[1:]:
            kernel = writer.passing("reduce", sources, sink if problem.reduced_outputs else None)
        else:
            kernel = writer.folding("reduce", sources[0], sink, vectors=not whole, unfused=whole)
        registers = kept_bytes(problem, tiling, self.target) // 4 if kept else 0
        in_arrays = tuple(each.buffer.name for each in inputs.transposed)
        return Step(kernel, self._estimate(registers), tuple(passes), transposed=in_arrays)

    def _in_parts(self, leftover: Sequence[ViewDim]) -> Iterator[Step]:
        problem, rows, target = self.problem, Rows(self.problem, None), self.target
        reduction, whole = problem.reduction, bool(problem.reduction.then)
        for each in problem.passes:
            known = [rows.buffer(at) for at, n in problem.row_values.items() if n < each.number]
            if not each.folds:
                writer = self._writer(
                    [], [*self.inputs.parameters, *known, *self._outputs(full=True)]
                )
                inputs = peeled(self.inputs, problem, writer.grid)
                source = self._source(inputs, rows, each, {}, writer.grid)
                yield Step(writer.passing("store", [source], None), self._estimate(), (each,))
                continue
            operator, label = problem.operator(each), each.folds[0].names[0] * (problem.folding > 1)
            written, read = (Partials(operator, leftover, flag, label) for flag in (True, False))
            suffix = f"_{label}" * bool(label)
            writer = self._writer([each], [*self.inputs.parameters, *known, *written.parameters])
            source = self._source(self._folded(writer), rows, each, {}, writer.grid)
            kernel = writer.folding(f"reduce{suffix}", source, written, vectors=True, unfused=False)
            yield Step(kernel, self._estimate(), (each,), tuple(written.buffers))

            is_last = each.number == problem.folding - 1
            made = [at for at, after in problem.row_values.items() if after == each.number]
            parameters = [
                *read.parameters,
                *(input_buffer(reduction, t) for t in problem.row_inputs),
                *known,
            ]
            parameters += [*self._accs, *(rows.buffer(at, written=True) for at in made)]
            parameters += self._outputs(reduced=is_last)
            second = schedule_for_partials(leftover, operator, self.schedule.lanes, target)
            rest = apply_schedule(leftover, second, 1, target)
            writer = KernelWriter(
                reduction, target, rest.over_range(leftover), second, [operator], parameters
            )
            kernel = writer.folding(
                f"fold_partials{suffix}",
                read,
                Outputs(rows, each.number, is_last),
                vectors=False,
                unfused=whole,
            )
            reads = reads_of_partials(operator, leftover)
            guess = estimate(rest, second, operator, reads, target) if self._reads_any else None
            yield Step(kernel, guess, (), tuple(map(rows.scratch, made)))

    def _writer(self, passes: Sequence[Pass], parameters: Sequence[Variable]) -> KernelWriter:
        operators, windows = list(map(self.problem.operator, passes)), bool(self.inputs.windowed)
        reduction, tiling = self.problem.reduction, self.tiling.over_range(self.inputs.dims)
        return KernelWriter(
            reduction, self.target, tiling, self.schedule, operators, parameters, in_windows=windows
        )

    def _source(
        self, inputs: Inputs, rows: Rows, of: Pass, kept: Mapping[int, Kept], grid: Grid
    ) -> Elements:
        # From the first pass that fills an array, all must have their vectors in one order.
        first = min((each.filled_in for each in kept.values()), default=of.number + 1)
        alike = self.problem.passes[first:] if of.number >= first else [of]
        return Elements(paired(inputs, self.problem, alike, grid), rows, of, kept, grid)

    def _folded(self, writer: KernelWriter) -> Inputs:
        """For a launch that stores no output, and so cannot be peeled for one."""
        on_gpu = self.target.family is Family.GPU
        return peeled(self.inputs, self.problem, writer.grid) if on_gpu else self.inputs

    @property
    def _accs(self) -> list[Variable]:
        return [
            acc_buffer(self.problem.reduction, tensor) for tensor in self.problem.reduction.accs
        ]

    def _outputs(self, *, full: bool = False, reduced: bool = False) -> list[Variable]:
        reduction = self.problem.reduction
        whole = {output.name for output in reduction.then if output.full}
        wanted = (t for t in reduction.outputs if (full if t.name in whole else reduced))
        return [output_buffer(reduction, tensor) for tensor in wanted]

    @property
    def _reads_any(self) -> bool:
        return 0 not in self.problem.reduction.shape

    def _estimate(self, kept_registers: int = 0) -> Estimate | None:
        if not self._reads_any:
            return None
        reads, operator = (
            reads_of(self.problem.reduction, self.inputs.dims),
            self.problem.leading_operator,
        )
        guess = estimate(self.tiling, self.schedule, operator, reads, self.target)
        return (
            replace(guess, registers=guess.registers + kept_registers) if guess.registers else guess
        )
