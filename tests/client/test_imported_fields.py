"""Permuted inputs, initial pairs, refused NaN and casts, against NumPy; and budgets."""

import re

import numpy as np
import pytest

import redfarm
from tests.support.lowering import lowered

INF, NAN = np.inf, np.nan
ROWS = {"kind": "argmax", "dtype": "f32", "shape": [2, 3], "axes": 1}


def test_permuted_inputs_imply_the_shape(remote):
    random = np.random.default_rng(0)
    x, y = (random.integers(-9, 9, shape, np.int32) for shape in ((3, 17, 5), (17, 3)))
    inputs = {"x": {"values": x, "dims": [0, 2, 1]}, "y": {"values": y, "dims": [-1, 0]}}
    result = remote.submit({"kind": "add", "map": "x * y", "axes": 2, "inputs": inputs}).result()
    assert result.verified
    np.testing.assert_array_equal(result.output, np.einsum("ikj,ki->ij", x, y))


def test_dims_in_numpys_order_change_no_kernel():
    def source(y):
        return lowered("mali", map="x * y", shape=[8, 64], inputs={"y": y}).source

    assert source({"dims": [1]}) == source({"shape": [64]})


@pytest.mark.parametrize(("ties", "indices"), [("first", [-1, -2, 1]), ("last", [-1, 2, 2])])
def test_the_initial_pair_stands_before_every_element(remote, ties, indices):
    x = np.float32([[1, 2, 3], [4, 0, 4], [0, 5, 5]])
    acc = {"value": 4, "index": [-1, -2, -3]}
    result = remote.reduce(x, "argmax", axes=1, acc=acc, ties=ties, out_dtype="i8", samples=1)
    assert result.verified
    assert (result.output.tolist(), result.outputs["value"].tolist()) == (indices, [4, 4, 5])


def test_an_empty_axis_gives_the_pair_and_its_value_is_expected(remote):
    def run(expect):
        acc = {"value": [1.5, INF], "index": 1 << 40}
        return remote.reduce(np.zeros((2, 0)), "argmin", axes=1, acc=acc, expect=expect, atol=1)

    assert run({"value": [2, INF], "index": 1 << 40}).output.tolist() == [1 << 40] * 2
    with pytest.raises(redfarm.JobError, match=r"value\[0\] is 1.5, but the spec expects 3"):
        run({"value": [3, INF]})
    with pytest.raises(redfarm.JobError, match=r"output\[0\] is \d+, but the spec expects"):
        run({"index": (1 << 40) + 1})


@pytest.mark.parametrize(
    ("kind", "fields", "culprit"),
    [
        ("argmax", {"map": "sqrt(x)"}, "output[1] a mapped element, at index 2, is NaN"),
        ("argmax", {"acc": {"value": NAN, "index": 0}}, "output[0] the initial value is NaN"),
        ("max", {"map": "sqrt(x)"}, "output[1] a mapped element is NaN"),
    ],
)
def test_nan_is_refused_even_unverified(remote, kind, fields, culprit):
    x = np.float32([[1, 2, 3], [4, 5, -6]])
    with pytest.raises(redfarm.JobError, match=re.escape(culprit)):
        remote.reduce(x, kind, axes=1, nan="refused", verify=False, samples=1, **fields)


@pytest.mark.parametrize(
    ("text", "x", "acc_dtype", "wanted"),
    [
        ("i32(x)", np.float32([-1.9, NAN, 2**31, -INF]), "i64", [-1, 0, 2**31 - 1, -(2**31)]),
        ("i8(x * x) + (u8(x) > 127)", np.int8([12, -1, 16, 3]), "i32", [-112, 2, 0, 9]),
        ("f16(x * 3)", np.float16([683, 683.5, 3e4, 1]), "f32", [2048, 2050, INF, 3]),
    ],
)
def test_casts(remote, text, x, acc_dtype, wanted):
    result = remote.reduce(x, "max", map=text, axes=[], acc_dtype=acc_dtype, samples=1)
    assert result.verified
    assert result.output.tolist() == wanted


def test_a_budget_stays_on_the_client():
    plain = redfarm.Spec(**ROWS)
    spec = plain.replace(budget={"max_ms": "1e-1"})
    assert (plain.budget, spec.budget.max_ms, spec.budget.min_limit_fraction) == (None, 0.1, None)
    assert plain.replace(budget=spec.budget).budget == spec.budget
    assert spec._checked.message == plain._checked.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"inputs": {"x": {"dims": [0, 2]}}}, "inputs.x.dims: 2 is out of range for rank 2"),
        ({"inputs": {"x": {"dims": [1, -1]}}}, "dimension 1 is repeated"),
        ({"inputs": {"x": {"dims": [1, 0], "shape": [2, 3]}}}, "is 3x2, but the input's shape"),
        ({"inputs": {"x": {"dims": [1, 0], "values": np.ones((2, 3))}}}, "shape 2x3, not 3x2"),
        ({"acc": 0}, "argmax's acc is a pair"),
        ({"acc": {"index": 0}}, "argmax's acc is a pair"),
        ({"acc": {"value": 0, "index": 0.5}}, "acc.index: 0.5 does not fit i64"),
        ({"kind": "add", "acc": {"value": 0}}, "go with argmin and argmax, not 'add'"),
        ({"kind": "maxnumf", "nan": "refused"}, "nan goes with argmin, argmax, minimumf and"),
        ({"kind": None, "combine": "f16(a + b)"}, "may cast only between integers"),
        ({"map": "int32(x)"}, "did you mean 'i32'?"),
        ({"budget": {}}, "budget: it is empty"),
        ({"budget": {"max_ms": NAN}}, "budget.max_ms must be a number of milliseconds above 0"),
        ({"budget": {"min_limit_fraction": 80}}, "must be above 0 and at most 1"),
        ({"verfy": False}, "did you mean 'verify', an option of"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(redfarm.SpecError, match=re.escape(message)):
        redfarm.Spec(**ROWS | fields)
