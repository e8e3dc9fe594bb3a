"""The steps in which a CPU takes several elements at once, and narrow ones as they lie."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.support.lowering import lowered

ALONG = {"axes": [1], "layout": {"element_tile": [1, 16]}, "samples": 0}
DOWN = ALONG | {"axes": [0], "unroll": 8}


@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ({"kind": "softmax"}, {"from", "to"}),
        ({"kind": "var", "then": "(x - mean) * rsqrt(result)"}, {"from", "to"}),
        ({"kind": "add", "where": "y > 0", "inputs": {"y": {"dims": [1]}}}, {"from"}),
        ({"kind": "max"}, set()),
        ({"reductions": {"best": {"kind": "argmax"}, "total": {"kind": "add"}}}, set()),
        ({"kind": "add", "map": "x * index(1)"}, set()),
        ({"kind": "add", "map": "x * y", "inputs": {"y": {"dtype": "f32"}}}, set()),
    ],
)
def test_bf16_comes_in_pairs_only_where_its_order_cannot_show(embedded, fields, calls):
    result = embedded.submit(**fields, dtype="bf16", shape=[3, 75], **ALONG).result()
    assert result.verified
    assert {way for way in ("from", "to") if f"{way}_bf16_pairs" in result.source} == calls


@pytest.mark.parametrize("kind", ["softmax", "var"])
def test_pairs_serve_a_range_whose_rows_end_singly(embedded, kind):
    sizes = {"shape": [2, "n"], "sizes": {"n": {"max": 300, "at": 256}}}
    result = embedded.submit(kind=kind, dtype="bf16", **sizes, **ALONG).result()
    assert result.verified
    assert "from_bf16_pairs" in result.source


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize(("kind", "ties"), [("argmax", "first"), ("argmin", "last")])
def test_narrow_floats_rank_as_numpy_s_do(embedded, dtype, kind, ties):
    values = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, -np.nan], dtype)
    random = np.random.default_rng(0)
    x = values[random.integers(0, random.integers(1, 9, 256), (16, 256))]
    result = embedded.submit(kind=kind, ties=ties, inputs={"x": x}, **DOWN).result()
    ordered = x.astype(np.float32)[:: 1 if ties == "first" else -1]
    wanted = getattr(np, kind)(ordered, 0)
    assert "rank_of" in result.source
    np.testing.assert_array_equal(result.output, wanted if ties == "first" else 15 - wanted)


def test_a_mean_of_batches_neither_overflows_nor_leaves_its_range(embedded):
    constants = np.float32([0.1, 1 / 3, 3e38, -3.4e38, 1e-45, 1e-39, np.inf, 7] * 2)
    x = np.tile(constants, (29, 1))
    result = embedded.submit(kind="mean", inputs={"x": x}, **DOWN | {"unroll": 13}).result()
    assert "summary_of" in result.source
    np.testing.assert_array_equal(result.output, constants)


def test_the_inline_logarithm_is_as_exact_as_the_builtin(embedded):
    """Zeros among -inf make the sum of the other terms a whole number, which has no error."""
    counts = np.arange(1, 513)
    x = np.where(np.arange(512)[:, None] < counts, np.float32(0), np.float32(-np.inf))
    result = embedded.submit(kind="logsumexp", inputs={"x": x}, **DOWN).result()
    assert "log_one_plus" in result.source
    exact = np.log(counts)
    assert (abs(result.output - exact) <= np.spacing(exact.astype(np.float32))).all()


def test_every_f16_converts_in_a_vector(embedded, device_ids, runtime):
    x = np.arange(1 << 16).astype(np.uint16).view(np.float16).reshape(1, -1)
    fields = {"kind": "max", "map": "x * 0.75", "device": device_ids[runtime]}
    result = embedded.submit(**fields, inputs={"x": x}, **DOWN).result()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result.output, (x[0].astype("f4") * 0.75).astype("f2"))
    assert ("_Float16" in result.source) == (runtime != "intel")


def test_many_streams_do_not_lie_whole_pages_apart(embedded):
    fields = {"kind": "argmax", "dtype": "i8", "shape": [1, 1 << 19]}
    assert "STREAM = 32704," in lowered("intel-cpu", **fields, axes=[1]).source
    assert embedded.submit(**fields, axes=[1], samples=0).result().verified


@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_an_index_within_merged_axes_takes_no_wide_division(embedded, dtype):
    fields = {"kind": "argmax", "dtype": dtype, "shape": [9, 5, 6, 3], "axes": [0, 2]}
    result = embedded.submit(**DOWN | fields, view=[9, 90]).result()
    assert result.verified
    assert "IOTA_USHORT16) / (ushort16)(3) % (ushort16)(6)" in " ".join(result.source.split())


@pytest.mark.parametrize(("kind", "dtype"), [("var", "f32"), ("argmax", "i8")])
def test_a_cut_vector_s_batches_all_count(embedded, kind, dtype):
    layout = {"element_tile": [1, 1, 4], "thread_tile": [1, 1, 4], "thread_strides": [0, 0, 1]}
    fields = {"shape": [4, 3, 15], "axes": [0, 2], "unroll": 4, "layout": layout, "samples": 0}
    assert embedded.submit(kind=kind, dtype=dtype, **fields).result().verified


@pytest.mark.parametrize(
    "fields",
    [
        {"reductions": {"total": "add", "average": "mean"}, "unroll": 16},
        {"reductions": {"total": "add", "spread": "var"}, "unroll": 16},
        {"kind": "mean", "unroll": 15},
    ],
)
def test_a_batch_is_one_step_of_a_chain_of_roundings(embedded, fields):
    """The only terms after the 1 are lost unless a whole batch of them is added at once."""
    x = np.full(240, 1.125 * 2.0**-28, np.float32)
    x[0] = 1
    layout = {"element_tile": [1]}
    result = embedded.submit(**fields, inputs={"x": x}, layout=layout, samples=0).result()
    total = float(result) * (len(x) if "kind" in fields else 1)
    assert total > 1 + 2.0**-20


def test_the_depth_counts_what_shortened_streams_leave():
    fields = {"shape": [1 << 15], "unroll": 8, "split": 1, "layout": {"element_tile": [1]}}
    program = lowered("intel-cpu", **fields)
    assert "STREAM = 4080," in program.source
    assert program.plan.fold_depth >= 4080 + 8 * (4096 - 4080) + 7
