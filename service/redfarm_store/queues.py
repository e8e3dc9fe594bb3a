"""Jobs as workers and the sweeper see them: claim, renew, finish, and take back.

A claim has a token and a short lease, and only the token's holder can finish the job. So a job
runs at least once and has exactly one outcome.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from redfarm_proto.v1.job_pb2 import Failure, JobRequest, Outcome
from redfarm_store import records
from redfarm_store.database import LEASE_SECONDS, Database, key
from redfarm_store.routes import is_known

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Claim:
    job_id: str
    token: str
    request: JobRequest
    waited_ms: float
    routes: tuple[str, ...] = ()
    owner: str = ""
    attempts: int = 1
    """This one included."""


class Queues:
    def __init__(self, database: Database, lease_seconds: float = LEASE_SECONDS) -> None:
        self._database = database
        self._lease_seconds = lease_seconds

    def claim(self, route: str, worker: str, *, tuning: bool = True) -> Claim | None:
        """The route's first job. Without `tuning`, none that asks for a search."""
        token, last_rank = secrets.token_hex(16), "+inf" if tuning else records.TUNING_RANK
        taken = self._database.script("claim", route, last_rank, worker, token, self._lease_seconds)
        if not taken:
            return None
        job_id, request, waited, routes, owner, attempts = taken
        request, routes = JobRequest.FromString(request), tuple(routes.decode().split())
        return Claim(
            job_id.decode(), token, request, waited / 1000, routes, owner.decode(), int(attempts)
        )

    def renew(self, claim: Claim, phase: str) -> bool:
        """False once the job is cancelled or has been taken back."""
        lease = self._lease_seconds
        return bool(self._database.script("renew", claim.job_id, claim.token, lease, phase))

    def finish(self, claim: Claim, outcome: Outcome) -> bool:
        state, fields = records.final_state(outcome), records.outcome_fields(outcome)
        return bool(self._database.script("finish", claim.job_id, claim.token, state, *fields))

    def retry(self, claim: Claim, outcome: Outcome) -> bool:
        """Requeues a job whose attempt crashed. After its last attempt, finishes it instead."""
        if claim.attempts >= MAX_ATTEMPTS:
            return self.finish(claim, outcome)
        return bool(self._database.script("retry", claim.job_id, claim.token))

    def release(self, claim: Claim) -> bool:
        return bool(self._database.script("release", claim.job_id, claim.token))

    def expire_leases(self) -> list[str]:
        """Requeues the jobs of silent workers, or fails those that have had all their attempts."""
        failure = records.failure_field(
            Failure.CRASHED, f"the job lost its worker {MAX_ATTEMPTS} times, and is not tried again"
        )
        return [job.decode() for job in self._database.script("expire", MAX_ATTEMPTS, failure)]

    def depths(self) -> dict[str, int]:
        """The number of waiting jobs on each route that has any."""
        routes = (route.decode() for route in self._database.command("SMEMBERS", key("routes")))
        return {
            route: self._database.command("ZCARD", key("queue", route))
            for route in routes
            if is_known(route)
        }

    def first_waiting(self, route: str, count: int) -> Iterator[tuple[str, JobRequest]]:
        for member in self._database.command("ZRANGE", key("queue", route), 0, count - 1):
            job_id = member.decode()
            if request := self._database.command("HGET", key("job", job_id), "request"):
                yield job_id, JobRequest.FromString(request)

    def reroute(self, job_id: str, lost: str, routes: Sequence[str], reason: str = "") -> None:
        """Moves a waiting job off the route `lost`. With nowhere to wait, it fails for `reason`."""
        failure = records.failure_field(Failure.NO_DEVICE, reason)
        self._database.script("reroute", job_id, lost, " ".join(routes), failure)
