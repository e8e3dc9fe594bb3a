"""A farm reached over gRPC."""

import hashlib
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import grpc

from redfarm.backend import FINAL_STATES
from redfarm.data import Data
from redfarm.errors import NotFoundError, UnavailableError
from redfarm.spec import Checked
from redfarm_model.errors import FarmError, SpecError
from redfarm_proto.tensors import digest_of
from redfarm_proto.v1 import farm_pb2, farm_pb2_grpc
from redfarm_proto.v1.job_pb2 import Device, Job, JobRequest, Kernel

Reply = TypeVar("Reply")
Code = grpc.StatusCode

_CONNECT_SECONDS = 4.0
_CALL_SECONDS = 10.0
_RETRY_SECONDS = 4.0
_WATCH_SECONDS = 20.0
"""A watch is renewed this often, which is how a farm that has gone silent is noticed."""
_SLOWEST_TRANSFER = 100_000
"""Bytes a second, below which a transfer counts as stalled."""
_PASSING = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
_ADDRESS = re.compile(r"(\[[\da-fA-F:.]+\]|[\w.-]+):(\d{1,5})")


class Remote:
    def __init__(self, address: str) -> None:
        self._address = str(address).strip()
        parts = _ADDRESS.fullmatch(self._address)
        if not parts or not 0 < int(parts[2]) < 1 << 16:
            raise UnavailableError(
                f"{address!r} is not a farm's address; use HOST:PORT, such as 127.0.0.1:50051"
            )
        on_this_host = parts[1] in ("localhost", "[::1]") or parts[1].startswith("127.")
        options = {
            "grpc.enable_http_proxy": int(not on_this_host),
            "grpc.max_receive_message_length": 64 << 20,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
            # Otherwise a new channel inherits the back-off of an older one to this address.
            "grpc.use_local_subchannel_pool": 1,
            # Otherwise each watch starts a thread, which takes a good part of a small job's time.
            "SingleThreadedUnaryStream": 1,
        }
        self._channel = grpc.insecure_channel(f"dns:///{self._address}", list(options.items()))
        self._stub = farm_pb2_grpc.FarmStub(self._channel)
        try:
            self._stub.ListDevices(farm_pb2.ListDevicesRequest(), timeout=_CONNECT_SECONDS)
        except grpc.RpcError as error:
            self.close()
            raise self._unreachable(error) from None

    def submit(self, spec: Checked, options: JobRequest) -> Job:
        request = farm_pb2.SubmitRequest(job=options, request_id=uuid.uuid4().hex)
        request.job.spec.CopyFrom(spec.encode(self._upload))
        try:
            return self._call(self._stub.Submit, request)
        except KeyboardInterrupt:
            # The farm may have the job although its id never arrived; the request id finds it.
            with suppress(grpc.RpcError, FarmError):
                self.cancel(self._stub.Submit(request, timeout=1).id)
            raise

    def compile(self, spec: Checked, target: str) -> Kernel:
        request = farm_pb2.CompileRequest(spec=spec.message, target=target)
        return self._call(self._stub.Compile, request)

    def get(self, job_id: str) -> Job:
        return self._call(self._stub.Get, farm_pb2.JobRef(id=job_id))

    def watch(self, job_id: str, deadline: float) -> Iterator[Job]:
        while True:
            seconds = min(max(deadline - time.monotonic(), 0.001), _WATCH_SECONDS)
            stream = self._stub.Watch(farm_pb2.JobRef(id=job_id), timeout=seconds)
            try:
                for job in stream:
                    yield job
                    if job.state in FINAL_STATES:
                        return
            except grpc.RpcError as error:
                # A front end that is stopping cancels its streams.
                if error.code() not in (*_PASSING, Code.CANCELLED):
                    raise self._translated(error) from None
            finally:
                stream.cancel()
            yield (job := self.get(job_id))
            if job.state in FINAL_STATES or time.monotonic() >= deadline:
                return
            time.sleep(0.05)

    def cancel(self, job_id: str) -> Job:
        return self._call(self._stub.Cancel, farm_pb2.JobRef(id=job_id))

    def read(self, job_id: str, digest: str, into: memoryview) -> None:
        def download() -> int:
            size = 0
            reference = farm_pb2.TensorRef(digest=digest)
            for chunk in self._stub.Download(reference, timeout=_transfer_seconds(len(into))):
                data = chunk.data
                start, size = size, size + len(data)
                if size > len(into):
                    break
                into[start:size] = data
            return size

        if self._retry(download) != len(into) or digest_of(into) != digest:
            raise FarmError(f"the output of job {job_id} does not match its digest; run it again")

    def release(self, job_id: str) -> None:
        """The farm has its own rules for how long it keeps a job."""

    def jobs(self, limit: int) -> list[Job]:
        jobs: list[Job] = []
        token = ""
        while len(jobs) < limit:
            size = min(limit - len(jobs), 1000)
            request = farm_pb2.ListJobsRequest(page_size=size, page_token=token)
            page = self._call(self._stub.ListJobs, request)
            jobs += page.jobs
            if not (token := page.next_page_token):
                break
        return jobs

    def devices(self) -> list[Device]:
        return list(self._call(self._stub.ListDevices, farm_pb2.ListDevicesRequest()).devices)

    def close(self) -> None:
        self._channel.close()

    def _upload(self, data: Data) -> str:
        digest = hashlib.sha256()
        for chunk in data.chunks():
            digest.update(chunk)
        reference = farm_pb2.TensorRef(digest=digest.hexdigest(), size_bytes=data.nbytes)

        def upload() -> None:
            rest = (farm_pb2.UploadRequest(data=bytes(chunk)) for chunk in data.chunks())
            messages = chain([farm_pb2.UploadRequest(tensor=reference)], rest)
            self._stub.Upload(messages, timeout=_transfer_seconds(data.nbytes))

        try:
            self._call(self._stub.FindTensor, reference)
        except NotFoundError:
            self._retry(upload)
        return reference.digest

    def _call(self, method: "grpc.UnaryUnaryMultiCallable[Any, Reply]", request: Any) -> Reply:
        return self._retry(lambda: method(request, timeout=_CALL_SECONDS))

    def _retry(self, call: Callable[[], Reply]) -> Reply:
        """Every call of the protocol is safe to repeat."""
        give_up, pause = None, 0.05
        while True:
            try:
                return call()
            except grpc.RpcError as error:
                give_up = give_up or time.monotonic() + _RETRY_SECONDS
                if error.code() not in _PASSING or time.monotonic() >= give_up:
                    raise self._translated(error) from None
            time.sleep(pause)
            pause = min(2 * pause, 0.5)

    def _translated(self, error: grpc.RpcError) -> FarmError:
        code, details = error.code(), error.details() or error.code().name
        if code is Code.INVALID_ARGUMENT:
            metadata: Any = error.trailing_metadata() or ()
            return SpecError(details, dict(metadata).get("redfarm-field", ""))
        if code is Code.NOT_FOUND:
            return NotFoundError(details)
        if code in (Code.FAILED_PRECONDITION, Code.RESOURCE_EXHAUSTED):
            return UnavailableError(details)
        if code in _PASSING:
            return self._unreachable(error)
        return FarmError(f"the farm at {self._address} answered {code.name}: {details}")

    def _unreachable(self, error: grpc.RpcError) -> UnavailableError:
        if error.code() is Code.DEADLINE_EXCEEDED:
            cause = "no answer in time"
        elif error.code() is Code.UNIMPLEMENTED:
            cause = "another gRPC service is there"
        else:  # gRPC's text is a chain of causes, of which the last says the most.
            cause = (error.details() or error.code().name).rpartition(": ")[2][:200]
        return UnavailableError(
            f"cannot reach a farm at {self._address} ({cause}); "
            "check the address, or start one with 'redfarm up'"
        )


def _transfer_seconds(nbytes: int) -> float:
    return 3 * _CALL_SECONDS + nbytes / _SLOWEST_TRANSFER
