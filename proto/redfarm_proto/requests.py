"""The rules for a job's options that farms and embedded runs share."""

import math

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


def check_comparison(request: JobRequest) -> None:
    if not 0 <= request.threshold < math.inf:
        raise SpecError(
            f"threshold must be a positive fraction, such as 0.1, not {request.threshold:g}",
            "threshold",
        )
    if request.HasField("base") and request.HasField("tune"):
        raise SpecError("a job cannot both tune and compare with a base; tune first", "base")
