"""A built program with its buffers, ready to launch."""

from collections.abc import Mapping

import numpy as np
import pyopencl as cl

from redfarm_model.dtypes import DType
from redfarm_model.program import Buffer, Program, Role
from redfarm_model.reduction import Reduction
from redfarm_proto.arrays import Array
from redfarm_runner.device import OpenDevice
from redfarm_runner.memory import ALIGNMENT, aligned, aligned_empty


class Executable:
    """Call `load`, then `launch` as often as wanted, then `read`."""

    def __init__(self, device: OpenDevice, reduction: Reduction, program: Program) -> None:
        self.device, self.reduction, self.program = device, reduction, program
        self.binary = device.build(program.source, program.build_options)
        self._kernels = [cl.Kernel(self.binary.program, each.kernel) for each in program.launches]
        self._outputs = {t.name: aligned_empty(t.shape, t.dtype) for t in reduction.outputs}
        self._memory: dict[str, cl.Buffer] = {}
        self._tensors: dict[str, Array] = {}
        self._written: list[tuple[Buffer, Array]] = []
        for buffer in program.buffers:
            if buffer.role is Role.SCRATCH:
                self._written.append((buffer, aligned_empty((buffer.count,), buffer.dtype)))
            elif buffer.role is Role.OUTPUT:
                self._written.append((buffer, _window(buffer, self._outputs[buffer.tensor])))

    def load(
        self, tensors: Mapping[str, Array], poison: int = 0xFF, beside: "Executable | None" = None
    ) -> None:
        """Takes the inputs and accs by name. Fills outputs and scratch with the byte `poison`.

        A CPU device reads aligned arrays in place, so leave them unchanged until the next load.
        `beside` shares the buffers that fit, of the very arrays that it has loaded too.
        """
        self.unload()
        self._tensors = dict(tensors)
        for buffer in self.program.buffers:
            if buffer.role not in (Role.INPUT, Role.ACC):
                continue
            if beside and beside._holds(buffer, tensors[buffer.tensor]):
                self._memory[buffer.name] = beside._memory[buffer.name]
            else:
                host = _window(buffer, tensors[buffer.tensor])
                self._memory[buffer.name] = self._allocate(host, cl.mem_flags.READ_ONLY)
        self.poison(poison)

    def poison(self, byte: int) -> None:
        """Fills outputs and scratch, through the host: fill-buffer fails from 2^31 bytes."""
        for buffer, _ in self._written:
            self._memory.pop(buffer.name, None)
        for output in self._outputs.values():
            _bytes(output).fill(byte)  # also any part that no buffer covers
        for buffer, host in self._written:
            if buffer.role is Role.SCRATCH:
                _bytes(host).fill(byte)
            self._memory[buffer.name] = self._allocate(host, cl.mem_flags.READ_WRITE)
        for kernel, launch in zip(self._kernels, self.program.launches, strict=True):
            for position, value in enumerate(launch.arguments):
                argument = self._memory[value] if isinstance(value, str) else np.uint64(value)
                kernel.set_arg(position, argument)

    def unload(self) -> None:
        self._memory.clear()
        self._tensors.clear()

    def launch(self) -> float:
        """Runs every launch. Returns the milliseconds from the first's start to the last's end."""
        return self.device.run(self._kernels, self.program.launches)

    def read(self) -> dict[str, Array]:
        """The outputs by name. The next load, poison or launch overwrites them."""
        for buffer, host in self._written:
            if buffer.role is Role.OUTPUT and buffer.count:
                # Reading a buffer into the memory that backs it is allowed, and copies nothing.
                cl.enqueue_copy(self.device.queue, _bytes(host), self._memory[buffer.name])
        return self._outputs

    def _holds(self, buffer: Buffer, tensor: Array) -> bool:
        return buffer in self.program.buffers and self._tensors.get(buffer.tensor) is tensor

    def _allocate(self, host: Array, access: cl.mem_flags) -> cl.Buffer:
        data = _bytes(host) if host.size else np.zeros(ALIGNMENT, np.uint8)  # none may be empty
        if not self.device.shares_memory:
            return cl.Buffer(self.device.context, access | cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
        data = aligned(data, DType.U8)
        return cl.Buffer(self.device.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=data)


def _window(buffer: Buffer, tensor: Array) -> Array:
    window = np.ascontiguousarray(tensor).reshape(-1)[buffer.start : buffer.start + buffer.count]
    if window.nbytes != buffer.count * buffer.dtype.itemsize:
        raise ValueError(f"buffer '{buffer.name}' does not fit its tensor")
    return window


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
