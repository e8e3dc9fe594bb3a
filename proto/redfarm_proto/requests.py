"""The rules for a job's options that farms and embedded runs share."""

from redfarm_model.errors import SpecError
from redfarm_model.limits import Limits
from redfarm_proto.v1.job_pb2 import JobRequest

PRIORITIES = range(-100, 101)


def check_tuning_time(request: JobRequest, limits: Limits) -> None:
    allowed = request.timeout_seconds or limits.job_seconds
    if not 0 <= request.tune.seconds < allowed:
        raise SpecError(
            f"cannot tune for {request.tune.seconds:g} seconds; give a time between 0 and the "
            f"{allowed:g} seconds that the job may run",
            "tune",
        )
