"""Faults to plant in real kernels. They run in a helper process, which holds the driver."""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from redfarm_compiler import lower
from redfarm_model.layout import layout_from_fields
from redfarm_model.program import Role
from redfarm_model.reduction import Determinism, Ties
from redfarm_proto.v1.job_pb2 import JobRequest
from redfarm_runner.job import run_job
from tests.runner.handwritten import HANDWRITTEN

ELEMENT = r"\bx\[([^\[\]]+)\]"

# Everything here that depends on the compiler's wording: fault -> (pattern, replacement).
SOURCE_EDITS = {
    "identity is zero": (r"-INFINITY", "0.0f"),
    "identity is finite": (r"-INFINITY", "-FLT_MAX"),
    "acc twice": (r"\bacc\[([^\[\]]+)\]", r"(2 * acc[\1])"),
    "acc ignored": (r"\bacc\[([^\[\]]+)\]", "(-INFINITY)"),
    "NaN ignored": (ELEMENT, r"(isnan(x[\1]) ? -INFINITY : x[\1])"),
    "zero's sign lost": (ELEMENT, r"(x[\1] == 0 ? 0.0f : x[\1])"),
    "misreads element 37": (ELEMENT, r"x[(\1) == 37 ? 38 : (\1)]"),
    "wrong at 12345": (ELEMENT, r"(x[\1] == 12345 ? 0 : x[\1])"),
    "padding is mapped": (
        r"if \(i1(?: \+ zero)? < SIZE1\)\s+(running\S*) \+= map\(([^;]+)\);",
        r"\1 += map(i1 < SIZE1 ? \2 : 0.0f);",
    ),
    "padding is combined": (r"(return \(state\)\{0[.0f]*), 0\};", r"\1, -1};"),
    "wrong stride": (r"\by\[([^\[\]]+)\]", r"y[(\1) / 2 * 2]"),
    "lanes break ties wrongly": (r"b\.index < a\.index", "b.index > a.index"),
    "initial pair loses ties": (
        r"(\(state\)\{acc\[[^\]]+\]), -1\}",
        r"\1, -1 + (acc[0] < 0) * 999}",
    ),
    "initial index of row 0": (r"\bacc_index\[[^\]]+\]", "acc_index[0]"),
    "not permuted": (r"\by\[[^\[\]]+\]", "y[i0 * 99 + i1]"),
    "wrong value": (r"(\bvalue\[[^;]+\]) = ([^;]+);", r"\1 = fabs(\2);"),
    "wrong mean": (r"(\bmean\[[^;]+\]) = ([^;]+);", r"\1 = (\2) * 0.999f;"),
    "syntax error": (r"\bkernel void\b", "kernel void void"),
}


def edited(fault, reduction, schedule, target):
    # One element a load, so that the edits find every read.
    rank = len(reduction.shape)
    layout = layout_from_fields({"thread_tile": [1] * (rank - 1) + [8]})
    program = lower(reduction, replace(schedule, layout=layout), target)
    source, count = re.subn(*SOURCE_EDITS[fault], program.source)
    assert count, f"the edit for '{fault}' no longer applies"
    return replace(program, source=source)


def with_stores(value, reduction, schedule, target):
    """Stores `value`, in which {right} is the right result, in place of each output."""
    program = lower(reduction, schedule, target)
    stored = r"\1 = " + value.format(right=r"(\2)") + ";"
    source, count = re.subn(r"(\boutput\[[^;]+\]) = ([^;]+);", stored, program.source)
    assert count, "the edit of the stores no longer applies"
    return replace(program, source=source)


def looped(body, reduction, schedule, target):
    """A textbook loop over a row of `x`, in place of the last store. `body` sets `r`."""
    (_, n), program = reduction.shape, lower(reduction, schedule, target)
    loop = (
        f"{{ const int n = {n}; global const float *v = x + (\\2) * n; float r; {body} \\1 = r; }}"
    )
    source, count = re.subn(r"(\boutput\[([^;]+)\]) = [^;]+;", loop, program.source)
    assert count, "the edit of the stores no longer applies"
    return replace(program, source=source)


def _summed(name, term):
    # Volatile, since Intel's compiler crashes when it vectorises this loop with exp in it.
    return f"volatile float {name} = 0; for (int k = 0; k < n; k++) {name} += {term};"


