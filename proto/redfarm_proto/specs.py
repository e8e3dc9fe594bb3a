"""From a Spec message to the model, refusing what is not valid."""

from collections.abc import Sequence

from redfarm_model.definition import define_reduction
from redfarm_model.dtypes import DType, parse_dtype
from redfarm_model.errors import SpecError, unknown_name
from redfarm_model.inputs import define_input
from redfarm_model.layout import LAYOUT_FIELDS, layout_from_fields
from redfarm_model.limits import DEFAULT_LIMITS, Limits
from redfarm_model.names import format_shape, parse_choice
from redfarm_model.reduction import AccForm, Determinism, NanRule, Reduction, Ties
from redfarm_model.schedule import Rung, Schedule, Staging
from redfarm_model.scope import Cluster, Scope, Threads, define_threads
from redfarm_model.view import check_schedule
from redfarm_proto.tensors import is_digest, nbytes_of
from redfarm_proto.v1 import spec_pb2

DISTRIBUTIONS = ("normal", "uniform", "ones", "zeros", "arange")


def read_spec(spec: spec_pb2.Spec, limits: Limits = DEFAULT_LIMITS) -> tuple[Reduction, Schedule]:
    """Checks all that can be checked without a device or the stored tensors."""
    reduction = read_reduction(spec, limits)
    if len(spec.schedule.view.values) > limits.rank:
        raise SpecError(f"the view is past the rank limit of {limits.rank}", "view")
    schedule = read_schedule(spec.schedule)
    check_schedule(reduction, schedule)
    _check_inputs(spec, reduction)
    for acc in reduction.accs:
        _check_tensor(getattr(spec, acc.name), acc.name, acc.dtype, [reduction.output_shape, ()])
    if spec.HasField("expect"):
        _check_expectation(spec.expect, reduction)
    return reduction, schedule


def read_reduction(spec: spec_pb2.Spec, limits: Limits = DEFAULT_LIMITS) -> Reduction:
    """Looks at no tensor's bytes, so a client can learn the types before it encodes them."""
    if not spec.dtype:
        raise SpecError("the spec has no 'dtype'", "dtype")
    dtype = parse_dtype(spec.dtype)
    inputs = [
        define_input(
            name,
            parse_dtype(given.dtype, f"inputs.{name}") if given.dtype else dtype,
            spec.shape,
            given.shape.values if given.HasField("shape") else None,
            given.dims.values if given.HasField("dims") else None,
        )
        for name, given in spec.inputs.items()
    ]
    return define_reduction(
        spec.kind,
        dtype,
        spec.shape,
        spec.axes.values if spec.HasField("axes") else None,
        keepdims=spec.keepdims,
        acc=_form(spec.acc) if spec.HasField("acc") else AccForm.NONE,
        acc_index=_form(spec.acc_index) if spec.HasField("acc_index") else AccForm.NONE,
        acc_dtype=parse_dtype(spec.acc_dtype, "acc_dtype") if spec.acc_dtype else None,
        out_dtype=parse_dtype(spec.out_dtype, "out_dtype") if spec.out_dtype else None,
        threads=_read_threads(spec),
        inputs=inputs,
        map_text=spec.map,
        combine_text=spec.combine,
        ties=parse_choice(Ties, spec.ties, "ties") if spec.ties else None,
        nan=parse_choice(NanRule, spec.nan, "nan") if spec.nan else None,
        ddof=spec.ddof if spec.HasField("ddof") else None,
        determinism=parse_choice(Determinism, spec.determinism or Determinism.RUN, "determinism"),
        limits=limits,
    )


def read_schedule(message: spec_pb2.Schedule) -> Schedule:
    tiles = {name: getattr(message.layout, name) for name in LAYOUT_FIELDS}
    return Schedule(
        view=tuple(message.view.values) if message.HasField("view") else None,
        layout=layout_from_fields(tiles) if message.HasField("layout") else None,
        subgroup_size=message.subgroup_size if message.HasField("subgroup_size") else None,
        unroll=message.unroll if message.HasField("unroll") else None,
        split=message.split if message.HasField("split") else None,
        staging=parse_choice(Staging, message.staging, "staging") if message.staging else None,
        lanes=parse_choice(Rung, message.lanes or Rung.BUILTIN, "lanes"),
    )


def _form(acc: spec_pb2.Tensor) -> AccForm:
    return AccForm.ARRAY if acc.shape else AccForm.SCALAR


def _read_threads(spec: spec_pb2.Spec) -> Threads | None:
    given, schedule = spec.cluster, spec.schedule
    stride = given.stride if given.HasField("stride") else 1
    return define_threads(
        parse_choice(Scope, spec.scope or Scope.TENSOR, "scope"),
        spec.shape,
        schedule.subgroup_size if schedule.HasField("subgroup_size") else None,
        Cluster(given.size, stride) if spec.HasField("cluster") else None,
    )


def _check_inputs(spec: spec_pb2.Spec, reduction: Reduction) -> None:
    types = {tensor.name: tensor for tensor in reduction.inputs}
    for name, given in spec.inputs.items():
        field = f"inputs.{name}"
        if given.HasField("tensor"):
            _check_tensor(given.tensor, field, types[name].dtype, [types[name].shape])
        elif given.generator.distribution not in ("", *DISTRIBUTIONS):
            raise unknown_name("generator", given.generator.distribution, DISTRIBUTIONS, field)


def _check_expectation(expect: spec_pb2.Expectation, reduction: Reduction) -> None:
    shapes = [reduction.output_shape, ()]
    if expect.HasField("value"):
        if not reduction.value_dtype:
            raise SpecError("expect's value goes with argmin and argmax", "expect")
        _check_tensor(expect.value, "expect.value", reduction.value_dtype, shapes)
    if expect.HasField("output") or not expect.HasField("value"):
        _check_tensor(expect.output, "expect", reduction.out_dtype, shapes)
    for field in ("rtol", "atol"):
        if not getattr(expect, field) >= 0:
            raise SpecError(f"{field} must be 0 or more, not {getattr(expect, field)}", field)


def _check_tensor(
    tensor: spec_pb2.Tensor, field: str, dtype: DType, shapes: Sequence[tuple[int, ...]]
) -> None:
    if parse_dtype(tensor.dtype, field) is not dtype:
        raise SpecError(f"{field} has type {tensor.dtype}, but must be {dtype}", field)
    if tuple(tensor.shape) not in shapes:
        allowed = " or ".join(dict.fromkeys(map(format_shape, shapes)))
        raise SpecError(
            f"{field} has shape {format_shape(tensor.shape)}, but must be {allowed}", field
        )
    if tensor.HasField("digest"):
        if not is_digest(tensor.digest):
            raise SpecError(f"{field}: a digest is a SHA-256 in lower-case hex", field)
    elif len(tensor.data) != nbytes_of(tensor):
        raise SpecError(
            f"{field} holds {len(tensor.data)} bytes, but its shape and type take "
            f"{nbytes_of(tensor)}",
            field,
        )
