"""Random specs on real devices, against NumPy and against the runner's own verification."""

import ml_dtypes  # noqa: F401  (gives NumPy its bfloat16)
import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import redfarm
from redfarm.conformance.random_specs import random_operator_spec, random_spec
from redfarm_model.dtypes import DType
from redfarm_proto.arrays import numpy_dtype

UFUNCS = {
    "add": (np.add, 0),
    "mul": (np.multiply, 1),
    "and": (np.bitwise_and, "highest"),
    "or": (np.bitwise_or, 0),
    "xor": (np.bitwise_xor, 0),
    "minnumf": (np.fmin, np.nan),
    "maxnumf": (np.fmax, np.nan),
    **dict.fromkeys(("minimumf", "minsi", "minui"), (np.minimum, "highest")),
    **dict.fromkeys(("maximumf", "maxsi", "maxui"), (np.maximum, "lowest")),
}


def exact_data(spec, generator):
    """Data whose result has the same bits in any order, so that no tolerance is needed."""
    dtype, shape, kind = DType(spec["dtype"]), spec["shape"], spec["kind"]
    if dtype is DType.BOOL:
        data = generator.integers(0, 2, shape)
    elif dtype.is_integer:
        data = generator.integers(-(2**63), 2**63, shape) | (kind == "mul")
    elif kind in ("add", "mul"):
        folded = max(1, np.prod([shape[axis] for axis in spec["axes"]]))
        sparse = generator.random(shape) < 100 / folded
        data = generator.choice([-1, 1], shape) * (sparse if kind == "add" else 1)
    else:
        data = generator.normal(size=shape).astype(np.float32)
    return np.asarray(data).astype(numpy_dtype(dtype))


def expected(spec, x):
    kind, dtype = spec["kind"], DType(spec["dtype"])
    folded = DType(spec.get("acc_dtype", dtype.widened))
    if folded.is_float:
        working, bounds = DType.F64, (-np.inf, np.inf)
    else:
        working = folded.signed if kind.endswith("si") else folded.unsigned
        working = folded if folded is DType.BOOL else working
        bounds = (working.integer_range[0], working.integer_range[-1])
    ufunc, identity = UFUNCS[kind]
    start = spec.get("acc", {"lowest": bounds[0], "highest": bounds[1]}.get(identity, identity))
    result = ufunc.reduce(
        x.astype(numpy_dtype(folded)).astype(numpy_dtype(working)),
        axis=tuple(spec["axes"]),
        keepdims=spec["keepdims"],
        initial=start,
        dtype=numpy_dtype(working),
    )
    stored = DType(spec.get("out_dtype", spec.get("acc_dtype", dtype)))
    with np.errstate(over="ignore"):
        return np.asarray(result).astype(numpy_dtype(folded)).astype(numpy_dtype(stored))


@settings(max_examples=14, phases=[Phase.generate])
@given(random=st.randoms(use_true_random=True))
def test_random_specs_agree_with_numpy(embedded, device_ids, runtime, random):
    for _ in runtime:  # each runtime gets specs of its own
        random.random()
    spec = random_spec(random)
    x = exact_data(spec, np.random.default_rng(random.getrandbits(32)))
    result = embedded.reduce(x, **spec, device=device_ids[runtime], samples=1)
    wanted = expected(spec, x)
    assert result.verified, spec
    assert result.output.dtype == wanted.dtype, spec
    wide = np.float64 if DType(spec.get("out_dtype", spec["dtype"])).is_float else wanted.dtype
    np.testing.assert_array_equal(
        result.output.astype(wide), wanted.astype(wide), str(spec), strict=True
    )


@settings(max_examples=8, phases=[Phase.generate])
@given(random=st.randoms(use_true_random=True))
def test_random_operators_are_verified(embedded, device_ids, runtime, random):
    for _ in runtime:
        random.random()
    spec = random_operator_spec(random)
    job = embedded.submit(redfarm.Spec(**spec), device=device_ids[runtime], samples=1)
    assert job.result().verified, spec
