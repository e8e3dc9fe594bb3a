"""Small kernels of known result, which show what a device can really do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from redfarm_compiler.render import Source
from redfarm_compiler.render.layout import static_function
from redfarm_compiler.tree.building import shuffle
from redfarm_compiler.tree.values import Collective, Type, Variable, literal
from redfarm_model.dtypes import DType
from redfarm_model.target import Form, Target
from redfarm_proto.arrays import Array, numpy_dtype
from redfarm_proto.v1.runner_pb2 import Trial, Trials
from redfarm_runner.devices.device import OpenDevice
from redfarm_runner.devices.kernel_limits import subgroup_size
from redfarm_runner.devices.targets import Feature, built_like

_SUBGROUPS = 12  # in a launch; every work-group size below divides it
_C_TYPES = {
    "uint16": "ushort",
    "int32": "int",
    "uint32": "uint",
    "int64": "long",
    "uint64": "ulong",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}
_EXTENSIONS = {"float16": "cl_khr_fp16", "float64": "cl_khr_fp64"}
_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@dataclass(frozen=True)
class Case:
    """Each thread evaluates `expression` with `{x}` standing for its element of `given`."""

    expression: str
    given: Array
    wanted: Array


class TrialProgram:
    """A batch as one program, with a kernel for each size. It exchanges by the compiler's text."""

    def __init__(self, batch: Trials, target: Target) -> None:
        source = Source(built_like(target, batch))
        self.build_options = tuple(batch.build_options)
        self.cases: dict[int, list[Case]] = {}
        self.numbers: dict[int, list[int]] = {}
        """By size, the place in the batch of each case's trial."""
        for number, trial in enumerate(batch.trials):
            cases = _cases(trial, source)
            self.cases.setdefault(trial.subgroup_size, []).extend(cases)
            self.numbers.setdefault(trial.subgroup_size, []).extend([number] * len(cases))
        self.source = _source(source, self.cases)


def run_trials(device: OpenDevice, batch: Trials) -> Trials:
    """Returns what passed."""
    written = TrialProgram(batch, device.target)
    program = device.build(written.source, written.build_options).program
    # A driver may number the lanes differently in work-groups of another size.
    of_lanes = any(trial.subject == Feature.LANES for trial in batch.trials)
    # Jobs will ask the driver for each kernel's size, so its answer must be the true one.
    asks = of_lanes and not (batch.subgroup_pin or batch.inline_ptx)
    failed = set()
    for size, cases in written.cases.items():
        kernel = cl.Kernel(program, f"trial_{size}")
        for subgroups in (1, 3, 4) if of_lanes else (2,):
            threads = (size or 1) * subgroups
            if threads <= max(size, device.target.max_workgroup_size):
                verdicts = _run(device, kernel, cases, threads)
                if asks and subgroup_size(kernel, device.queue.device, threads) != size:
                    failed |= set(written.numbers[size])
                numbered = zip(written.numbers[size], verdicts, strict=True)
                failed |= {number for number, right in numbered if not right}
    return Trials(trials=[t for number, t in enumerate(batch.trials) if number not in failed])


def _source(source: Source, kernels: dict[int, list[Case]]) -> str:
    types = {a.dtype.name for cases in kernels.values() for c in cases for a in (c.given, c.wanted)}
    for name in sorted(types & _EXTENSIONS.keys()):
        source.enable(_EXTENSIONS[name])
    lines = []
    for size, cases in kernels.items():
        if size:
            lines += [f"__attribute__(({pin}))" for pin in source.hold_to(size)]
        lines.append(f"kernel void trial_{size}(global const ulong *in, global ulong *out) {{")
        for row, case in enumerate(cases):
            at = f"{row * case.given.size}))[get_global_id(0)]"
            element = f"((global const {_C_TYPES[case.given.dtype.name]} *)(in + {at}"
            result = f"((global {_C_TYPES[case.wanted.dtype.name]} *)(out + {at}"
            lines.append(f"  {result} = {case.expression.format(x=element)};")
        lines.append("}")
    source.add_lines(lines)
    return source.text()


def _run(device: OpenDevice, kernel: cl.Kernel, cases: Sequence[Case], threads: int) -> list[bool]:
    count = cases[0].given.size
    given = np.zeros((len(cases), count), np.uint64)
    results = np.full_like(given, 0x7B7B7B7B7B7B7B7B)
    for row, case in zip(given, cases, strict=True):
        row.view(case.given.dtype)[:count] = case.given
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(device.context, flags, hostbuf=array) for array in (given, results)]
    try:
        for position, buffer in enumerate(buffers):
            kernel.set_arg(position, buffer)
        cl.enqueue_nd_range_kernel(device.queue, kernel, (count,), (threads,))
        cl.enqueue_copy(device.queue, results, buffers[1])
    except cl.Error:
        return [False] * len(cases)
    return [
        np.array_equal(row.view(case.wanted.dtype)[:count], case.wanted)
        for row, case in zip(results, cases, strict=True)
    ]


