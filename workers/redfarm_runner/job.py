"""One job, from its request to its outcome, on a device that is open in this process."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from statistics import median

import pyopencl as cl

import redfarm_compiler
from redfarm_model.errors import SpecError
from redfarm_model.program import Program
from redfarm_model.reduction import OUTPUT, Reduction
from redfarm_model.schedule import Schedule
from redfarm_model.target import Target
from redfarm_proto.arrays import Array, array_from, bytes_of, dtype_of, inline_tensor
from redfarm_proto.kernels import kernel_message
from redfarm_proto.routing import NoDeviceError, capable_devices
from redfarm_proto.specs import read_spec
from redfarm_proto.tensors import INLINE_BYTES, digest_of
from redfarm_proto.v1.job_pb2 import Failure, JobRequest, Outcome, Result
from redfarm_proto.v1.spec_pb2 import Input, Spec, Tensor
from redfarm_runner.device import OpenDevice
from redfarm_runner.executable import ACC, Executable
from redfarm_runner.failures import JobFailedError, partial_output
from redfarm_runner.generate import generate
from redfarm_runner.memory import mapped_tensor
from redfarm_runner.timing import measure
from redfarm_runner.verify.checks import Verifier
from redfarm_runner.verify.expect import check_expectation

Lower = Callable[[Reduction, Schedule, Target], Program]
Report = Callable[[str, Result], None]
"""Told each phase as it starts, with the parts of the result that are new."""

_lower: Lower = lru_cache(maxsize=64)(redfarm_compiler.lower)


def run_job(
    device: OpenDevice,
    request: JobRequest,
    files: Mapping[str, Path],
    output_dir: Path,
    *,
    report: Report = lambda phase, made: None,
    lower: Lower = _lower,
) -> Outcome:
    job, failure, started = _Job(device, request, files, report), None, time.perf_counter()
    try:
        job.run(lower, output_dir)
    except Exception as error:
        failure = _failure_of(error)
    job.result.timings.total_ms = (time.perf_counter() - started) * 1e3
    return Outcome(result=job.result, failure=failure)


class _Job:
    def __init__(
        self, device: OpenDevice, request: JobRequest, files: Mapping[str, Path], report: Report
    ) -> None:
        self._device, self._request, self._files, self._report = device, request, files, report
        self.result = Result(device=device.description)

    def run(self, lower: Lower, output_dir: Path) -> None:
        request, spec, timings = self._request, self._request.spec, self.result.timings
        with self._phase("lower"):
            reduction, schedule = read_spec(spec)
            capable_devices([self._device.description], "", reduction)
            program = lower(reduction, schedule, self._device.target)
            self.result.kernel.CopyFrom(kernel_message(program))
        with self._phase("build", Result(kernel=self.result.kernel)):
            executable = Executable(self._device, reduction, program)
            timings.build_cached = executable.binary.cached
        verifier = Verifier(executable)
        # Before the input is loaded, so that a probe and the input never take memory together.
        if not request.skip_verify and not verifier.probed():
            with self._phase("verify"):
                verifier.run_probes()
        with self._phase("input"):
            tensors = self._inputs(spec, reduction)
            executable.load(tensors, verifier.poison)
        if not request.skip_verify:
            with self._phase("verify"):
                verifier.check_input(tensors)
        with self._phase("measure"):
            timings.samples_ms.extend(measure(executable.launch, request.samples))
            timings.kernel_ms = median(timings.samples_ms)
            if timings.kernel_ms:
                read = sum(tensor.nbytes for tensor in reduction.read_inputs)
                timings.gbps = read / timings.kernel_ms / 1e6
        outputs = executable.read()
        if not request.skip_verify:
            verifier.check_unchanged(outputs)
            self.result.verified = True
        for name, output in outputs.items():
            self.result.outputs[name].CopyFrom(_output_tensor(output, output_dir))
        if spec.HasField("expect"):
            wanted = self._array(spec.expect.output)
            check_expectation(spec.expect, wanted, outputs[OUTPUT], verifier.reference, tensors)

    @contextmanager
    def _phase(self, name: str, made: Result | None = None) -> Iterator[None]:
        self._report(name, made or Result())
        timings, field, started = self.result.timings, f"{name}_ms", time.perf_counter()
        try:
            yield
        finally:
            setattr(timings, field, getattr(timings, field) + (time.perf_counter() - started) * 1e3)

    def _inputs(self, spec: Spec, reduction: Reduction) -> dict[str, Array]:
        tensors = {ACC: self._array(spec.acc)} if spec.HasField("acc") else {}
        for tensor in reduction.read_inputs:
            given = spec.inputs.get(tensor.name, Input())
            tensors[tensor.name] = (
                self._array(given.tensor)
                if given.HasField("tensor")
                else generate(tensor, reduction, given.generator.distribution, given.generator.seed)
            )
        return tensors

    def _array(self, tensor: Tensor) -> Array:
        if not tensor.digest:
            return array_from(tensor)
        if tensor.digest not in self._files:
            raise JobFailedError(Failure.RUN_FAILED, f"tensor {tensor.digest[:12]} is missing")
        return mapped_tensor(tensor, self._files[tensor.digest])


def _output_tensor(output: Array, output_dir: Path) -> Tensor:
    if output.nbytes <= INLINE_BYTES:
        return inline_tensor(output)
    data = bytes_of(output)
    digest, partial = digest_of(data), partial_output(output_dir, os.getpid())
    output_dir.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(data)
        partial.replace(output_dir / digest)
    finally:
        partial.unlink(missing_ok=True)
    return Tensor(dtype=dtype_of(output.dtype), shape=output.shape, digest=digest)


def _failure_of(error: Exception) -> Failure:
    text = str(error).partition("\n")[0]
    if isinstance(error, JobFailedError):
        return error.failure
    if isinstance(error, SpecError | NoDeviceError):
        return Failure(reason=Failure.UNSUPPORTED, message=text)
    if isinstance(error, cl.Error):
        return Failure(reason=Failure.RUN_FAILED, message=f"the driver refused the run: {text}")
    if isinstance(error, MemoryError):
        return Failure(reason=Failure.RUN_FAILED, message=f"the runner is out of memory: {text}")
    if isinstance(error, OSError):
        return Failure(reason=Failure.RUN_FAILED, message=f"cannot use a tensor's file: {text}")
    message = f"a bug in redfarm stopped the job: {type(error).__name__}: {text}"
    detail = "".join(traceback.format_exception(error))
    return Failure(reason=Failure.INTERNAL, message=message, detail=detail)