def ordinary(reduction, schedule, target):
    return lower(replace(reduction, determinism=Determinism.RUN), schedule, target)


def other_ties(reduction, schedule, target):
    ties = Ties.LAST if reduction.fold.ties is Ties.FIRST else Ties.FIRST
    return lower(replace(reduction, folds=(replace(reduction.fold, ties=ties),)), schedule, target)


def other_ddof(reduction, schedule, target):
    fold = replace(reduction.fold, ddof=1 - reduction.fold.ddof)
    return lower(replace(reduction, folds=(fold,)), schedule, target)


def in_pieces(reduction, schedule, target):
    """No fault: a device that allocates little."""
    program = lower(reduction, schedule, replace(target, max_allocation_bytes=1 << 19))
    assert any(buffer.start for buffer in program.buffers)
    return program


def without_a_piece(reduction, schedule, target):
    program = in_pieces(reduction, schedule, target)
    return replace(program, launches=program.launches[:1] + program.launches[2:])


def without_tail(reduction, schedule, target):
    """The kernel for a vector that is one element shorter."""
    shape = (reduction.shape[0] - 1,)
    inputs = tuple(replace(tensor, shape=shape) for tensor in reduction.inputs)
    return lower(replace(reduction, shape=shape, inputs=inputs), schedule, target)


def without_last_group(reduction, schedule, target):
    program = lower(reduction, schedule, target)
    *earlier, last = program.launches
    assert last.global_size > last.local_size
    last = replace(last, global_size=last.global_size - last.local_size)
    return replace(program, launches=(*earlier, last))


def without_first_launch(reduction, schedule, target):
    program = lower(reduction, replace(schedule, split=4), target)
    assert len(program.launches) == 2
    return replace(program, launches=program.launches[1:])


def windowed(reduction, schedule, target):
    """No fault: a matrix's row sums, as a launch for each half of the rows."""
    (rows, columns), x = reduction.shape, reduction.inputs[0]
    shape = (rows // 2, columns)
    half = lower(
        replace(reduction, shape=shape, inputs=(replace(x, shape=shape),)), schedule, target
    )
    buffers, launches = [], []
    for part in range(2):
        for b in half.buffers:
            start = part * b.count if b.role in (Role.INPUT, Role.OUTPUT) else 0
            buffers.append(replace(b, name=f"{b.name}{part}", start=start))
        for launch in half.launches:
            names = tuple(f"{a}{part}" if isinstance(a, str) else a for a in launch.arguments)
            launches.append(replace(launch, arguments=names))
    return replace(half, buffers=tuple(buffers), launches=tuple(launches))


PROGRAM_EDITS = {
    "dropped tail": without_tail,
    "missing store": without_last_group,
    "scratch unwritten": without_first_launch,
    "one lane is right": partial(with_stores, "get_local_id(0) == 0 ? {right} : 0"),
    "lane 5 rounds otherwise": partial(
        with_stores,
        "get_local_id(0) == 5 && {right} != rint({right}) && isnormal({right})"
        " ? nextafter({right}, 0.0f) : {right}",
    ),
    "naive variance": partial(
        looped, _summed("s", "v[k]") + _summed("q", "v[k] * v[k]") + "r = q / n - s / n * (s / n);"
    ),
    "unshifted exp": partial(looped, _summed("s", "exp(v[k])") + "r = log(s);"),
    "ordinary sum": ordinary,
    "swapped tie rule": other_ties,
    "ddof off by one": other_ddof,
    "missing piece": without_a_piece,
    "pieces": in_pieces,
    "windows": windowed,
    "none": lower,
    **HANDWRITTEN,
}


@cache
def opened(device_id, own_memory):
    from redfarm_runner.devices.device import open_device

    device = open_device(device_id)
    device.shares_memory &= not own_memory
    return device


def run_with(fault, device_id, request, own_memory):
    """Takes and returns serialised messages. With `own_memory`, buffers are copies, as on a GPU."""
    faulty = PROGRAM_EDITS.get(fault) or (lambda *arguments: edited(fault, *arguments))
    job = JobRequest.FromString(request)
    device = opened(device_id, own_memory)
    return run_job(device, job, {}, Path("unused"), lower=faulty).SerializeToString()
