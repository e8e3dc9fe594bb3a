"""Routes: the queues of a device class and of one device.

A route starts with the version of the jobs on it, so a worker is never handed a kind of job that
is newer than itself. Its name is a digest, which keeps drivers' and operators' text out of keys.
"""

from hashlib import sha256

from redfarm_proto.v1.job_pb2 import Device

_VERSION = "v1"


def class_route(device: Device) -> str:
    return _route("class", device.device_class)


def device_route(device: Device) -> str:
    return _route("device", device.id)


def routes_served(device: Device) -> tuple[str, str]:
    return class_route(device), device_route(device)


def is_known(route: str) -> bool:
    """False for a later release's routes, which this one leaves alone."""
    return route.startswith(f"{_VERSION}-")


def _route(scope: str, name: str) -> str:
    return f"{_VERSION}-{scope}-{sha256(name.encode()).hexdigest()[:16]}"
