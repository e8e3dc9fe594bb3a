"""Specs whose plainest kernels a driver miscompiles, or takes minutes to build."""

import re

import numpy as np
import pytest

from redfarm_compiler.targets import named_target
from tests.support.lowering import lowered

WIDE_COLUMNS = {"subgroup_tile": [2, 1], "thread_tile": [64, 1], "element_tile": [1, 64]}
NARROW_COLUMNS = {"subgroup_tile": [2, 1], "thread_tile": [8, 1], "element_tile": [1, 16]}


@pytest.mark.parametrize("pocl", ["pocl7", "pocl3"])
@pytest.mark.parametrize(
    "fields",
    [
        {"shape": [131, 70], "axes": 0, "unroll": 1, "split": 1, "layout": WIDE_COLUMNS},
        {"shape": [33, 38], "axes": 0, "unroll": 2, "split": 1, "layout": NARROW_COLUMNS},
    ],
)
def test_edges_are_right_on_pocl(embedded, device_ids, pocl, fields):
    job = embedded.submit(kind="maxsi", dtype="u16", **fields, device=device_ids[pocl], samples=1)
    assert job.result().verified


@pytest.mark.parametrize(("kind", "right"), [("add", 12), ("mean", 1)])
def test_a_lone_thread_runs_its_loops_once_on_pocl(embedded, device_ids, kind, right):
    fields = {"dtype": "f32", "shape": [4, 17, 3, 17], "axes": [0, 2]}
    ones = {"x": {"generate": "ones"}}
    result = embedded.submit(kind=kind, **fields, inputs=ones, device=device_ids["pocl7"]).result()
    assert (result.output == right).all()


def test_a_guarded_index_stays_divergent_on_intels_runtime(embedded):
    layout = {"subgroup_tile": [5, 1], "thread_tile": [1, 4], "element_tile": [1, 16]}
    fields = {"dtype": "f16", "shape": [16, 31], "axes": 1, "determinism": "portable"}
    assert embedded.submit(kind="mean", **fields, layout=layout, samples=1).result().verified


def test_a_lane_past_the_edge_does_not_get_the_first_lane_s_batch(embedded):
    layout = {"subgroup_tile": [1, 9], "thread_tile": [1, 2], "element_tile": [1, 4]}
    layout |= {"batch_tile": [1, 3], "subgroup_strides": [0, 2]}
    schedule = {"layout": layout, "subgroup_size": 4, "split": 7, "samples": 0}
    result = embedded.reduce(np.zeros((13, 7), np.float32), "logsumexp", **schedule)
    assert result.output == pytest.approx(np.log(13 * 7))


def test_many_lanes_take_narrow_loads_on_intels_runtime():
    def source(lanes):
        layout = WIDE_COLUMNS | {"thread_tile": [lanes, 1]}
        fields = {"kind": "or", "dtype": "u8", "shape": [131, 70], "axes": 0, "layout": layout}
        return lowered(named_target("intel-cpu"), fields).source

    assert "vload16" in source(4)
    assert "vload" not in source(64)


@pytest.mark.parametrize(
    ("target", "extensions"),
    [
        ("amd-gfx942", []),
        ("mali", ["cl_khr_subgroups"]),
        ("adreno", ["cl_khr_subgroups", "cl_qcom_reqd_sub_group_size"]),
    ],
)
def test_a_kernel_enables_the_extensions_that_its_sub_groups_need(target, extensions):
    source = lowered(target, shape=[64, 4096], axes=1).source
    assert "sub_group_reduce_add" in source
    assert re.findall(r"EXTENSION (\w+) : enable", source) == extensions
    assert ('qcom_reqd_sub_group_size("half")' in source) == (target == "adreno")
    assert "EXTENSION" not in lowered(target, shape=[64, 4096], axes=1, lanes="local").source
