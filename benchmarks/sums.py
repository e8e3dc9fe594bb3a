"""Default schedules for f32 sums, beside NumPy and the device's read bandwidth, in one run.

python benchmarks/sums.py [DEVICE]
"""

import sys
import time
from functools import partial
from statistics import median

import numpy as np
import pyopencl as cl

from redfarm_compiler import lower
from redfarm_compiler.streaming import streaming_reads
from redfarm_model.definition import define_reduction
from redfarm_model.dtypes import DType
from redfarm_model.schedule import Schedule
from redfarm_proto.routing import select_devices
from redfarm_runner.device import open_device
from redfarm_runner.executable import Executable
from redfarm_runner.memory import aligned_empty
from redfarm_runner.supervisor import list_devices

ROUNDS = 31
SUMS = {
    "2^26, all": ((1 << 26,), (0,)),
    "16384x4096, axis 1": ((16384, 4096), (1,)),
    "16384x4096, axis 0": ((16384, 4096), (0,)),
}


def main():
    device = open_device(select_devices(list_devices(), "".join(sys.argv[1:]))[0].id)
    data = aligned_empty((1 << 26,), DType.F32)
    np.random.default_rng(0).random(out=data, dtype=np.float32)
    placement = cl.mem_flags.USE_HOST_PTR if device.shares_memory else cl.mem_flags.COPY_HOST_PTR
    buffers = [
        cl.Buffer(device.context, placement, hostbuf=data),
        cl.Buffer(device.context, cl.mem_flags.READ_WRITE, data.nbytes >> 16),
    ]

    def read(kernel, launch):
        kernel(device.queue, (launch.global_size,), (launch.local_size,), *buffers).wait()

    runs = {}
    for number, form in enumerate(streaming_reads(device.target, data.nbytes)):
        kernel = cl.Kernel(device.compile(form.source, ()), form.launch.kernel)
        runs["read", number] = partial(read, kernel, form.launch)
    for name, (shape, axes) in SUMS.items():
        reduction, x = define_reduction("add", DType.F32, shape, axes), data.reshape(shape)
        executable = Executable(device, reduction, lower(reduction, Schedule(), device.target))
        executable.load({"x": x})
        executable.launch()
        np.testing.assert_allclose(executable.read()["output"], x.sum(axes, np.float64), 1e-5)
        runs["redfarm", name], runs["numpy", name] = executable.launch, partial(x.sum, axes)

    seconds = {key: [] for key in runs}
    for _ in range(ROUNDS):
        for key, run in runs.items():
            started = time.perf_counter()
            run()
            seconds[key].append(time.perf_counter() - started)
    gbps = {key: data.nbytes / median(times) / 1e9 for key, times in seconds.items()}
    limit = max(speed for (side, _), speed in gbps.items() if side == "read")
    print(f"{device.description.id} reads {limit:.1f} GB/s\n")
    print("| f32 sum | redfarm, GB/s | Of the limit | NumPy, GB/s |\n|---|---|---|---|")
    for name in SUMS:
        ours = gbps["redfarm", name]
        print(f"| {name} | {ours:.1f} | {ours / limit:.2f} | {gbps['numpy', name]:.1f} |")


if __name__ == "__main__":
    main()
