"""Removes old jobs, and the tensors that no job needs."""

from dataclasses import dataclass

from redfarm_artifacts.tensors import TensorStore
from redfarm_store.database import Database


@dataclass(frozen=True)
class Retention:
    database: Database
    tensors: TensorStore
    job_seconds: float
    tensor_seconds: float

    def sweep(self) -> None:
        """Keeps everything, so far."""
