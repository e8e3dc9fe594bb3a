import pytest

from redfarm_model.definition import define_reduction
from redfarm_model.dtypes import DType, parse_dtype
from redfarm_model.errors import SpecError


@pytest.mark.parametrize(
    ("name", "dtype", "kind"),
    [
        *((name, "f32", "minnumf") for name in ("minf", "minimumnumf", "nanmin")),
        *((name, "f32", "maxnumf") for name in ("maxf", "maximumnumf", " NanMax")),
        ("max", "bf16", "maximumf"),
        ("min", "i8", "minsi"),
        ("max", "u8", "maxui"),
        ("min", "bool", "and"),
        ("sum", "i8", "add"),
        ("prod", "f64", "mul"),
        ("any", "f32", "or"),
    ],
)
def test_other_names(name, dtype, kind):
    assert define_reduction(name, DType(dtype), [4]).kind == kind


@pytest.mark.parametrize(
    ("dtype", "given", "types"),
    [
        ("float16", {}, ("f32", "f16")),
        ("bfloat16", {"acc_dtype": DType.F64}, ("f64", "f64")),
        ("INT8", {}, ("i8", "i8")),
        ("uint8", {"out_dtype": DType.F32}, ("u8", "f32")),
    ],
)
def test_default_types(dtype, given, types):
    reduction = define_reduction("sum", parse_dtype(dtype), [4], **given)
    assert (reduction.acc_dtype, reduction.out_dtype) == types


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("xor", DType.F32, [4]), "needs an integer type, not f32; float kinds are add, mul,"),
        (("add", DType.BOOL, [4]), "to count, set acc_dtype: i32"),
        (("maximum", DType.F32, [4]), "did you mean 'maximumf'"),
        (("add", DType.F32, [4, 4], [1, -1]), "repeat axis 1"),
        (("add", DType.F32, [4], [1]), "out of range for rank 1"),
        (("add", DType.F32, [1] * 17), "rank limit is 16"),
        (("add", DType.F32, [1 << 34]), "tensor limit"),
        (("add", DType.F32, [1 << 34, 0], [1]), "tensor 'output'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(SpecError, match=message):
        define_reduction(*arguments)
