"""Maps, combiners, indices and statistics over gRPC, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import redfarm

INF, NAN = np.inf, np.nan
RANDOM = np.random.default_rng(4)
X, Y = RANDOM.standard_normal((2, 5, 301), np.float32)
EXACT_X, EXACT_Y = X.astype(np.float64), Y.astype(np.float64)
SPECIAL = np.array(
    [
        [1, 2, 4],
        [1, INF, 2],
        [-INF, 1, 2],
        [INF, 0, -INF],
        [-INF, -INF, -INF],
        [INF, INF, 1],
        [1, NAN, INF],
        [1000, 1000, -1000],
    ],
    np.float32,
)


@pytest.fixture
def rows(remote):
    """Reduces the last axis, verified."""

    def reduce(x, kind=None, **fields):
        result = remote.reduce(x, kind, axes=-1, samples=1, **fields)
        assert result.verified
        return result

    return reduce


def assert_close(got, wanted, atol=1e-4):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=atol)


def test_a_dot_product_whose_x_is_the_smaller_input(rows):
    x = X[0].astype(np.float16)
    output = rows(x, "add", map="x * y", inputs={"y": Y}).output
    assert output.dtype == np.float32
    assert_close(output, EXACT_Y @ x.astype(np.float64))


def test_an_int8_dot_product_of_stored_tensors_is_computed_in_acc_dtype(rows):
    x, y = np.random.default_rng(1).integers(-128, 128, (2, 3, 100_000), np.int8)
    output = rows(x, "add", map="x * y", inputs={"y": y}, acc_dtype="i32").output
    assert output.tolist() == (x.astype(np.int64) * y).sum(1).tolist()


def test_a_weighted_squared_error_of_four_inputs(rows):
    weight = np.arange(5, dtype=np.uint8).reshape(5, 1)
    inputs = {"y": Y, "weight": weight, "scale": 0.25}
    output = rows(X, "mean", map="scale * weight * (x - y) ** 2", inputs=inputs).output
    assert output.dtype == np.float32
    assert_close(output, (0.25 * weight * (EXACT_X - EXACT_Y) ** 2).mean(1))


def test_a_masked_sum_leaves_out_nan(rows):
    mask = Y[0] > 0
    output = rows(np.where(mask, X, NAN), "add", map="where(m, x, 0)", inputs={"m": mask}).output
    assert_close(output, EXACT_X[:, mask].sum(1))


def test_counting_does_not_count_the_padding(rows):
    output = rows(X, "add", map="x < y", inputs={"y": 0.5}, acc_dtype="i32").output
    assert output.tolist() == np.count_nonzero(X < 0.5, axis=1).tolist()


def test_an_absolute_maximum(rows):
    x = X.astype(ml_dtypes.bfloat16)
    output = rows(x, "max", map="abs(x)").output
    assert (output.dtype, output.tolist()) == (x.dtype, abs(x).max(1).tolist())


def test_division_by_zero_and_oversized_shifts(remote):
    lowest = np.iinfo(np.int32).min
    x = np.array([7, -7, lowest, 0], np.int32).reshape(4, 1)
    y = np.array([0, -1, 2, 31, 32, 1000, lowest], np.int32)
    text = "where(op == 0, x // y, where(op == 1, x % y, where(op == 2, x << y, "
    text += "where(op == 3, x >> y, x / y))))"
    inputs = {"y": y, "op": np.arange(5, dtype=np.int8).reshape(5, 1, 1)}
    result = remote.reduce(x, "add", axes=[], map=text, inputs=inputs, samples=1)
    with np.errstate(all="ignore"):
        truncated = np.where(y, np.trunc(x / y), 0).astype(np.int64).astype(np.int32)
        wanted = np.array([x // y, x % y, x << y, x >> y, truncated])
    assert (result.verified, result.output.tolist()) == (True, wanted.tolist())


def test_a_combiner_needs_no_identity(rows):
    # Padding with 0 would add 1 for each padded element.
    x = (X * 100).astype(np.int32)
    result = rows(x, combine="a + b + 1")
    assert (result.plan.kind, result.output.tolist()) == ("combine", (x.sum(1) + 300).tolist())
    output = rows(X, map="abs(x)", combine="sqrt(a * a + b * b)").output
    assert_close(output, np.linalg.norm(EXACT_X, axis=1))


def test_a_refused_combiner_comes_with_a_counter_example(remote):
    before = [info.id for info in remote.jobs()]
    with pytest.raises(redfarm.SpecError, match=r"not associative: f\(f\(1.0, 1.0\), 2.0\) = 1.5"):
        remote.reduce(X, combine="(a + b) / 2")
    assert [info.id for info in remote.jobs()] == before


@pytest.mark.parametrize(("kind", "ties"), [("argmax", None), ("argmin", "last")])
def test_ties_and_the_winning_values(rows, kind, ties):
    x = np.rint(X).clip(-1, 1)
    x[1, [7, 200]], x[2], x[3], x[4] = NAN, INF, -INF, np.copysign(0, X[4])
    find = getattr(np, kind)
    wanted = 300 - find(x[:, ::-1], 1) if ties == "last" else find(x, 1)
    result = rows(x, kind, ties=ties)
    assert (list(result.outputs), result.output.dtype) == (["output", "value"], np.int64)
    assert result.output.tolist() == wanted.tolist()
    np.testing.assert_array_equal(result.outputs["value"], x[np.arange(5), wanted])


@pytest.mark.parametrize(("kind", "ddof"), [("var", 0), ("std", 1)])
def test_spread_far_from_zero(rows, kind, ddof):
    x = X + np.float32(1e6)
    result, exact = rows(x, kind, ddof=ddof), x.astype(np.float64)
    assert list(result.outputs) == ["output", "mean"]
    assert_close(result.output, getattr(exact, kind)(1, ddof=ddof), atol=0)
    assert_close(result.outputs["mean"], exact.mean(1))


@pytest.mark.parametrize(
    ("kind", "reference"), [("mean", np.mean), ("var", np.var), ("logsumexp", np.logaddexp.reduce)]
)
def test_infinities_and_nan(rows, kind, reference):
    result, exact = rows(SPECIAL, kind), SPECIAL.astype(np.float64)
    with np.errstate(invalid="ignore"):
        assert_close(result.output, reference(exact, axis=1))
        if kind == "var":
            assert_close(result.outputs["mean"], exact.mean(1))


def test_abs_of_the_lowest_integer_wraps_on_pocl(embedded, device_ids):
    x = np.full((2, 60), -5, np.int32)
    x[1, 7] = np.iinfo(np.int32).min
    result = embedded.reduce(x, "or", map="abs(x) < 0", axes=1, device=device_ids["pocl7"])
    assert result.verified
    assert result.output.tolist() == [False, True]
