"""Follows any number of a farm's jobs at once: a stream for each, and one thread for them all."""

import asyncio
import math
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from copy import copy
from typing import Any

import grpc
from grpc import aio

from redfarm.backend import FINAL_STATES, Listener
from redfarm.endpoint import Endpoint
from redfarm_model.errors import FarmError
from redfarm_proto.v1 import farm_pb2, farm_pb2_grpc

_OPENING = 32
"""Streams that may wait for their first message. A front end sheds a burst of thousands."""
_PULSE_SECONDS = 1.0
_CALL_SECONDS = 10.0

_starting = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []


class Follower:
    def __init__(self, endpoint: Endpoint, retry_seconds: float) -> None:
        self._endpoint, self._retry_seconds = endpoint, retry_seconds
        self._loop = _shared_loop()
        self._opening = asyncio.Semaphore(_OPENING)
        # Only the loop's thread touches these.
        self._streams: dict[Listener, asyncio.Task[None]] = {}
        self._pulse: asyncio.Task[None] | None = None
        self._channel: aio.Channel | None = None
        self._closed = False

    def follow(self, job_id: str, listener: Listener) -> Callable[[], None]:
        def stop() -> None:
            self._loop.call_soon_threadsafe(self._stop, listener)

        self._loop.call_soon_threadsafe(self._start, job_id, listener)
        return stop

    def close(self) -> None:
        # With a limit, since the garbage collector may close a farm from the loop's own thread.
        wait([asyncio.run_coroutine_threadsafe(self._close(), self._loop)], timeout=1)

    async def _close(self) -> None:
        self._closed = True
        self._fail_all(FarmError("the farm was closed during the call"))
        if self._pulse:
            self._pulse.cancel()
        if self._channel:
            await self._channel.close(None)

    def _start(self, job_id: str, listener: Listener) -> None:
        if self._closed:
            listener(FarmError("the farm is closed"))
            return
        if not self._channel:
            try:
                self._channel = self._endpoint.open_channel(aio)
            except FarmError as error:
                listener(error)
                return
            self._stub: Any = farm_pb2_grpc.FarmStub(self._channel)
        self._streams[listener] = self._loop.create_task(self._stream(job_id, listener))
        if not self._pulse or self._pulse.done():
            self._pulse = self._loop.create_task(self._take_pulse())

    def _stop(self, listener: Listener) -> None:
        if stream := self._streams.pop(listener, None):
            stream.cancel()

    def _fail_all(self, error: FarmError) -> None:
        for listener in list(self._streams):
            self._stop(listener)
            listener(copy(error))  # Each raise of one error would lengthen its traceback.

    async def _stream(self, job_id: str, listener: Listener) -> None:
        try:
            while not await self._watch(job_id, listener):
                await asyncio.sleep(random.uniform(0.05, 0.5))
        except FarmError as error:
            listener(error)
        self._streams.pop(listener, None)

    async def _watch(self, job_id: str, listener: Listener) -> bool:
        """Whether the job ended before the stream did."""
        call, job = await self._open(job_id)
        try:
            while job is not aio.EOF:
                listener(job)
                if job.state in FINAL_STATES:
                    return True
                job = await call.read()
        except grpc.RpcError as error:
            self._endpoint.raise_unless_passing(error)
        finally:
            call.cancel()
        return False

    async def _open(self, job_id: str) -> tuple[Any, Any]:
        """A stream and its first message. In an outage, only the first few streams keep trying."""
        reference, metadata = farm_pb2.JobRef(id=job_id), self._endpoint.metadata
        async with self._opening:
            give_up = time.monotonic() + self._retry_seconds + _CALL_SECONDS
            while True:
                call = self._stub.Watch(reference, metadata=metadata, wait_for_ready=True)
                try:
                    return call, await call.read()
                except grpc.RpcError as error:
                    self._endpoint.raise_unless_passing(error)
                    if time.monotonic() >= give_up:
                        raise self._endpoint.refusal(error) from None
                await asyncio.sleep(random.uniform(0.2, 1))

    async def _take_pulse(self) -> None:
        """The streams have no deadline. This notices a farm that is away, or frozen."""
        request, silent_since = farm_pb2.ListDevicesRequest(), math.inf
        while self._streams:
            await asyncio.sleep(_PULSE_SECONDS)
            asked = time.monotonic()
            try:
                await self._stub.ListDevices(
                    request, timeout=_CALL_SECONDS, metadata=self._endpoint.metadata
                )
                silent_since = math.inf
            except grpc.RpcError as error:
                silent_since = min(silent_since, asked)
                if time.monotonic() - silent_since >= self._retry_seconds:
                    self._fail_all(self._endpoint.refusal(error))


def _shared_loop() -> asyncio.AbstractEventLoop:
    """One for the process, since each event of gRPC wakes every loop that has used it."""
    with _starting:
        if not _loops:
            _loops.append(loop := asyncio.new_event_loop())
            loop.set_exception_handler(_report)
            threading.Thread(target=loop.run_forever, name="redfarm-follower", daemon=True).start()
        return _loops[0]


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # Harmless: the caller has a loop that uses gRPC too, and that one took the event.
    if not isinstance(context.get("exception"), BlockingIOError):
        loop.default_exception_handler(context)
