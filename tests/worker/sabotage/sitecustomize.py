"""On the path of a farm, this plants the faults of tests/runner/sabotage in its runners. Their
driver also refuses every launch while the folder BROKEN_DEVICES has their parent's process id."""

import os
import runpy
import sys
from pathlib import Path

if "redfarm_runner.child" in sys.orig_argv:
    import pyopencl as cl

    runpy.run_path(Path(__file__).parents[2] / "runner" / "sabotage" / "sitecustomize.py")
    _launch = cl.enqueue_nd_range_kernel

    def launch(*arguments):
        if Path(os.environ["BROKEN_DEVICES"], str(os.getppid())).exists():
            raise cl.RuntimeError("the device has fallen off the bus")
        return _launch(*arguments)

    cl.enqueue_nd_range_kernel = launch
