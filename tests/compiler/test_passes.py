"""How a whole operator is cut into passes and launches, and where its row waits between them."""

import numpy as np
import pytest

from redfarm_model.errors import SpecError
from tests.support.lowering import lowered

ROWS = {"shape": [4096, 4096], "axes": 1}
TENSOR = 4096 * 4096 * 4
SOFTMAX = ROWS | {"kind": "softmax"}
LAYER_NORM = ROWS | {"kind": "var", "then": "(x - mean) * rsqrt(result + 1e-5)"}


@pytest.mark.parametrize(
    ("target", "fields", "passes", "reuse", "tensors_moved"),
    [
        ("nvidia-sm90", SOFTMAX, 3, "registers", 2),
        ("nvidia-sm90", SOFTMAX | {"reuse": "memory"}, 3, "memory", 4),
        ("nvidia-sm90", SOFTMAX | {"shape": [128, 1 << 17], "split": 1}, 3, "memory", 4),
        ("nvidia-sm90", LAYER_NORM | {"dtype": "bf16"}, 2, "registers", 1),
        # A CPU keeps the exponentials, and reads x again from its cache.
        ("intel-cpu", SOFTMAX, 3, "registers", 3),
        ("intel-cpu", LAYER_NORM, 2, "memory", 3),
        # Short rows are read once, into the array that transposes them.
        ("intel-cpu", SOFTMAX | {"shape": [1 << 21, 8]}, 3, "registers", 2),
    ],
)
def test_the_plan_says_where_the_row_waits(target, fields, passes, reuse, tensors_moved):
    plan = lowered(target, **fields).plan
    assert (plan.passes, plan.schedule.reuse, len(plan.launches)) == (passes, reuse, 1)
    assert plan.moved_bytes == tensors_moved * TENSOR


def test_independent_reductions_share_one_read():
    plan = lowered("nvidia-sm90", **ROWS, kind=None, reductions={"a": "max", "b": "var"}).plan
    assert (plan.passes, plan.schedule.reuse) == (1, None)
    assert plan.moved_bytes == TENSOR + 2 * 4096 * 4


def test_a_split_row_takes_further_launches():
    launches = lowered("nvidia-sm90", **SOFTMAX, split=2).launches
    assert [launch.kernel for launch in launches] == [
        *("reduce_peak", "fold_partials_peak", "reduce_total", "fold_partials_total", "store")
    ]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (SOFTMAX | {"split": 2}, "rows are split over work-groups"),
        (SOFTMAX | {"shape": [64, 1 << 20], "split": 1}, "has room for 256"),
        (ROWS | {"kind": "add"}, "leave it out"),
    ],
)
def test_registers_that_cannot_hold_the_row_are_refused(fields, words):
    with pytest.raises(SpecError, match=words):
        lowered("nvidia-sm90", **fields, reuse="registers")


def test_a_plans_schedule_brings_back_the_same_kernel():
    program = lowered("amd-gfx942", **SOFTMAX)
    schedule = vars(program.plan.schedule) | {"layout": vars(program.plan.schedule.layout)}
    assert lowered("amd-gfx942", **SOFTMAX, **schedule).source == program.source


@pytest.mark.parametrize("split", [1, 2])
def test_a_result_that_is_read_in_two_types_has_two_names(embedded, split):
    then = {"narrow": "x * result", "wide": "f64(x) * result"}
    spec = {"kind": "add", "dtype": "f32", "shape": [3, 64], "axes": [1], "then": then}
    assert embedded.submit(spec, split=split, samples=0).result().verified


@pytest.mark.parametrize("lanes", ["shuffle", "local"])
def test_every_lane_has_the_same_bits_of_a_result(embedded, lanes):
    x = np.random.default_rng(0).standard_normal((8, 31), np.float32)
    fields = {"then": "result + 0 * x", "layout": {"thread_tile": [1, 16]}, "lanes": lanes}
    output = embedded.reduce(x, "var", axes=1, **fields, samples=0).output
    assert (output == output[:, :1]).all()


def test_a_large_output_is_right_past_the_caches(embedded, device_ids, runtime):
    job = embedded.submit(
        **SOFTMAX | {"shape": [1030, 4096]}, dtype="f32", device=device_ids[runtime], samples=0
    )
    result = job.result()
    assert result.verified
    assert "nontemporal" in result.source
