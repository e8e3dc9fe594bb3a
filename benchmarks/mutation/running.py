"""Tries each fault on the verifier and on the oracle, in a process that a fault may crash."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection

from benchmarks.mutation.cases import Case
from benchmarks.mutation.oracle import Oracle
from benchmarks.mutation.planting import Mutant, Sample, mutants_of
from benchmarks.mutation.ranges import RangeOracle, ranged_mutants
from benchmarks.mutation.witnesses import witnesses
from redfarm_compiler import lower
from redfarm_model.errors import FarmError
from redfarm_model.program import Program
from redfarm_model.reduction import Reduction
from redfarm_runner.devices.device import OpenDevice, open_device
from redfarm_runner.failures import JobFailedError
from redfarm_runner.running.executable import Executable
from redfarm_runner.verify.checks import Verifier
from redfarm_runner.verify.ranges.checking import check_range
from redfarm_runner.verify.seeded_inputs import generate

_DRAWS = 3
_PATIENCE_SECONDS = 60
_TIMED_RUNS = 5
CRASH = "it crashed the process"


@dataclass(frozen=True)
class Trial:
    case: str
    family: str
    description: str
    finding: str
    """Why verification failed the kernel, or ""."""
    changes_a_result: bool

    @property
    def survived(self) -> bool:
        return self.changes_a_result and not self.finding


Place = tuple[int, int]
"""The numbers of a case and of one of its faults."""


def trials(device_id: str, cases: Sequence[Case], sample: Sample) -> Iterator[Trial]:
    """A crash counts only in a fresh process, where no earlier fault can have caused it."""
    start: Place = (0, 1)
    while True:
        is_fresh, if_it_dies = True, None
        for message in _messages(device_id, cases, sample, start):
            match message:
                case None:
                    return
                case str(error):
                    raise FarmError(error)
                case (start, Trial() as trial, False):
                    if_it_dies = trial
                case ((case, fault), Trial() as trial, True):
                    start, is_fresh, if_it_dies = (case, fault + 1), False, None
                    yield trial
        if is_fresh and if_it_dies is None:
            raise FarmError(f"{cases[start[0]].name}: the process ended before it tried a fault")
        if is_fresh and if_it_dies:
            start = (start[0], start[1] + 1)
            yield if_it_dies


def _messages(*arguments: object) -> Iterator[object]:
    """From a new process, until it ends."""
    context = get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(theirs, *arguments))
    child.start()
    theirs.close()
    try:
        while ours.poll(_PATIENCE_SECONDS):
            yield ours.recv()
        raise FarmError(f"a kernel hung for {_PATIENCE_SECONDS} seconds")
    except EOFError:
        return
    finally:
        child.kill()
        child.join()


def _child(
    parent: Connection, device_id: str, cases: Sequence[Case], sample: Sample, start: Place
) -> None:
    """Before each step that may crash, sends the trial as it would then stand."""
    device = open_device(device_id)
    for number, case in list(enumerate(cases))[start[0] :]:
        reduction, schedule = case.model()
        program = lower(reduction, schedule, device.target)
        try:
            right, *_ = mutants = _planted(device, case, reduction, program, sample)
        except FarmError as error:
            parent.send(f"{case.name}, with every fault off: {error}")
            return
        shows = _oracle(device, case, reduction, right.program)
        for fault in range(start[1] if number == start[0] else 1, len(mutants)):
            mutant, place = mutants[fault], (number, fault)
            trial = partial(Trial, case.name, mutant.family, mutant.description)
            parent.send((place, trial(CRASH, True), False))
            finding = _finding(device, reduction, mutant.program)
            parent.send((place, trial(finding, True), False))
            parent.send((place, trial(finding, shows(mutant)), True))
    parent.send(None)


def _planted(
    device: OpenDevice, case: Case, reduction: Reduction, program: Program, sample: Sample
) -> list[Mutant]:
    """Intel's runtime can miscompile the switches themselves. Other faults are then drawn."""
    plant = ranged_mutants if reduction.sizes else mutants_of
    for seed in range(sample.seed, sample.seed + _DRAWS):
        mutants = plant(case, reduction, program, replace(sample, seed=seed))
        if not (finding := _finding(device, reduction, mutants[0].program)):
            return mutants
        print(f"{case.name}: seed {seed} is wrong with every fault off", file=sys.stderr)
    raise FarmError(finding)


def _oracle(
    device: OpenDevice, case: Case, reduction: Reduction, right: Program
) -> Callable[[Mutant], bool]:
    if reduction.sizes:
        return RangeOracle(device, case, reduction, right).shows
    oracle = Oracle(device, reduction, right, witnesses(case, reduction))
    return lambda mutant: oracle.shows(mutant.program)


def _finding(device: OpenDevice, reduction: Reduction, program: Program) -> str:
    """The checks of a job, whose input is all zeros so that it hides what it can."""
    executable = Executable(device, reduction, program)
    verifier, given = Verifier(executable), (*reduction.read_inputs, *reduction.accs)
    tensors = {tensor.name: generate(tensor, reduction, "zeros", 0) for tensor in given}
    try:
        if reduction.sizes:  # Its faults are off at its own point, so only this can catch them.
            check_range(executable)
            return ""
        verifier.run_probes()
        executable.load(tensors, verifier.poison)
        verifier.check_input(tensors)
        for _ in range(_TIMED_RUNS):
            executable.launch()
        verifier.check_timed_runs()
    except JobFailedError as error:
        return error.failure.message
    return ""
