"""Real farms and their parts, for tests. Nothing here listens beyond loopback."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest

from redfarm_proto.v1.farm_pb2 import JobRef, SubmitRequest
from redfarm_proto.v1.farm_pb2_grpc import FarmStub
from redfarm_proto.v1.job_pb2 import Device, JobRequest
from redfarm_proto.v1.spec_pb2 import Spec

REDFARM = [sys.executable, "-m", "redfarm"]
PATIENCE = 120
# Options for a job that runs for minutes unless it is stopped.
ENDLESS = {"shape": [1 << 25], "samples": 100_000, "skip_verify": True}


@dataclass
class Server:
    process: subprocess.Popen
    first_line: str

    @property
    def address(self):
        return self.first_line.removeprefix("listening on ")


@contextmanager
def running(*arguments, env=None, stderr=None):
    """Runs a redfarm command that prints a line when it is ready. Its log goes to stderr."""
    command = [*REDFARM, *map(str, arguments)]
    env = os.environ | {name: str(value) for name, value in (env or {}).items()}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, env=env, text=True
    ) as process:
        try:
            line = process.stdout.readline().strip()
            assert line, f"redfarm {arguments[0]} ended with status {process.wait()}"
            yield Server(process, line)
        finally:
            process.send_signal(signal.SIGINT)  # SIGTERM would wait for a job left running.
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


def running_farm(data_dir, workers=2, options=(), **how):
    return running("up", "--port", 0, "--data", data_dir, "--workers", workers, *options, **how)


@pytest.fixture(scope="session")
def farm_address(tmp_path_factory):
    """A farm with two workers, which all tests share. Leave no job running on it."""
    with running_farm(tmp_path_factory.mktemp("farm")) as farm:
        yield farm.address


class RedisServer:
    """A persistent Redis on a Unix socket, which a test may stop and start again."""

    def __init__(self, folder):
        self._folder = folder
        self._process = None
        self.url = f"unix://{folder}/socket"

    def start(self):
        from redfarm_store.database import Database, StoreError

        def answers():
            try:
                Database(self.url).close()
            except StoreError:
                return False
            return True

        options = ["--port", "0", "--unixsocket", f"{self._folder}/socket", "--appendonly", "yes"]
        options += ["--appendfsync", "no"]  # The default may put off a write, which a kill loses.
        command = ["redis-server", *options, "--dir", self._folder]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(answers)

    def stop(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def running_redis():
    with tempfile.TemporaryDirectory(prefix="redfarm-test-") as folder:
        server = RedisServer(folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture
def redis_server():
    with running_redis() as server:
        yield server


@pytest.fixture
def database(redis_server):
    from redfarm_store.database import Database

    database = Database(redis_server.url)
    yield database
    database.close()


@contextmanager
def stub_for(address):
    with grpc.insecure_channel(address) as channel:
        yield FarmStub(channel)


def job_request(shape=(8,), dtype="i32", name="", **options):
    """A sum of ones, so the right answer is the element count."""
    spec = Spec(name=name, kind="add", dtype=dtype, shape=shape)
    spec.inputs["x"].generator.distribution = "ones"
    return JobRequest(spec=spec, **options)


def submit(stub, request, request_id=""):
    return stub.Submit(SubmitRequest(job=request, request_id=request_id), timeout=PATIENCE)


def watch_until(stub, job, reached):
    updates = stub.Watch(JobRef(id=job.id), timeout=PATIENCE)
    for update in updates:
        if reached(update):
            updates.cancel()
            return update
    raise AssertionError(f"the job ended first: {update.state} {update.failure}")


def finished(stub, job):
    return list(stub.Watch(JobRef(id=job.id), timeout=PATIENCE))[-1]


def registry_entry(id, device_class="a", **fields):
    """What a worker would say of its device, for tests of routing in which no job runs."""
    defaults = {"type": "cpu", "has_f64": True, "max_allocation_bytes": 1 << 30}
    defaults |= {"memory_bytes": 4 << 30}
    return Device(id=id, worker=id, device_class=device_class, **(defaults | fields))


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def descendants(pid):
    """Process id -> arguments, for everything that `pid` has started."""
    parents = {int(p.name): _status(p.name)[1] for p in Path("/proc").glob("[0-9]*")}
    found, unvisited = {}, [pid]
    while unvisited:
        parent = str(unvisited.pop())
        for child in (child for child in parents if parents[child] == parent):
            with suppress(FileNotFoundError, ProcessLookupError):
                command = Path(f"/proc/{child}/cmdline").read_bytes()
                found[child] = os.fsdecode(command).split("\0")[:-1]
                unvisited.append(child)
    return found


def worker_pids(launcher):
    """Worker's name -> process id."""
    processes = descendants(launcher).items()
    return {command[-1]: pid for pid, command in processes if "redfarm_worker" in command}


@contextmanager
def frozen(*pids):
    """With its runner frozen, a worker holds its job for as long as a test needs."""
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def is_alive(pid):
    return _status(pid)[0] not in "ZX"


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "X", "0"
