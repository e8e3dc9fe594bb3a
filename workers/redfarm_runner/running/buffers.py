"""Device memory, and the means to see whether a kernel wrote where it should not.

Copying between a buffer and the host memory that backs it is allowed, and moves nothing.
"""

import zlib
from abc import ABC, abstractmethod

import numpy as np
import pyopencl as cl

from redfarm_model.dtypes import DType
from redfarm_proto.arrays import Array
from redfarm_runner.arrays.memory import ALIGNMENT, aligned, aligned_empty
from redfarm_runner.devices.device import OpenDevice

_GUARD_BYTES = 4096
# Large numbers in every type. They vary, so that no value that a kernel stores can blend in.
_GUARD = np.random.default_rng(0).integers(0x50, 0x7B, _GUARD_BYTES, np.uint8)
_CHUNK_BYTES = 1 << 24


class InputBuffer:
    def __init__(self, device: OpenDevice, data: Array) -> None:
        self._device, self._data = device, data
        host = data if data.size else np.zeros(ALIGNMENT, np.uint8)  # no buffer may be empty
        self._host = aligned(host, DType.U8) if device.shares_memory else host
        self.memory = _buffer_over(device, self._host, cl.mem_flags.READ_ONLY)

    def send(self) -> cl.Event:
        return cl.enqueue_copy(self._device.queue, self.memory, self._data, is_blocking=False)

    def part(self, start: int, nbytes: int) -> cl.Buffer:
        return self.memory.get_sub_region(start, nbytes)

    def checksum(self) -> int:
        checksum, queue, size = 0, self._device.queue, self._data.size
        chunk = np.empty(min(size, _CHUNK_BYTES), np.uint8)
        for start in range(0, size, _CHUNK_BYTES):
            part = chunk[: size - start]
            cl.enqueue_copy(queue, part, self.memory, src_offset=start)
            checksum = zlib.crc32(part.data, checksum)
        return checksum


class GuardedBuffer(ABC):
    """Device memory of `nbytes`, with a guard on either side where there is room for them."""

    def __init__(self, device: OpenDevice, nbytes: int) -> None:
        self._device = device
        fits = nbytes + 2 * _GUARD_BYTES <= device.target.max_allocation_bytes
        guard = self._guard = _GUARD_BYTES if device.shares_memory or fits else 0
        whole = self._whole = aligned_empty((nbytes + 2 * guard,), DType.U8)
        self._prepare()
        size, access = nbytes or ALIGNMENT, cl.mem_flags.READ_WRITE
        if device.shares_memory:  # of its exact size, so that a simulator sees a stray access too
            self._backing = whole[guard : guard + size]
            self.memory = self._parent = _buffer_over(device, self._backing, access)
        else:
            self._backing, self._parent = whole, _buffer_over(device, whole, access)
            self.memory = self._parent.get_sub_region(guard, size)

    @abstractmethod
    def _prepare(self) -> None:
        """Fills the host's bytes, before the device has them."""


class WrittenBuffer(GuardedBuffer):
    """An output or scratch, from the byte `lead` of its buffer. No kernel may write around it."""

    def __init__(self, device: OpenDevice, nbytes: int, poison: int, lead: int = 0) -> None:
        self._nbytes, self._poison, self._lead = nbytes, poison, lead
        super().__init__(device, lead + nbytes)

    def _prepare(self) -> None:
        start, whole = self._guard + self._lead, self._whole
        self.host = whole[start : start + self._nbytes]
        self.host.fill(self._poison)
        for guard in (whole[:start], whole[start + self._nbytes :]):
            guard[...] = _pattern(guard.size)

    def part(self, start: int, nbytes: int) -> cl.Buffer:
        return self._parent.get_sub_region(
            start if self._device.shares_memory else self._guard + start, nbytes
        )

    def fill(self, byte: int) -> cl.Event:
        """Through the host: fill-buffer fails from 2^31 bytes."""
        self.host.fill(byte)
        return cl.enqueue_copy(
            self._device.queue, self.memory, self.host, dst_offset=self._lead, is_blocking=False
        )

    def read_into(self, window: Array) -> None:
        cl.enqueue_copy(self._device.queue, window, self.memory, src_offset=self._lead)

    def first_stray_byte(self) -> int | None:
        """Counted from the tensor's start."""
        first = self._guard + self._lead
        for start, size in ((first + self._nbytes, self._guard), (0, first)):
            guard = self._whole[start : start + size]
            if size and not self._device.shares_memory:
                cl.enqueue_copy(self._device.queue, guard, self._parent, src_offset=start)
            if (changed := guard != _pattern(size)).any():
                return start + int(changed.argmax()) - first
        return None


def _pattern(size: int) -> Array:
    return _GUARD[:size] if size <= _GUARD.size else np.resize(_GUARD, size)


def raw_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _buffer_over(device: OpenDevice, host: Array, access: cl.mem_flags) -> cl.Buffer:
    placing = cl.mem_flags.USE_HOST_PTR if device.shares_memory else cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(device.context, access | placing, hostbuf=host)
