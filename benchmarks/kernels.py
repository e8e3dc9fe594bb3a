"""redfarm's side: its kernels, and the plain reads that set the limit."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyopencl as cl

from benchmarks.suite import Row
from benchmarks.timing import Form
from redfarm.scalars import Place
from redfarm.spec import check
from redfarm_compiler import lower
from redfarm_compiler.streaming import streaming_reads
from redfarm_model.reduction import OUTPUT
from redfarm_proto.arrays import Array
from redfarm_proto.specs import read_spec
from redfarm_runner.device import OpenDevice
from redfarm_runner.executable import Executable


def kernel_form(device: OpenDevice, row: Row, x: Array, schedule: Mapping[str, Any]) -> Form:
    """`schedule` holds spec fields; with none, the default policy chooses."""
    reduction, given = read_spec(check({**row.fields, **schedule}, Place()).message)
    executable = Executable(device, reduction, lower(reduction, given, device.target))
    executable.load({"x": x})
    return Form("", executable.launch, lambda _: executable.read()[OUTPUT])


def read_forms(device: OpenDevice, data: Array) -> list[Form]:
    def read(kernel: cl.Kernel, global_size: int, local_size: int) -> None:
        kernel(device.queue, (global_size,), (local_size,), source, sink).wait()

    source = resident(device, data)
    sink = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, data.nbytes >> 16)
    forms = []
    for number, form in enumerate(streaming_reads(device.target, data.nbytes), 1):
        kernel = cl.Kernel(device.compile(form.source, ()), form.launch.kernel)
        run = partial(read, kernel, form.launch.global_size, form.launch.local_size)
        run()
        forms.append(Form(f"streaming read {number}", run))
    return forms


def resident(device: OpenDevice, data: Array) -> cl.Buffer:
    placement = cl.mem_flags.USE_HOST_PTR if device.shares_memory else cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(device.context, cl.mem_flags.READ_ONLY | placement, hostbuf=data)
