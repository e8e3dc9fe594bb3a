"""The child's side of the pipe: it answers each command with its device."""

import ctypes
import os
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

import pyopencl as cl

from redfarm_model.errors import FarmError
from redfarm_proto.v1.job_pb2 import Result
from redfarm_proto.v1.runner_pb2 import (
    FoundDevices,
    RunCommand,
    RunnerCommand,
    RunnerReply,
    RunProgress,
    TaskStep,
)
from redfarm_runner.devices.descriptions import describe_devices
from redfarm_runner.devices.device import OpenDevice

if TYPE_CHECKING:
    from redfarm_runner.search.tasks import Bench

_IDLE_SECONDS = 20.0
"""A search that sends no task for so long has ended on another device, or been cancelled."""


class Server:
    _device: OpenDevice

    def __init__(self, connection: Connection, library: str) -> None:
        self._connection = connection
        self._library = library
        self._bench: Bench | None = None

    def serve(self) -> None:
        while True:
            if self._bench and not self._connection.poll(_IDLE_SECONDS):
                self._bench = None
            try:
                command = RunnerCommand.FromString(self._connection.recv_bytes())
            except EOFError:
                return
            try:
                self._send(self._answer(command))
            except (FarmError, cl.Error, OSError) as error:
                self._send(RunnerReply(error=str(error)))

    def _answer(self, command: RunnerCommand) -> RunnerReply:
        if command.describe:
            found = describe_devices()
            if not found:
                ctypes.CDLL(self._library)  # OpenCL's loader hides why a library did not load
            return RunnerReply(found=FoundDevices(devices=found))
        if command.HasField("open"):
            self._device = OpenDevice(command.open.found, command.open.passed)
            return RunnerReply(opened=True)
        if command.HasField("attempt"):
            from redfarm_runner.devices.capability_kernels import run_trials

            return RunnerReply(passed=run_trials(self._device, command.attempt))
        return self._run(command.run)

    def _run(self, run: RunCommand) -> RunnerReply:
        from redfarm_runner.job import run_job  # listing devices need not wait for the compiler

        files = {digest: Path(os.fsdecode(path)) for digest, path in run.files.items()}
        self._device.patience_seconds = run.patience_seconds
        if run.HasField("simulate"):
            from redfarm_runner.own.simulating import simulate

            suspect = dict(run.simulate.sizes)
            return RunnerReply(outcome=simulate(self._device, run.request.spec, files, suspect))
        if run.HasField("task"):
            from redfarm_runner.search.tasks import Bench

            self._bench = self._bench or Bench(self._device, self._step)
            return RunnerReply(report=self._bench.run(run.request, files, run.task))
        self._bench = None
        output_dir = Path(os.fsdecode(run.output_dir))
        outcome = run_job(self._device, run.request, files, output_dir, report=self._report)
        return RunnerReply(outcome=outcome)

    def _report(self, phase: str, made: Result) -> None:
        self._send(RunnerReply(progress=RunProgress(phase=phase, made=made)))

    def _step(self, step: TaskStep) -> None:
        self._send(RunnerReply(step=step))

    def _send(self, reply: RunnerReply) -> None:
        self._connection.send_bytes(reply.SerializeToString())
