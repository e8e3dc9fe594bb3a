"""Jobs in the sub-group and work-group scopes."""

import numpy as np
import pytest

from redfarm_proto.arrays import array_from, inline_tensor
from redfarm_proto.v1.job_pb2 import Failure
from redfarm_runner.supervisor import Runner
from tests.runner.jobs import request_for


@pytest.fixture(scope="module")
def run(best_device, tmp_path_factory):
    with Runner(best_device) as runner:
        yield lambda request: runner.run(request, {}, tmp_path_factory.getbasetemp())


def strided(dtype, x, expect):
    """Two sub-groups of 8, in clusters of the lanes l and l + 2."""
    fields = {"cluster": {"size": 2, "stride": 2}, "schedule": {"subgroup_size": 8}}
    expect = {"output": inline_tensor(expect)}
    return request_for("add", dtype, x.shape, x=x, scope="subgroup", expect=expect, **fields)


@pytest.mark.parametrize(("dtype", "element"), [("i32", np.int32), ("f32", np.float32)])
def test_expect_is_compared_thread_by_thread(run, dtype, element):
    x = np.arange(16 * 3, dtype=element).reshape(16, 3)
    wanted = x + x[np.arange(16) ^ 2]
    outcome = run(strided(dtype, x, wanted))
    assert outcome.result.verified
    assert not outcome.HasField("failure"), outcome.failure
    wanted[11, 2] += 1
    failure = run(strided(dtype, x, wanted)).failure
    assert failure.reason == Failure.UNEXPECTED_RESULT
    assert failure.message.startswith("output[11, 2] is 64")


def test_sub_groups_narrower_than_the_devices_share_one(run):
    x = np.arange(6, dtype=np.int32)
    fields = {"scope": "subgroup", "schedule": {"subgroup_size": 2}}
    result = run(request_for("add", "i32", x.shape, x=x, **fields)).result
    assert result.verified
    assert array_from(result.outputs["output"]).tolist() == [1, 1, 5, 5, 9, 9]
    assert "exchange[" not in result.kernel.source


def test_a_work_group_of_any_size_folds_acc_in_once(run):
    expect = {"output": inline_tensor(np.array(42, np.int32))}
    outcome = run(
        request_for("add", "i32", [35], x="ones", acc=np.int32(7), scope="workgroup", expect=expect)
    )
    assert not outcome.HasField("failure"), outcome.failure
    assert array_from(outcome.result.outputs["output"]).tolist() == [42] * 35


def test_seeded_data_suits_the_size_of_a_cluster(run):
    request = request_for("or", "bool", [64, 8], scope="subgroup", cluster={"size": 4})
    result = run(request).result
    assert result.verified
    assert 0.3 < array_from(result.outputs["output"]).mean() < 0.7
