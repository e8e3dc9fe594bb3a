"""The devices that have a live worker."""

import secrets

from redfarm_proto.v1.job_pb2 import Device
from redfarm_store.database import LEASE_SECONDS, Database

# Reasons to be out of service after which a worker usually comes back.
DRAINING = "its worker is draining"
SILENT = "its worker has fallen silent"


class Registry:
    def __init__(self, database: Database, lease_seconds: float = LEASE_SECONDS) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._holder = secrets.token_hex(16)

    def announce(self, device: Device) -> bool:
        """Lists the device for one more lease. False if another live worker has its id."""
        record, lease = device.SerializeToString(), self._lease_seconds
        return bool(self._database.script("announce", device.id, self._holder, record, lease))

    def withdraw(self, device: Device) -> None:
        self._database.script("withdraw", device.id, self._holder)

    def devices(self, *, silent: bool = False) -> list[Device]:
        """With `silent`, also those whose leases have just ended, as after Redis was away."""
        live, lapsed, busy = self._database.script("devices")
        devices, busy = [Device.FromString(record) for record in live], set(busy)
        for device in devices:
            device.busy = device.worker.encode() in busy
        for record in lapsed if silent else ():
            devices.append(device := Device.FromString(record))
            device.out_of_service = device.out_of_service or SILENT
        return sorted(devices, key=lambda device: device.id)

    def forget_silent(self, seconds: float) -> None:
        self._database.script("forget_devices", seconds)
