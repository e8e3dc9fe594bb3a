"""Jobs as clients see them: submit, read, list and cancel. Another owner's job is unknown."""

import secrets
from collections.abc import Sequence
from typing import Any

from redfarm_model.errors import FarmError
from redfarm_proto.v1.job_pb2 import Job, JobRequest
from redfarm_store import records
from redfarm_store.database import Database, RedisFullError, key, store_errors


class UnknownJobError(FarmError):
    def __init__(self, job_id: str) -> None:
        super().__init__(f"there is no job {job_id[:100]!r}; 'redfarm jobs' lists them")


class QueueFullError(FarmError):
    """The farm already holds as many waiting jobs as it allows, or as its Redis can."""


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def submit(
        self,
        request: JobRequest,
        routes: Sequence[str],
        request_id: str,
        max_waiting: int,
        *,
        owner: str = "",
        client: str = "",
    ) -> Job:
        """Returns the new job, or the one that the owner's `request_id` made before.

        Each of an owner's clients gets a share of the devices' time.
        """
        try:
            made: list[bytes] | None = self._database.script(
                "submit",
                *(secrets.token_hex(8), records.retry_key(owner, request_id), max_waiting),
                *(records.digest(owner, client), " ".join(routes), records.digest(owner)),
                *records.request_fields(request, owner),
            )
        except RedisFullError as error:
            raise QueueFullError(str(error)) from error
        if made is None:
            raise QueueFullError(
                f"the farm is at its limit of {max_waiting:,} waiting jobs; try again later"
            )
        if len(made) == 1:
            return self.get(made[0].decode(), owner)
        job = Job(id=made[0].decode(), name=request.spec.name, state=Job.QUEUED)
        job.priority = request.priority
        job.submitted.FromMicroseconds(int(made[1]))
        return job

    def submitted_as(self, request_id: str, owner: str = "") -> str | None:
        job_id = self._database.command(
            "HGET", key("retries"), records.retry_key(owner, request_id)
        )
        return job_id.decode() if job_id else None

    def get(self, job_id: str, owner: str = "") -> Job:
        if records.is_job_id(job_id):
            values = self._database.command("HMGET", key("job", job_id), *records.JOB_FIELDS)
            record = dict(zip(records.JOB_FIELDS, values, strict=True))
            if record["owner"] == owner.encode() and (job := records.job_from(job_id, record)):
                return job
        raise UnknownJobError(job_id)

    def cancel(self, job_id: str, owner: str = "") -> Job:
        if records.is_job_id(job_id):
            self._database.script("cancel", job_id, owner)
        return self.get(job_id, owner)

    def newest(
        self, count: int, before: int | None = None, owner: str = ""
    ) -> list[tuple[int, Job]]:
        """Jobs without their results, each with its number in the order of submission."""
        highest = "+inf" if before is None else f"({before}"
        with store_errors():
            client = self._database.client
            ids: Any = client.zrevrangebyscore(
                key("jobs", records.digest(owner)),
                highest,
                "-inf",
                start=0,
                num=count,
                withscores=True,
            )
            numbers = {job_id.decode(): int(number) for job_id, number in ids}
            reads = client.pipeline(transaction=False)
            for job_id in numbers:
                reads.hmget(key("job", job_id), records.SUMMARY_FIELDS)
            rows = reads.execute()
        return [
            (number, job)
            for (job_id, number), row in zip(numbers.items(), rows, strict=True)
            if (
                job := records.job_from(job_id, dict(zip(records.SUMMARY_FIELDS, row, strict=True)))
            )
        ]
