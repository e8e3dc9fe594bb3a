"""PyTorch's eager operators."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.suite import Row
from benchmarks.timing import Form, cores
from redfarm_model.dtypes import DType
from redfarm_proto.arrays import Array

Call = Callable[[], torch.Tensor]


def cpu_forms(row: Row, x: Array) -> list[Form]:
    torch.set_num_threads(cores())
    return [Form(name, run, _fetch) for name, run in _calls(row, _tensor(row, x)).items()]


def require_gpu(name: str) -> None:
    if not torch.cuda.is_available() or torch.cuda.get_device_name() != name:
        raise SystemExit(
            f"PyTorch's first GPU is not {name}; set CUDA_VISIBLE_DEVICES, or pass --no-peers"
        )


def gpu_forms(row: Row, x: Array) -> list[Form]:
    def complete(run: Call) -> torch.Tensor:
        result = run()
        torch.cuda.synchronize()
        return result

    calls = _calls(row, _tensor(row, x).cuda())
    return [Form(name, partial(complete, run), _fetch) for name, run in calls.items()]


def _tensor(row: Row, x: Array) -> torch.Tensor:
    if row.dtype is DType.BF16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def _fetch(result: torch.Tensor) -> Array:
    return result.cpu().double().numpy()


def _calls(row: Row, x: torch.Tensor) -> dict[str, Call]:
    dtype = torch.int32 if row.dtype is DType.I8 else None
    return {
        "add": {"sum": lambda: x.sum(row.axes, dtype=dtype)},
        "squares": {
            "vector_norm, square": lambda: torch.linalg.vector_norm(x, dim=1).square(),
            "vecdot": lambda: torch.linalg.vecdot(x, x),
            "einsum": lambda: torch.einsum("ij,ij->i", x, x),
        },
        "maximumf": {"amax": lambda: x.amax(1)},
        "argmax": {"argmax": lambda: x.argmax(1), "max": lambda: x.max(1).indices},
        "var": {"var": lambda: x.var(1, correction=0)},
        "logsumexp": {"logsumexp": lambda: x.logsumexp(1)},
    }[row.operation]
