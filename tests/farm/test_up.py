"""`redfarm up`: starting, stopping, and what happens when its processes die."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import chain

import pytest

from redfarm_proto.v1.farm_pb2 import JobRef, ListDevicesRequest
from redfarm_proto.v1.job_pb2 import Job
from tests.support.farm import (
    ENDLESS,
    PATIENCE,
    REDFARM,
    descendants,
    finished,
    is_alive,
    job_request,
    running_farm,
    stub_for,
    submit,
    wait_for,
    watch_until,
)


def failure_to_start(data, port=0, *options, **environment):
    command = [*REDFARM, "up", "--port", str(port), "--data", str(data), *options]
    ended = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ended.returncode, ended.stdout) == (3, ""), ended.stderr
    [line] = ended.stderr.splitlines()
    return line


@contextmanager
def frozen(pids):
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def stop(farm, number):
    children = descendants(farm.process.pid)
    assert len(children) >= 4  # Redis, the front end, a worker and its runner.
    farm.process.send_signal(number)
    status = farm.process.wait(PATIENCE)
    if number == signal.SIGKILL:
        wait_for(lambda: not any(map(is_alive, children)))
    else:
        assert (status, [pid for pid in children if is_alive(pid)]) == (0, [])


def test_each_signal_stops_everything_and_the_data_stays(tmp_path, capfd):
    data = tmp_path / ("données " * 16)
    with running_farm(data, 1) as farm, stub_for(farm.address) as stub:
        assert farm.address.startswith("127.0.0.1:")
        assert "another farm is using" in failure_to_start(data)
        done = finished(stub, submit(stub, job_request(), "first"))
        assert done.state == Job.SUCCEEDED
        interrupted = submit(stub, job_request(**ENDLESS))
        watch_until(stub, interrupted, lambda job: job.state == Job.RUNNING)
        stop(farm, signal.SIGTERM)
    with running_farm(data, 1) as farm, stub_for(farm.address) as stub:
        assert submit(stub, job_request(), "first") == done
        resumed = watch_until(stub, interrupted, lambda job: job.state == Job.RUNNING)
        assert resumed.attempts == 1
        stub.Cancel(JobRef(id=interrupted.id))
        stop(farm, signal.SIGINT)
    assert capfd.readouterr().err == ""
    with running_farm(data, 1) as farm, stub_for(farm.address) as stub:
        assert stub.Get(JobRef(id=interrupted.id)).state == Job.CANCELLED
        stop(farm, signal.SIGKILL)


def test_a_killed_workers_job_finishes_on_the_other_worker(tmp_path, device_ids):
    options = ["--device", device_ids["pocl3"]]
    with running_farm(tmp_path, 2, options) as farm, stub_for(farm.address) as stub:
        processes = descendants(farm.process.pid)
        workers = {command[-1]: pid for pid, command in processes.items() if "-m" in command}
        workers = {
            d.worker: workers[d.worker] for d in stub.ListDevices(ListDevicesRequest()).devices
        }
        runners = {name: list(descendants(pid)) for name, pid in workers.items()}
        # A frozen `up` cannot yet put a new worker in the victim's place.
        with frozen([farm.process.pid]):
            # With its runner frozen, a worker holds its job for as long as the test needs.
            with frozen(list(chain(*runners.values()))):
                job = submit(stub, job_request())
                victim = watch_until(stub, job, lambda job: job.state == Job.RUNNING).worker
                os.kill(workers[victim], signal.SIGKILL)
            job = finished(stub, job)
        [survivor] = workers.keys() - {victim}
        assert (job.state, job.worker, job.attempts) == (Job.SUCCEEDED, survivor, 2)
        assert job.result.verified
        assert not any(map(is_alive, runners[victim]))
        wait_for(lambda: len(stub.ListDevices(ListDevicesRequest()).devices) == 2)


@pytest.mark.parametrize("shared", [False, True])
def test_a_taken_port_is_named(tmp_path, shared):
    with socket.create_server(("127.0.0.1", 0), reuse_port=shared) as taken:
        port = taken.getsockname()[1]
        line = failure_to_start(tmp_path, port)
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in line


def test_a_missing_redis_server_comes_with_advice(tmp_path):
    line = failure_to_start(tmp_path / "data", PATH=str(tmp_path))
    assert "apt install redis-server" in line
    assert not (tmp_path / "data").exists()


def test_a_redis_that_cannot_start_says_why(tmp_path):
    (tmp_path / "redis").mkdir()
    (tmp_path / "redis" / "appendonly.aof").write_text("not a log")
    line = failure_to_start(tmp_path)
    assert "redis-server could not start" in line
    assert "append only file" in line
