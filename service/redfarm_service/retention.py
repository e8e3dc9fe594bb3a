"""Removes old jobs, and the tensors that no job needs."""

import logging
import math
from dataclasses import dataclass

from redfarm_artifacts.tensors import TensorStore
from redfarm_store.database import Database
from redfarm_store.history import forget_jobs, needed_tensors

log = logging.getLogger(__name__)

_MOST_JOBS = 100_000


@dataclass(frozen=True)
class Retention:
    """Either time may be infinite. Several front ends may sweep at once."""

    database: Database
    tensors: TensorStore
    job_seconds: float
    tensor_seconds: float

    def sweep(self) -> None:
        # Jobs go first, which frees their outputs, and even if the artifact store is away.
        jobs, tensors = forget_jobs(self.database, self.job_seconds, _MOST_JOBS), 0
        if math.isfinite(self.tensor_seconds):
            tensors = self.tensors.remove_unused(
                self.tensor_seconds, lambda: needed_tensors(self.database)
            )
        if jobs or tensors:
            log.info("removed %d old jobs and %d unused tensors", jobs, tensors)
