"""What the compiler knows of a device."""

from dataclasses import dataclass
from enum import StrEnum

from redfarm_model.dtypes import DType


class Family(StrEnum):
    """Targets that want the same default schedules."""

    INTEL_CPU = "intel-cpu"
    POCL = "pocl"  # and any other CPU runtime
    GPU = "gpu"


class Form(StrEnum):
    """The ways in which a device may offer to exchange values among lanes."""

    REDUCE = "reduce"  # sub_group_reduce_{add,min,max}
    NON_UNIFORM = "non_uniform"  # sub_group_non_uniform_reduce_{mul,and,or,xor}
    CLUSTERED = "clustered"  # sub_group_clustered_reduce_*
    SHUFFLE = "shuffle"  # sub_group_shuffle_xor


class Pin(StrEnum):
    """The ways in which a kernel may set its sub-group size."""

    NONE = "none"  # the driver chooses, perhaps anew for each kernel
    INTEL = "intel"  # intel_reqd_sub_group_size(N)
    HALF_WAVE = "half-wave"  # qcom_reqd_sub_group_size("half"), which gives one size


@dataclass(frozen=True, order=True)
class Collective:
    """One exchange that works at one sub-group size. A shuffle has the operation ''."""

    form: Form
    operation: str
    dtype: DType
    subgroup_size: int


@dataclass(frozen=True)
class ComputeUnit:
    """What estimates assume of each of a GPU's compute units. OpenCL reports none of it, and no
    kernel's result depends on it. The defaults are modest, for a GPU of unknown make."""

    transaction_bytes: int = 64
    """The aligned block in which it fetches memory."""
    subgroups: int = 32
    """The most that are resident at once. So are `groups`."""
    groups: int = 16
    registers: int = 64 << 10
    """32-bit words, which the resident sub-groups share."""
    subgroup_registers: int = 4 << 10
    """The most for all the lanes of one sub-group. A kernel that needs more spills."""
    local_memory_bytes: int = 64 << 10
    banks: int = 32
    """Of local memory, each 4 bytes wide."""


COMPUTE_UNITS = {
    "nvidia-sm90": ComputeUnit(32, 64, 32, 64 << 10, 255 * 32, 228 << 10, 32),
    "nvidia-sm75": ComputeUnit(32, 32, 16, 64 << 10, 255 * 32, 64 << 10, 32),
    "amd-gfx942": ComputeUnit(128, 32, 16, 128 << 10, 256 * 64, 64 << 10, 32),
    "amd-gfx1100": ComputeUnit(128, 64, 32, 192 << 10, 256 * 32, 128 << 10, 32),  # a WGP
    "intel-gpu": ComputeUnit(64, 128, 64, 128 << 10, 128 * 8, 128 << 10, 16),  # an Xe core
    "mali": ComputeUnit(64, 64, 64, 32 << 10, 64 * 16, 64 << 10, 16),
}
"""Of the named targets. A real GPU takes its maker's nearest."""

NVIDIA_GLOBAL_SIZE = (1 << 31) - 1
"""The most blocks in a grid, which may be of one thread each."""


@dataclass(frozen=True)
class Target:
    name: str
    family: Family
    compute_units: int
    max_workgroup_size: int
    local_memory_bytes: int
    max_allocation_bytes: int
    max_global_size: int = (1 << 32) - 1
    """Threads in one launch. OpenCL reports no such limit; this is ROCm's."""
    subgroup_sizes: tuple[int, ...] = ()
    """Sizes at which lane = local id % size. Empty on a device without sub-groups."""
    subgroup_pin: Pin = Pin.NONE
    collectives: frozenset[Collective] = frozenset()
    subgroup_options: tuple[str, ...] = ()
    """Build options that a kernel needs in order to call a sub-group function."""
    subgroup_pragma: bool = False
    """Whether it must also enable `cl_khr_subgroups`."""
    inline_ptx: bool = False
    """NVIDIA's OpenCL has no sub-group functions: PTX's shfl.sync and redux.sync stand in."""
    shuffle_bits: int = 32
    has_f64: bool = True
    has_f16: bool = False
    has_float16: bool = False
    """Whether vectors of clang's `_Float16` convert, which is faster than PoCL's `vload_half`."""
    flushes_subnormals: bool = False
    volatile_fields: bool = False
    """Mesa drops a store to a struct's field if only a copy of the whole struct reads it before
    the next store. It keeps every store to a volatile field."""
    compute_unit: ComputeUnit = ComputeUnit()
    vector_bytes: int = 0
    """Of a CPU's vector registers: 32 with AVX2 and 64 with AVX-512. It is 0 if not known."""
