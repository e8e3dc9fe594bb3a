"""The libraries that redfarm is measured against. Each offers its ordinary forms for a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata

from benchmarks.suite import Row
from benchmarks.timing import Form
from redfarm_proto.arrays import Array
from redfarm_runner.device import OpenDevice


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    forms: Callable[[Row, Array], list[Form]]
    """Empty where the peer does not apply."""


def peers_of(device: OpenDevice, rows: Sequence[Row]) -> list[Peer]:
    try:
        return _gpu_peers(device) if device.description.type == "gpu" else _cpu_peers(device, rows)
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise SystemExit(
            f"a peer is missing ({cause}); see docs/performance.md, or pass --no-peers"
        ) from None


def _cpu_peers(device: OpenDevice, rows: Sequence[Row]) -> list[Peer]:
    from benchmarks.peers import arrays, iree_cpu, opencl, pytorch

    return [
        Peer("NumPy", "numpy", arrays.numpy_forms),
        Peer("PyTorch", "torch", pytorch.cpu_forms),
        Peer("IREE", "iree-base-compiler", iree_cpu.Compiled(rows).forms),
        Peer("pyopencl", "pyopencl", lambda row, x: opencl.forms(device, row, x)),
    ]


def _gpu_peers(device: OpenDevice) -> list[Peer]:
    import cupy  # noqa: F401

    from benchmarks.peers import arrays, pytorch

    pytorch.require_gpu(device.description.name)
    return [
        Peer("PyTorch", "torch", pytorch.gpu_forms),
        Peer("CuPy", metadata.packages_distributions()["cupy"][0], arrays.cupy_forms),
    ]
