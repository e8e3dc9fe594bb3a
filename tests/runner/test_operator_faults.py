"""Faults in kernels with maps, indices, statistics and combiners, on inputs that hide them."""

import numpy as np
import pytest

from redfarm_proto.arrays import array_from, inline_tensor
from redfarm_proto.v1.job_pb2 import Failure
from tests.runner.jobs import assert_caught, request_for

ONES = {"generator": {"distribution": "ones"}}
ROW = {"y": ONES | {"shape": {"values": [99]}}}

TRANSPOSED = {"y": ONES | {"dims": {"values": [1, 0]}}}
PAIR = {"acc": np.float32(0), "acc_index": inline_tensor(np.arange(5))}


def rows(kind, dtype="f32", x="ones", **fields):
    return request_for(kind, dtype, [5, 99], [1], x=x, **fields)


HIDDEN = [
    ("padding is mapped", rows("add", map="exp(x)")),
    ("padding is mapped", rows("add", map="1 - x")),
    ("padding is combined", rows("", "i32", combine="max(a, b)")),
    ("padding is combined", rows("", combine="min(a, b)")),
    ("padding is combined", rows("", combine="a * b")),
    ("wrong stride", rows("add", map="(x - y) ** 2", inputs=ROW)),
    ("wrong stride", rows("add", "bf16", map="x * y", inputs=ROW)),
    ("wrong stride", rows("max", map="x / y", inputs=ROW)),
    ("wrong stride", rows("logsumexp", map="where(y, x, -inf)", inputs=ROW)),
    ("wrong stride", rows("argmax", map="x + y", inputs=ROW)),
    ("swapped tie rule", rows("argmax", x="arange")),
    ("swapped tie rule", rows("argmin", "i8", ties="last")),
    ("swapped tie rule", rows("argmax", x="arange", map="exp(x)")),
    ("lanes break ties wrongly", rows("argmax", x="arange")),
    ("initial pair loses ties", rows("argmax", **PAIR)),
    ("initial index of row 0", rows("argmax", **PAIR)),
    ("not permuted", rows("add", map="x * y", inputs=TRANSPOSED)),
    ("naive variance", rows("var")),
    ("ddof off by one", rows("std")),
    ("unshifted exp", rows("logsumexp")),
    ("ordinary sum", rows("add", determinism="portable")),
    ("ordinary sum", rows("mean", "f64", determinism="portable")),
]


@pytest.mark.parametrize(("fault", "job"), HIDDEN, ids=[fault for fault, _ in HIDDEN])
def test_a_probe_catches(run_faulty, best_device, fault, job):
    assert_caught(run_faulty(fault, best_device, job))


@pytest.mark.parametrize(("kind", "extra"), [("argmin", "value"), ("std", "mean")])
def test_extra_outputs_are_checked(run_faulty, best_device, kind, extra):
    outcome = run_faulty(f"wrong {extra}", best_device, rows(kind))
    assert_caught(outcome)
    assert f": {extra}[" in outcome.failure.message


FOLDS = [
    ("add", "bf16", {"map": "x * x"}),
    ("add", "f32", {"map": "x * y", "inputs": {"y": {}}}),
    ("add", "f32", {"map": "sqrt(abs(x))"}),
    ("add", "f32", {"map": "x > 0.5", "acc_dtype": "i32"}),
    ("mul", "f32", {"map": "1 + x"}),
    ("min", "f16", {"map": "abs(x - 7)"}),
    ("argmin", "u8", {}),
    ("argmax", "f32", {"map": "-x"}),
    ("mean", "bf16", {}),
    ("var", "f16", {}),
    ("logsumexp", "bf16", {}),
    ("add", "f32", {"determinism": "portable"}),
    ("", "i32", {"combine": "a | b"}),
    ("", "f32", {"combine": "a + b"}),
    ("", "f32", {"combine": "sqrt(a * a + b * b)"}),
]


@pytest.mark.parametrize(("kind", "dtype", "fields"), FOLDS, ids=str)
def test_the_last_of_many_elements_is_missed(run_faulty, best_device, kind, dtype, fields):
    request = request_for(kind, dtype, [300_001], x="zeros", **fields)
    assert_caught(run_faulty("dropped tail", best_device, request))


@pytest.mark.parametrize(("kind", "dtype", "fields"), FOLDS, ids=str)
def test_one_element_is_read_in_place_of_another(run_faulty, best_device, kind, dtype, fields):
    request = request_for(kind, dtype, [3, 120], [1], x="ones", **fields)
    assert_caught(run_faulty("misreads element 37", best_device, request))


def test_a_combiner_that_depends_on_order_is_named(run_faulty, best_device):
    # It is a sum on the small values that admission tries.
    request = request_for("", "i32", [5000], combine="a + b + ((a + b) >> 10 > 0)")
    failure = run_faulty("none", best_device, request).failure
    assert failure.reason == Failure.WRONG_RESULT
    assert "combine depends on the order of folding: f(f(" in failure.message


@pytest.mark.parametrize(
    ("kind", "axes", "fields"),
    [("argmax", [0, 1], {}), ("var", [1], {}), ("add", [0], {"map": "x * y", "inputs": {"y": {}}})],
)
def test_an_input_too_large_for_one_buffer(run_faulty, best_device, kind, axes, fields):
    request = request_for(kind, "f32", [1001, 517], axes, **fields)
    pieces, whole = (run_faulty(way, best_device, request) for way in ("pieces", "none"))
    assert pieces.result.verified, pieces.failure
    for name, output in whole.result.outputs.items():
        got = array_from(pieces.result.outputs[name])
        np.testing.assert_allclose(got, array_from(output), atol=1e-4)
    assert_caught(run_faulty("missing piece", best_device, request))
