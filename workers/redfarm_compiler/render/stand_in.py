"""How a target's kernel is spelled for a host: another device, which runs it in the target's place.

The kernel's loops, loads and exchanges stay the target's. Only the vendor's primitives change.
"""

from dataclasses import replace

from redfarm_compiler.render.layout import Lines, braced, static_function
from redfarm_compiler.render.spelling import scalar_name
from redfarm_compiler.tree.values import Collective, Type
from redfarm_model.dtypes import DType
from redfarm_model.target import Form, Target

SHUFFLE = Collective(Type(DType.U32), (), Form.SHUFFLE)
_SYMBOLS = {"add": "+", "mul": "*", "and": "&", "or": "|", "xor": "^"}


def spelled_for(host: Target, target: Target) -> Target:
    return replace(
        target,
        subgroup_pin=host.subgroup_pin,
        subgroup_options=host.subgroup_options,
        subgroup_pragma=host.subgroup_pragma,
        inline_ptx=host.inline_ptx,
        has_f16=target.has_f16 and host.has_f16,
        has_float16=target.has_float16 and host.has_float16,
        volatile_fields=target.volatile_fields or host.volatile_fields,
    )


def lacks(host: Target, value: Collective) -> bool:
    """Whether it has this builtin at fewer than all of its sub-group sizes."""
    wanted = (value.form, value.operation, value.dtype)
    sizes = {c.subgroup_size for c in host.collectives if (c.form, c.operation, c.dtype) == wanted}
    return value.form is not Form.SHUFFLE and sizes != set(host.subgroup_sizes)


def by_shuffles(value: Collective, shuffle: str, name: str) -> Lines:
    """A function that does what the builtin would. `shuffle` names the one that moves a word."""
    kind, operation = scalar_name(value.dtype), value.operation
    moved = f"{shuffle}(as_uint(x), apart)"
    if value.dtype.bits == 64:
        halves = (f"{shuffle}(as_uint2(x).{half}, apart)" for half in "xy")
        moved = f"(uint2)({', '.join(halves)})"
    step = f"{'f' * value.dtype.is_float}{operation}(x, other)"
    if operation in _SYMBOLS:
        step = f"x {_SYMBOLS[operation]} other"
    loop = braced(
        f"for (uint apart = 1; apart < {value.cluster}; apart *= 2)",
        [f"const {kind} other = as_{kind}({moved});", f"x = {step};"],
    )
    return static_function(f"{kind} {name}({kind} x)", [*loop, "return x;"])