def _cases(trial: Trial, source: Source) -> list[Case]:
    size = trial.subgroup_size
    if trial.subject == Feature.LANES:
        ones = np.ones(size * _SUBGROUPS, np.uint32)
        return [Case(claim, ones, ones) for claim in _lane_claims(size, source)]
    if trial.subject == Feature.STRUCTS:
        return [_struct_case(source)]
    if trial.subject == Feature.FLOAT16:
        return _float16_cases(source)
    if trial.subject in tuple(Feature):
        return _arithmetic_cases(Feature(trial.subject))
    form, dtype = Form(trial.subject), DType(trial.dtype)
    x = _operands(trial.operation, dtype, size * _SUBGROUPS)
    element = Variable(Type(dtype), (), "{x}")
    powers = [1 << step for step in range(size.bit_length())]
    if form is Form.SHUFFLE:
        lanes = np.arange(x.size)
        calls = {m: shuffle(element, dtype, literal(m, DType.I32)) for m in powers[:-1]}
        return [Case(source.expression(call), x, x[lanes ^ m]) for m, call in calls.items()]

    def reduced(cluster: int) -> Case:
        call = source.expression(
            Collective(element.type, (element,), form, trial.operation, cluster)
        )
        totals = _UFUNCS[trial.operation].reduce(x.reshape(-1, cluster), axis=1, dtype=x.dtype)
        return Case(call, x, np.repeat(totals, cluster))

    if form is Form.CLUSTERED:
        # Every size would take Intel's compiler 10 s, so operations and types share them out.
        turn = list(_UFUNCS).index(trial.operation) + list(DType).index(dtype)
        clusters = {size // 2, powers[1 + turn % (len(powers) - 1)]}
        return [reduced(cluster) for cluster in sorted(clusters)]
    return [reduced(size)]


def _lane_claims(size: int, source: Source) -> list[str]:
    if source.target.inline_ptx:
        read = '__asm__ volatile("mov.u32 %0, %%laneid;" : "=r"(lane));'
        source.add_lines(
            static_function("uint lane_id(void)", ["uint lane;", read, "return lane;"])
        )
        return [f"lane_id() == get_local_id(0) % {size}"]
    return [
        f"get_sub_group_size() == {size}",
        f"get_sub_group_local_id() == get_local_id(0) % {size}",
        f"get_sub_group_id() == get_local_id(0) / {size}",
    ]


def _struct_case(source: Source) -> Case:
    """Unrolled, the loop fills one temporary twice, and Mesa 25.0 drops the first filling."""
    source.add_lines(["typedef struct { uint low; uint high; } pair;"])
    body = [
        "pair pairs[2];",
        "for (int i = 0; i < 2; i++)",
        "  pairs[i] = (pair){x + i, x * (i + 3)};",
        "return (pairs[0].low ^ pairs[1].high) + (pairs[0].high ^ pairs[1].low);",
    ]
    x = _operands("add", DType.U32, _SUBGROUPS)
    source.add_lines(static_function("uint through_structs(uint x)", body))
    return Case("through_structs({x})", x, (x ^ x * 4) + (x * 3 ^ x + 1))


def _float16_cases(source: Source) -> list[Case]:
    """Those of f16, on a vector's last component."""
    (narrowing, _), halves = _arithmetic_cases(Feature.F16), source.float16_vector(8)
    single, half = narrowing.given, narrowing.wanted
    rounded = f"__builtin_astype(__builtin_convertvector((float8)({{x}}), {halves}), ushort8)"
    widened = f"__builtin_convertvector(__builtin_astype((ushort8)({{x}}), {halves}), float8)"
    bits = half.view(np.uint16)
    return [Case(f"{rounded}.s7", single, bits), Case(f"{widened}.s7", bits, half.astype("f4"))]


def _operands(operation: str, dtype: DType, count: int) -> Array:
    """Values that use the type's whole width, and fold to the same bits in any order."""
    random, element = np.random.default_rng(count), numpy_dtype(dtype)
    if dtype.is_float:
        if operation == "mul":
            return random.choice([-2, -1, -0.5, 0.5, 2], count).astype(element)
        largest = 1 << int(np.finfo(element).nmant) - 8
        values: Array = random.integers(-largest, largest, count).astype(element)
    elif operation in ("and", "or"):
        bits: Array = np.ones(count, element) << random.integers(0, dtype.bits, count).astype(
            element
        )
        return ~bits if operation == "and" else bits
    else:
        values = np.frombuffer(random.bytes(count * dtype.itemsize), element).copy()
        if operation == "mul":
            values |= 1
    if operation in ("min", "max") and (dtype.is_float or dtype.is_signed):
        # Sub-groups of one sign show a wrong identity.
        quarter = count // 4
        values[:quarter], values[-quarter:] = abs(values[:quarter]), -abs(values[-quarter:])
    return values


def _arithmetic_cases(feature: Feature) -> list[Case]:
    steps = np.arange(1, _SUBGROUPS + 1)
    if feature is Feature.F64:
        x = 1 + steps * 2.0**-50
        return [Case("{x} + 2.0", x, x + 2), Case("{x} * {x}", x, x * x)]
    if feature is Feature.SUBNORMALS:
        x = (2 * steps).astype(np.uint32).view(np.float32)
        # Mesa's operators keep them, and its library's functions do not.
        return [
            Case("{x} + {x}", x, x + x),
            Case("{x} * 0.5f", x, x / 2),
            Case("fma({x}, 0.5f, {x})", x, x + x / 2),
            Case("ldexp({x}, -1)", x, x / 2),
        ]
    ties, tiny = [2049, 2051, 65519, -2049], [2.0**-24, 3 * 2.0**-25, 2.0**-26]
    single = np.array([*ties, *tiny, 0, 0.1, -1, np.inf, -np.inf], np.float32)
    half = single.astype(np.float16)
    return [Case("(half){x}", single, half), Case("(float){x}", half, half.astype(np.float32))]
