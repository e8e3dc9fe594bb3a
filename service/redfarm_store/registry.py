"""The devices that have a live worker."""

import secrets

from redfarm_proto.v1.job_pb2 import Device
from redfarm_store.database import LEASE_SECONDS, Database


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

    def devices(self) -> list[Device]:
        records, busy = self._database.script("devices")
        devices = sorted(map(Device.FromString, records), key=lambda device: device.id)
        for device in devices:
            device.busy = device.worker.encode() in busy
        return devices
