"""NumPy, and CuPy, which has the same interface and sums with CUB."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.suite import Row
from benchmarks.timing import Form
from redfarm_model.dtypes import DType
from redfarm_proto.arrays import Array


def numpy_forms(row: Row, x: Array) -> list[Form]:
    return [Form(name, run) for name, run in _calls(np, row, x).items()]


def cupy_forms(row: Row, x: Array) -> list[Form]:
    import cupy

    def complete(run: Callable[[], Any]) -> Any:
        result = run()
        cupy.cuda.runtime.deviceSynchronize()
        return result

    if row.dtype is DType.BF16:
        return []
    # The first form alone, so that the full sum is CUB's.
    name, run = next(iter(_calls(cupy, row, cupy.asarray(x)).items()))
    return [Form(name, partial(complete, run), cupy.asnumpy)]


def _calls(xp: Any, row: Row, x: Any) -> dict[str, Callable[[], Any]]:
    wide = np.int32 if row.dtype is DType.I8 else np.float32

    def logsumexp() -> Any:
        top = x.max(1, keepdims=True)
        shifted = x - top
        return xp.log(xp.exp(shifted, out=shifted).sum(1)) + top[:, 0]

    def squares() -> Any:
        widened = x.astype(wide)
        return xp.vecdot(widened, widened)

    return {
        "add": {
            "sum": lambda: x.sum(row.axes if row.kept else None, dtype=wide),
            "einsum": lambda: xp.einsum(x, list(range(x.ndim)), list(row.kept), dtype=wide),
        },
        "squares": {
            "astype, vecdot": squares,
            "einsum": lambda: xp.einsum("ij,ij->i", x, x, dtype=wide),
        },
        "maximumf": {"max": lambda: x.max(1)},
        "argmax": {"argmax": lambda: x.argmax(1)},
        "var": {"var": lambda: x.var(1)},
        "logsumexp": {"max, exp, sum, log": logsumexp},
    }[row.operation]
