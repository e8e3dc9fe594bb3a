"""Short rows that a CPU's lone thread transposes into vectors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.lowering import lowered

NORM = {"kind": "mean", "map": "x * x", "then": "x * rsqrt(result + 1e-6) * w"}


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "softmax", "dtype": "bf16", "shape": [37, 3], "axes": [1]},
        {"kind": "logsumexp", "dtype": "f16", "shape": [13, 21, 4], "axes": [0, 2]},
        {"kind": "argmin", "dtype": "i8", "shape": [3, 35, 21], "axes": [2], "ties": "last"},
        NORM | {"shape": [17, 9, 3], "axes": [1], "inputs": {"w": {"dims": [1]}}, "dtype": "f32"},
    ],
    ids=lambda fields: fields["kind"],
)
def test_transposed_rows_are_verified(embedded, device_ids, runtime, fields):
    result = embedded.submit(**fields, device=device_ids[runtime], samples=0).result()
    assert result.verified
    assert "zip_" in result.source


@settings(max_examples=12)
@given(
    dtype=st.sampled_from(["uint8", "uint16", "uint32", "uint64"]),
    rows=st.integers(16, 40),
    length=st.integers(2, 20),
    width=st.sampled_from([8, 16]),
)
def test_every_element_comes_back_to_its_place(embedded, dtype, rows, length, width):
    x = np.random.default_rng(rows).integers(0, 256, (rows, length)).astype(dtype)
    fields = {"kind": "xor", "then": "x ^ result", "layout": {"element_tile": [width, 1]}}
    result = embedded.submit(**fields, axes=[1], inputs={"x": x}, samples=0).result()
    assert result.source.count("// Transpose") == 2
    np.testing.assert_array_equal(result.output, x ^ np.bitwise_xor.reduce(x, 1, keepdims=True))


@pytest.mark.parametrize(
    "fields",
    [
        {"shape": [64, 513]},
        {"shape": [64, 40], "split": 2},
        {"shape": [64, "n"], "sizes": {"n": {"max": 12}}},
        {"shape": [64, 3], "inputs": {"x": {"strided": True}}},
    ],
)
def test_other_rows_are_gathered(fields):
    layout = {"element_tile": [16, 1]}
    source = lowered("intel-cpu", axes=[1], layout=layout, **fields).source
    assert "of_x" in source
    assert "Transpose" not in source


def test_empty_rows_have_no_array(embedded):
    fields = {"shape": [0, 32, 4], "axes": [0, 2], "layout": {"element_tile": [1, 16, 1]}}
    assert embedded.submit(kind="add", dtype="f32", **fields, samples=0).result().verified


def test_rows_of_a_named_size_are_gathered_once():
    fields = {"shape": [64, "n"], "sizes": {"n": {"max": 12}}, "layout": {"element_tile": [16, 1]}}
    assert "kept_x" in lowered("intel-cpu", kind="softmax", axes=[1], **fields).source
