"""One launch: the stages that its layout needs, in order, as a kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from redfarm_compiler.ends import Sink, Source
from redfarm_compiler.grid import Grid
from redfarm_compiler.ladder import Exchange, choose_exchange, hardware_size
from redfarm_compiler.loops import each_turn
from redfarm_compiler.operators.base import Operator
from redfarm_compiler.pieces import FIRST_GROUP, is_cut_up
from redfarm_compiler.signature import signature
from redfarm_compiler.slots import arrange_slots
from redfarm_compiler.stages import subgroup, workgroup
from redfarm_compiler.stages.elements import Elements
from redfarm_compiler.stages.finish import write_results
from redfarm_compiler.stages.partial import Partial
from redfarm_compiler.stages.thread import ThreadStage
from redfarm_compiler.tiling import Axis, Tiling, ceil_div
from redfarm_compiler.traversal import LoopOrder
from redfarm_compiler.tree.building import intrinsic
from redfarm_compiler.tree.code import Code
from redfarm_compiler.tree.index import INDEX, Index
from redfarm_compiler.tree.statements import Barrier, Declare, KernelFunction, Return
from redfarm_compiler.tree.values import Primitive, Type, Value, Variable
from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.formulas import evaluate, formula_of
from redfarm_model.program import Launch, Stage
from redfarm_model.reduction import Reduction
from redfarm_model.schedule import Rung, Schedule, Staging
from redfarm_model.scope import Cluster
from redfarm_model.target import Family, Pin, Target


@dataclass(frozen=True)
class Kernel:
    function: KernelFunction
    launch: Launch
    tiling: Tiling
    exchanges: tuple[Exchange, ...]
    stages: tuple[Stage, ...]
    local_bytes: int
    depth: int
    """Of its deepest fold."""


class KernelWriter:
    """For a kernel that folds with each of `operators` in turn."""

    def __init__(
        self,
        reduction: Reduction,
        target: Target,
        tiling: Tiling,
        schedule: Schedule,
        operators: Sequence[Operator],
        parameters: Sequence[Variable],
        *,
        in_windows: bool = False,
    ) -> None:
        """`in_windows`: several launches share the work, each seeing a part of the memory."""
        self._reduction, self._schedule, self._parameters = reduction, schedule, tuple(parameters)
        self._staged, threads = tiling.staged_partials > 1, tiling.workgroup_size
        self._exchanges = {op: _exchanges(op, tiling, target, schedule) for op in operators}
        self._local_bytes, packs = 0, False
        for operator in operators:
            rungs = {exchange.rung for exchange in self._exchanges[operator]}
            states = self._staged * prod(tiling.staged_shape) + (Rung.LOCAL in rungs) * threads
            self._local_bytes += states * operator.state_bytes
            packs |= Rung.SHUFFLE in rungs and subgroup.partials_per_word(operator, target) > 1
        _check_fit(tiling, target, self._local_bytes)
        state_bytes = max((operator.state_bytes for operator in operators), default=4)
        slots = arrange_slots(
            tiling, state_bytes, packs=packs, streams=target.family is not Family.GPU
        )
        self._lanes, first_group = hardware_size(tiling, target, schedule.lanes), None
        if in_windows or is_cut_up(reduction, tiling.groups * threads, target):
            self._parameters += (first_group := Variable(Type(DType.U64), (), FIRST_GROUP),)
        self.grid, self._code = Grid(target, tiling, slots, self._lanes, first_group), Code()
        self._stages: list[Stage] = []
        self._depth = 0

    def folding(
        self, name: str, source: Source, sink: Sink, *, vectors: bool, unfused: bool
    ) -> Kernel:
        """One pass, whose results go to the sink: as whole vectors, if `vectors` allows it.

        A lone thread's always do.
        """
        code, grid = self._code, self.grid
        partial = self._start([source.operator], [""])[0]
        with each_turn(code, grid) as fixed:
            source.start_turn(code, fixed)
            state = self._fold(partial, source, fixed, vectors or grid.tiling.lone)
            # Every turn has places of its own in the staging buffer, so one barrier serves all.
            apart = self._staged and grid.slots.turns
            if not apart:
                self._gather(partial, barrier=True)
                write_results(code, grid, sink, fixed, state)
        if apart:
            code.write(Barrier())
            with each_turn(code, grid) as fixed:
                code.paragraph()
                code.write(Declare(partial.variable))
                self._gather(partial, barrier=False)
                write_results(code, grid, sink, fixed, state)
        return self._kernel(name, unfused)

    def passing(self, name: str, passes: Sequence[Elements], sink: Sink | None) -> Kernel:
        """Passes over each row in turn. The last may store outputs and fold nothing."""
        code, grid, last = self._code, self.grid, passes[-1]
        folding = [each for each in passes if each.of.folds]
        labels = [each.of.folds[0].names[0] for each in folding]
        partials = self._start([each.operator for each in folding], labels)
        with each_turn(code, grid) as fixed:
            last.start_turn(code, fixed)
            state = None
            for each, partial in zip(folding, partials, strict=True):
                state = self._fold(partial, each, fixed, grid.tiling.lone, bool(each.kept))
                self._gather(partial, barrier=True)
                if each is not last:
                    each.rows.settle(code, each.of.number, grid, state, fixed)
            if not last.of.folds:
                self._store(last, fixed)
            if sink:
                write_results(code, grid, sink, fixed, state if last.of.folds else None)
        return self._kernel(name, unfused=True)

    def _start(self, operators: Sequence[Operator], labels: Sequence[str]) -> list[Partial]:
        partials = [Partial(self.grid, *pair) for pair in zip(operators, labels, strict=True)]
        for partial in partials:
            if self._staged:
                self._code.write(Declare(workgroup.staging_buffer(partial)))
            if any(exchange.rung is Rung.LOCAL for exchange in self._exchanges[partial.operator]):
                self._code.write(Declare(subgroup.exchange_buffer(partial)))
        _guard_lone_thread(self._code, self.grid)
        self._code.paragraph()
        return partials

    def _fold(
        self,
        partial: Partial,
        source: Source,
        fixed: Mapping[Axis, Index],
        vectors: bool,
        numbered: bool = False,
    ) -> Value:
        """Stages 1 and 2, and stage 3 up to its barrier."""
        code, tiling, exchanges = self._code, self.grid.tiling, self._exchanges[partial.operator]
        thread = ThreadStage(code, partial, source, self._schedule.unroll or 1, numbered)
        vectors &= bool(self.grid.slots.components) and not (
            exchanges or self._staged or thread.order.has_tail
        )
        self._announce("thread", thread.summary, partial.label)
        state, second = thread.write(fixed, keep_vectors=vectors), self._second(partial)
        for exchange in exchanges[: len(tiling.clusters)]:
            self._announce("sub-group", subgroup.describe(partial, exchange))
            subgroup.reduce_lanes(code, partial, exchange)
        if self._staged:
            folding = subgroup.describe(partial, second) if second else "each thread folds them"
            self._announce(
                "work-group",
                f"{tiling.staged_partials} sub-groups stage their partials, then {folding}",
            )
            workgroup.stage_partials(code, partial)
        staged = ceil_div(tiling.staged_partials, second.cluster.size if second else 1) - 1
        depth = thread.order.depth + sum(map(subgroup.depth, exchanges)) + staged
        self._depth = max(self._depth, depth)
        return state

    def _gather(self, partial: Partial, *, barrier: bool) -> None:
        """The rest of stage 3."""
        if self._staged:
            second = self._second(partial)
            self._code.write(*[Barrier()] * barrier)
            workgroup.fold_staged(self._code, partial, second.cluster if second else Cluster(1, 1))
            if second:
                subgroup.reduce_lanes(self._code, partial, second)

    def _second(self, partial: Partial) -> Exchange | None:
        return next(iter(self._exchanges[partial.operator][len(self.grid.tiling.clusters) :]), None)

    def _store(self, elements: Elements, fixed: Mapping[Axis, Index]) -> None:
        unroll, size = self._schedule.unroll or 1, elements.element_bytes
        if self.grid.tiling.lone:  # It writes one stream, so that lines are filled one by one.
            unroll, size = 1 if self.grid.slots.components else min(unroll, 4), 0
        order = LoopOrder(self.grid, unroll, 0, 4, size, bool(elements.kept), elements.head)
        source = "what it kept" if elements.kept else "the inputs, read again"
        self._announce("store", f"each thread computes its elements of the outputs from {source}")
        if all(axis.size for axis in self.grid.tiling.axes):
            elements.store_outputs(self._code, order, fixed)

    def _announce(self, name: str, summary: str, label: str = "") -> None:
        self._stages.append(Stage(name, summary))
        self._code.paragraph(f"{name.capitalize()}{f', for {label}' * bool(label)}: {summary}.")

    def _kernel(self, name: str, unfused: bool) -> Kernel:
        grid, lanes, name = self.grid, self._lanes, self._reduction.calling.prefix + name
        tiling, threads = grid.tiling, grid.tiling.workgroup_size
        exchanges = tuple(exchange for some in self._exchanges.values() for exchange in some)
        if grid.target.subgroup_pin is Pin.NONE and not any(each.form for each in exchanges):
            lanes = None
        passed, size = signature(self._reduction, self._parameters), tiling.groups_extent * threads
        body = grid.prologue.block + passed.opening + self._code.block
        return Kernel(
            function=KernelFunction(name, passed.parameters, body, threads, lanes, unfused),
            launch=Launch(
                name, passed.arguments, evaluate(size), threads, lanes or 0, formula_of(size)
            ),
            tiling=tiling,
            exchanges=exchanges,
            stages=tuple(self._stages),
            local_bytes=self._local_bytes,
            depth=self._depth,
        )


def _exchanges(
    operator: Operator, tiling: Tiling, target: Target, schedule: Schedule
) -> list[Exchange]:
    """Those of stage 2, and then any by which stage 3 folds."""
    clusters, second = list(tiling.clusters), workgroup.second_cluster(tiling)
    if tiling.staged_partials > 1 and second and schedule.staging is Staging.CLUSTER:
        clusters.append(second)
    return [choose_exchange(each, operator, tiling, target, schedule.lanes) for each in clusters]


def _guard_lone_thread(code: Code, grid: Grid) -> None:
    """PoCL 7 puts barriers in the loops that it knows every thread to run. Where a branch leads
    to one, it runs the code before it for the first thread and then for "the rest", at least
    once: twice over for a lone thread. Behind a test of the thread it adds no barriers."""
    if grid.target.family is Family.POCL and grid.tiling.workgroup_size == 1:
        code.paragraph("Never true. Without it, PoCL 7 runs parts of some loops twice.")
        with code.when(intrinsic(Primitive.THREAD, INDEX) > 0):
            code.write(Return())


def _check_fit(tiling: Tiling, target: Target, local_bytes: int) -> None:
    if tiling.workgroup_size > target.max_workgroup_size:
        raise SpecError(
            f"the layout needs {tiling.workgroup_size} threads in a work-group "
            f"({tiling.subgroup_count} sub-groups of {tiling.subgroup_size}); "
            f"{target.name} allows {target.max_workgroup_size}",
            "layout",
        )
    if local_bytes > target.local_memory_bytes:
        raise SpecError(
            f"the layout needs {local_bytes:,} bytes of local memory; {target.name} has "
            f"{target.local_memory_bytes:,}, so use a smaller tile of kept dimensions",
            "layout",
        )
