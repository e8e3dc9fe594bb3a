import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from redfarm_model.errors import FarmError, SpecError
from redfarm_proto.routing import NoDeviceError
from redfarm_proto.v1.farm_pb2 import JobRef, ListDevicesRequest
from redfarm_proto.v1.job_pb2 import Job
from redfarm_worker.launch import assign_devices
from redfarm_worker.presence import wait_for_redis
from redfarm_worker.shutdown import drain_seconds
from tests.support.farm import (
    ENDLESS,
    PATIENCE,
    descendants,
    finished,
    frozen,
    job_request,
    registry_entry,
    running,
    stub_for,
    submit,
    wait_for,
    watch_until,
    worker_pids,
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


@pytest.mark.parametrize("text", ["-1", "nan", "inf", "soon"])
def test_a_bad_drain_time_is_named(monkeypatch, text):
    monkeypatch.setenv("REDFARM_DRAIN_SECONDS", text)
    with pytest.raises(SpecError, match=f"REDFARM_DRAIN_SECONDS.*'{text}'"):
        drain_seconds()


def test_a_wrong_password_is_not_waited_for(redis_server, database):
    database.command("CONFIG", "SET", "requirepass", "right")
    with pytest.raises(FarmError, match="password"):
        wait_for_redis(f"{redis_server.url}?password=wrong")


def test_a_worker_waits_for_redis_and_drains(redis_server, tmp_path, device_ids):
    shared = ["--redis", redis_server.url, "--artifacts", tmp_path]
    device, health, log = device_ids["pocl3"], tmp_path / "health", tmp_path / "log"
    command = ["worker", "--device", device, "--name", "bench", *shared]
    settings = {"REDFARM_DRAIN_SECONDS": 3600, "REDFARM_HEALTH_FILE": health}

    def start_redis_late():
        wait_for(lambda: "waiting for Redis" in log.read_text())
        assert not health.exists()
        redis_server.start()

    def devices():
        return stub.ListDevices(ListDevicesRequest()).devices

    def drain(worker, job):
        watch_until(stub, job, lambda job: job.state == Job.RUNNING)
        worker.process.terminate()
        wait_for(lambda: "draining" in devices()[0].out_of_service)

    with running("serve", "--port", 0, *shared) as farm, stub_for(farm.address) as stub:
        redis_server.stop()
        with log.open("a") as stderr, ThreadPoolExecutor() as pool:
            late = pool.submit(start_redis_late)
            with running(*command, env=settings, stderr=stderr) as worker:
                late.result()
                assert worker.first_line == f"serving {device}@bench"
                health.unlink()
                wait_for(health.exists)
                with frozen(*descendants(*worker_pids(worker.process.pid).values())):
                    first = submit(stub, job_request())
                    second = submit(stub, job_request(**ENDLESS))
                    drain(worker, first)
                    health.unlink()
                    time.sleep(1.2)
                assert worker.process.wait(PATIENCE) == 0
        assert (finished(stub, first).state, health.exists()) == (Job.SUCCEEDED, False)
        assert (stub.Get(JobRef(id=second.id)).attempts, list(devices())) == (0, [])
        assert second.id not in log.read_text()

        with running(*command, env=settings) as worker:
            drain(worker, second)
            worker.process.terminate()
            assert worker.process.wait(PATIENCE) == 0
        second = stub.Get(JobRef(id=second.id))
        assert (second.state, second.attempts) == (Job.QUEUED, 0)
