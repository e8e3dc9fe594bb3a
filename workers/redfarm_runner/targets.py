"""What a device's passed trials mean for the compiler and for its users."""

from enum import StrEnum

from redfarm_model.dtypes import DType
from redfarm_model.schedule import Rung
from redfarm_model.target import Collective, Family, Form, Target
from redfarm_proto.v1.job_pb2 import Device
from redfarm_proto.v1.runner_pb2 import Trials


class Feature(StrEnum):
    """The subjects of trials, beside the forms of exchange."""

    LANES = "lanes"
    F64 = "f64"
    F16 = "f16"
    SUBNORMALS = "subnormals"


def target_of(device: Device, passed: Trials) -> Target:
    subjects = {trial.subject for trial in passed.trials}
    sizes = {trial.subgroup_size for trial in passed.trials if trial.subject == Feature.LANES}
    return Target(
        name=device.id.partition(":")[0],
        family=Family(device.family),
        compute_units=device.compute_units,
        max_workgroup_size=device.max_workgroup_size,
        local_memory_bytes=device.local_memory_bytes,
        max_allocation_bytes=device.max_allocation_bytes,
        subgroup_sizes=tuple(sorted(sizes)),
        sets_subgroup_size=passed.sets_subgroup_size,
        collectives=frozenset(
            Collective(Form(t.subject), t.operation, DType(t.dtype), t.subgroup_size)
            for t in passed.trials
            if t.subject in tuple(Form)
        ),
        subgroup_options=tuple(passed.build_options),
        inline_ptx=passed.inline_ptx,
        has_f64=Feature.F64 in subjects,
        has_f16=Feature.F16 in subjects,
        flushes_subnormals=Feature.SUBNORMALS not in subjects,
    )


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
