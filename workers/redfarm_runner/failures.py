"""How a job fails, and what a killed one may leave behind."""

from pathlib import Path

from redfarm_model.errors import FarmError
from redfarm_proto.v1.job_pb2 import Failure

BASE_PHASE = "base"
"""The job's own spec has succeeded by then, so what goes wrong is its base's fault."""


class JobFailedError(FarmError):
    def __init__(self, reason: "Failure.Reason.ValueType", message: str, detail: str = "") -> None:
        super().__init__(message)
        self.failure = Failure(reason=reason, message=message, detail=detail)


def partial_output(output_dir: Path, pid: int) -> Path:
    """Where the process `pid` writes an output until it is whole."""
    return output_dir / f".partial-{pid}"
