import pytest

from redfarm_proto.routing import NoDeviceError
from redfarm_proto.v1.farm_pb2 import ListDevicesRequest
from redfarm_proto.v1.job_pb2 import Job
from redfarm_worker.launch import assign_devices
from tests.support.farm import (
    finished,
    job_request,
    registry_entry,
    running,
    stub_for,
    submit,
)

CPUS = [registry_entry("c0"), registry_entry("c1")]
GPUS = [registry_entry("g0", type="gpu"), registry_entry("g1", type="gpu")]


@pytest.mark.parametrize(
    ("devices", "selectors", "count", "expected"),
    [
        (GPUS + CPUS, [], None, "g0 g1 c0 c1"),
        (GPUS + CPUS, [], 3, "g0 g1 g0"),
        (GPUS + CPUS, ["cpu"], 1, "c0"),
        (GPUS + CPUS, ["c1", "g0", "C1"], None, "g0 c1"),
        (CPUS[:1], [], 2, "c0 c0"),
    ],
)
def test_workers_take_devices_in_turn(devices, selectors, count, expected):
    assert [device.id for device in assign_devices(devices, selectors, count)] == expected.split()


def test_every_selector_must_match():
    with pytest.raises(NoDeviceError, match="'gpu'"):
        assign_devices(CPUS, ["c0", "gpu"], None)


def test_a_worker_joins_outlasts_redis_and_leaves(redis_server, tmp_path, device_ids):
    shared = ["--redis", redis_server.url, "--artifacts", tmp_path]
    device = device_ids["pocl3"]
    with running("serve", "--port", 0, *shared) as farm, stub_for(farm.address) as stub:
        with running("worker", "--device", device, "--name", "bench", *shared) as worker:
            assert worker.first_line == f"serving {device}@bench"
            redis_server.stop()
            redis_server.start()
            job = finished(stub, submit(stub, job_request(device=device)))
            assert (job.state, job.worker) == (Job.SUCCEEDED, f"{device}@bench")
        assert worker.process.returncode == 0
        assert not stub.ListDevices(ListDevicesRequest()).devices
