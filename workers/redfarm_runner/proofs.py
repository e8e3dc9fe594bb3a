"""A device's trials as a short table: those that went alike share a row."""

from collections import defaultdict
from dataclasses import dataclass

from redfarm_model.schedule import Rung
from redfarm_model.target import Form
from redfarm_proto.v1.runner_pb2 import Trials

PASSED = "passed"


@dataclass(frozen=True)
class Proof:
    """Stands for every combination of its operations, types and sizes."""

    rung: str
    """Empty for what is not an exchange."""
    trial: str
    operations: tuple[str, ...]
    dtypes: tuple[str, ...]
    subgroup_sizes: tuple[int, ...]
    outcome: str


def proofs_of(record: Trials) -> list[Proof]:
    tried = [(trial, PASSED) for trial in record.trials]
    tried += [(failure.trial, failure.reason) for failure in record.failed]
    sizes: dict[tuple[str, str, str, str], list[int]] = defaultdict(list)
    for trial, outcome in tried:
        sizes[trial.subject, outcome, trial.operation, trial.dtype].append(trial.subgroup_size)
    dtypes: dict[tuple[str, str, str, tuple[int, ...]], list[str]] = defaultdict(list)
    for (subject, outcome, operation, dtype), some in sizes.items():
        dtypes[subject, outcome, operation, tuple(sorted(filter(None, some)))].append(dtype)
    operations: dict[tuple[str, str, tuple[str, ...], tuple[int, ...]], list[str]] = {}
    for (subject, outcome, operation, at), types in dtypes.items():
        key = (subject, outcome, tuple(filter(None, types)), at)
        operations.setdefault(key, []).append(operation)
    proofs = [
        Proof(_rung(subject), subject, tuple(filter(None, names)), types, at, outcome)
        for (subject, outcome, types, at), names in operations.items()
    ]
    return sorted(proofs, key=lambda proof: (not proof.rung, proof.rung, proof.trial))


def _rung(subject: str) -> str:
    if subject not in tuple(Form):
        return ""
    return Rung.SHUFFLE if subject == Form.SHUFFLE else Rung.BUILTIN
