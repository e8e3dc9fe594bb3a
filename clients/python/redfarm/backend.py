"""What a Farm needs of the place where its jobs run."""

from collections.abc import Iterator
from typing import Protocol

from redfarm.spec import Checked
from redfarm_proto.v1.job_pb2 import Device, Job, JobRequest, Kernel

FINAL_STATES = (Job.SUCCEEDED, Job.FAILED, Job.CANCELLED)


class Backend(Protocol):
    def submit(self, spec: Checked, options: JobRequest) -> Job:
        """Is done with the spec's data by the time it returns. `options` has no spec yet."""

    def compile(self, spec: Checked, target: str) -> Kernel:
        """Reads none of the spec's data."""

    def get(self, job_id: str) -> Job: ...

    def watch(self, job_id: str, deadline: float) -> Iterator[Job]:
        """The job now and at each change, until it is final or `time.monotonic()` is past due."""

    def cancel(self, job_id: str) -> Job: ...

    def read(self, job_id: str, digest: str, into: memoryview) -> None:
        """Fills `into` with an output's bytes."""

    def release(self, job_id: str) -> None:
        """Says that nobody will ask for this job again."""

    def jobs(self, limit: int) -> list[Job]: ...

    def devices(self) -> list[Device]: ...

    def close(self) -> None: ...
