"""The keywords of `submit` that say how a job runs, and not what it computes."""

import getpass
import math
import os
import socket

import numpy as np

from redfarm.results import Device
from redfarm.scalars import Place, flag, integer, label, real
from redfarm_proto.requests import PRIORITIES
from redfarm_proto.v1.job_pb2 import JobRequest


def job_options(
    *,
    device: str | Device | None,
    verify: bool,
    samples: int | None,
    timeout: float | None,
    tune: bool | float | None,
    use_tuned: bool,
    cold_cache: bool,
    priority: int,
) -> JobRequest:
    options = JobRequest(
        skip_verify=not flag(verify, Place("verify")),
        ignore_tuned=not flag(use_tuned, Place("use_tuned")),
        cold_cache=flag(cold_cache, Place("cold_cache")),
        priority=integer(priority, Place("priority"), PRIORITIES),
    )
    if device is not None:
        options.device = device.id if isinstance(device, Device) else label(device, Place("device"))
    if samples is not None:
        options.samples = integer(samples, Place("samples"), range(1, 100_001))
    if timeout is not None:
        options.timeout_seconds = _seconds(timeout, Place("timeout"))
    if not isinstance(tune, bool | np.bool_ | None):
        options.tune.seconds = _seconds(tune, Place("tune"))
    elif tune:
        options.tune.SetInParent()
    return options


def client_name(given: str | None) -> str:
    if name := given or os.environ.get("REDFARM_CLIENT"):
        return label(name, Place("client"))
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = ""
    return label(f"{user}@{socket.gethostname()}", Place("client"))


def _seconds(value: object, place: Place) -> float:
    if not 0 < (seconds := real(value, place)) < math.inf:
        raise place.expected("a number of seconds above 0", value)
    return seconds
