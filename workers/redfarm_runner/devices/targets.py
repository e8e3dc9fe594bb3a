"""What a device's passed trials mean for the compiler and for its users."""

import re
from dataclasses import replace
from enum import StrEnum

from redfarm_model.dtypes import DType
from redfarm_model.schedule import Rung
from redfarm_model.target import (
    COMPUTE_UNITS,
    NVIDIA_GLOBAL_SIZE,
    Collective,
    Family,
    Form,
    Pin,
    Target,
)
from redfarm_proto.v1.job_pb2 import Device
from redfarm_proto.v1.runner_pb2 import Trials


class Feature(StrEnum):
    """The subjects of trials, beside the forms of exchange."""

    LANES = "lanes"
    F64 = "f64"
    F16 = "f16"
    FLOAT16 = "_Float16"
    SUBNORMALS = "subnormals"
    STRUCTS = "structs"


def target_of(device: Device, passed: Trials) -> Target:
    subjects = {trial.subject for trial in passed.trials}
    sizes = {trial.subgroup_size for trial in passed.trials if trial.subject == Feature.LANES}
    target = Target(
        name=device.id.partition(":")[0],
        family=Family(device.family),
        compute_units=device.compute_units,
        max_workgroup_size=device.max_workgroup_size,
        local_memory_bytes=device.local_memory_bytes,
        max_allocation_bytes=device.max_allocation_bytes,
        subgroup_sizes=tuple(sorted(sizes)),
        collectives=frozenset(
            Collective(Form(t.subject), t.operation, DType(t.dtype), t.subgroup_size)
            for t in passed.trials
            if t.subject in tuple(Form)
        ),
        has_f64=Feature.F64 in subjects,
        has_f16=Feature.F16 in subjects,
        has_float16=Feature.FLOAT16 in subjects,
        flushes_subnormals=Feature.SUBNORMALS not in subjects,
        volatile_fields=Feature.STRUCTS not in subjects,
        vector_bytes=device.vector_bytes,
    )
    target = built_like(target, passed)
    return _like_its_make(target, device) if target.family is Family.GPU else target


def built_like(target: Target, trials: Trials) -> Target:
    """The target, with the way to call sub-group functions that these trials take."""
    return replace(
        target,
        subgroup_pin=Pin(trials.subgroup_pin or Pin.NONE),
        subgroup_options=tuple(trials.build_options),
        subgroup_pragma=trials.subgroup_pragma,
        inline_ptx=trials.inline_ptx,
    )


def _like_its_make(target: Target, device: Device) -> Target:
    """No driver describes a compute unit, so it is taken from the maker's nearest named target."""
    words = set(re.findall("[a-z]+", f"{device.platform} {device.name}".lower()))
    lanes, units = min(target.subgroup_sizes, default=0), target.compute_units
    if "nvidia" in words:
        unit = COMPUTE_UNITS["nvidia-sm90"]
        target = replace(target, max_global_size=NVIDIA_GLOBAL_SIZE)
    elif "amd" in words:
        unit = COMPUTE_UNITS["amd-gfx1100" if lanes == 32 else "amd-gfx942"]
    elif "intel" in words:
        # A thread has 128 registers, each as wide as the smallest sub-group.
        unit, wider = COMPUTE_UNITS["intel-gpu"], 2 if lanes == 16 else 1
        unit = replace(unit, subgroups=unit.subgroups // wider, subgroup_registers=1024 * wider)
        if device.platform.startswith("Intel"):  # Its driver counts vector engines, not Xe cores.
            units = max(units * wider // 16, 1)
    elif "mali" in words:
        unit = COMPUTE_UNITS["mali"]
    else:
        return target
    return replace(target, compute_unit=unit, compute_units=units)


def qualified_device(device: Device, passed: Trials) -> Device:
    """The driver's description, with the fields that only trials can fill."""
    target = target_of(device, passed)
    rungs = {Rung.SHUFFLE if c.form is Form.SHUFFLE else Rung.BUILTIN for c in target.collectives}
    qualified = Device(
        subgroup_sizes=target.subgroup_sizes,
        rungs=[rung for rung in Rung if rung in rungs or rung is Rung.LOCAL],
        has_f64=target.has_f64,
    )
    qualified.MergeFrom(device)
    return qualified
