"""Verification catches faults planted in real kernels, even when the job's input hides them."""

import numpy as np
import pytest

from redfarm_proto.arrays import array_from
from redfarm_proto.v1.job_pb2 import Failure
from tests.runner.jobs import assert_caught, request_for


@pytest.fixture
def run(run_faulty):
    return run_faulty


# Each input hides its fault.
HIDDEN = {
    "identity is zero": request_for("maximumf", "f32", [5, 99], [1], x="ones"),
    "identity is finite": request_for("maximumf", "f32", [5, 99], [1], x="ones"),
    "dropped tail": request_for("add", "f32", [100_003], x="zeros"),
    "acc twice": request_for("add", "f32", [5, 99], [1], acc=np.float32(0)),
    "acc ignored": request_for("maximumf", "f32", [5, 99], [1], x="ones", acc=np.zeros(5, "f4")),
    "NaN ignored": request_for("maximumf", "f32", [5, 99], [1], x="ones"),
    "zero's sign lost": request_for("minimumf", "f32", [5, 99], [1], x="ones"),
}


def hidden_then_caught(run, fault, device_id):
    unchecked = type(HIDDEN[fault])(skip_verify=True)
    unchecked.MergeFrom(HIDDEN[fault])
    faulty = run(fault, device_id, unchecked)
    assert not faulty.HasField("failure"), faulty.failure
    assert not faulty.result.verified
    assert_caught(run(fault, device_id, HIDDEN[fault]))
    return array_from(faulty.result.outputs["output"])


@pytest.mark.parametrize("fault", HIDDEN)
def test_a_fault_that_the_input_hides_is_caught(run, best_device, fault):
    right = run("none", best_device, HIDDEN[fault])
    assert right.result.verified, right.failure
    output = hidden_then_caught(run, fault, best_device)
    np.testing.assert_allclose(output, array_from(right.result.outputs["output"]), atol=1e-4)


@pytest.mark.parametrize("fault", ["identity is zero", "dropped tail", "acc twice"])
def test_every_runtime_catches_them(run, device_ids, runtime, fault):
    hidden_then_caught(run, fault, device_ids[runtime])


FOLDS = [
    ("add", "i8", {}),
    ("add", "bf16", {}),
    ("add", "bf16", {"acc_dtype": "bf16"}),
    ("add", "f16", {"acc_dtype": "f16"}),
    ("add", "u8", {"acc_dtype": "f16"}),
    ("add", "bool", {"acc_dtype": "i32"}),
    ("add", "i32", {"out_dtype": "bf16"}),
    ("mul", "f32", {}),
    ("mul", "f16", {}),
    ("mul", "i32", {}),
    ("minsi", "i16", {}),
    ("maxui", "i64", {}),
    ("and", "u8", {}),
    ("or", "bool", {}),
    ("xor", "bool", {}),
    ("xor", "u32", {}),
    ("minnumf", "f64", {}),
    ("maximumf", "bf16", {}),
]


@pytest.mark.parametrize(("kind", "dtype", "types"), FOLDS, ids=str)
def test_the_last_of_many_elements_is_missed(run, best_device, kind, dtype, types):
    request = request_for(kind, dtype, [300_001], x="zeros", **types)
    assert_caught(run("dropped tail", best_device, request))


@pytest.mark.parametrize(("kind", "dtype", "types"), FOLDS, ids=str)
def test_one_element_is_read_in_place_of_another(run, best_device, kind, dtype, types):
    # Rows this short are probed at every position. Sums are at any length.
    request = request_for(kind, dtype, [3, 5001 if kind == "add" else 120], [1], x="ones", **types)
    assert_caught(run("misreads element 37", best_device, request))


@pytest.mark.parametrize(("kind", "dtype"), [("add", "f32"), ("and", "bool"), ("minsi", "i8")])
def test_a_missing_store_is_caught(run, best_device, kind, dtype):
    request = request_for(kind, dtype, [4096, 40], [1], x="zeros")
    assert_caught(run("missing store", best_device, request))


def test_scratch_that_nothing_wrote_is_caught(run, best_device):
    request = request_for("add", "i32", [100_000], x="zeros")
    assert_caught(run("scratch unwritten", best_device, request))


def test_a_fault_that_only_the_input_shows_names_the_element(run, best_device):
    x = np.ones((2, 3, 10), np.int32)
    x[1, 0, 4] = x[1, 2, 0] = 12345
    outcome = run("wrong at 12345", best_device, request_for("add", "i32", x.shape, [2], x=x))
    assert_caught(outcome, on="the job's input: output[1, 0] is 9, but should be 12354")


def test_a_build_failure_brings_the_log(run, device_ids, runtime):
    failure = run("syntax error", device_ids[runtime], request_for("add", "i32", [9])).failure
    assert failure.reason == Failure.BUILD_FAILED
    assert "\n" not in failure.message
    assert "void" in failure.detail


def test_buffers_may_be_unaligned_windows_of_a_tensor(run, best_device):
    x = np.arange(6 * 7, dtype=np.int32).reshape(6, 7)
    result = run("windows", best_device, request_for("add", "i32", x.shape, [1], x=x)).result
    assert result.verified
    assert array_from(result.outputs["output"]).tolist() == x.sum(axis=1).tolist()


@pytest.mark.parametrize("scope", ["subgroup", "workgroup"])
def test_a_result_that_only_one_lane_receives_is_caught(run, best_device, scope):
    request = request_for("add", "i32", [16], x="zeros", scope=scope)
    assert run("none", best_device, request).result.verified
    outcome = run("one lane is right", best_device, request)
    assert_caught(outcome, on="the probe 'all ones': output[1] is 0, but should be 16")


def test_threads_of_a_group_must_agree_even_within_the_bound(run, best_device):
    request = request_for("add", "f32", [16], x="uniform", scope="subgroup")
    outcome = run("lane 5 rounds otherwise", best_device, request)
    assert_caught(outcome, on="the job's input: output[5] is")
    assert "but output[0], of the same group, is" in outcome.failure.message
