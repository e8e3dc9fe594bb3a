"""What the compiler decides, and the text that it writes. No device is needed."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redfarm.conformance.random_specs import random_spec
from redfarm_compiler import lower
from redfarm_compiler.targets import TARGETS
from redfarm_model.errors import SpecError
from tests.support.lowering import lowered, model_of

ROW = {"shape": [8, 256], "axes": [1]}
HALF_WARPS = {"shape": [48], "scope": "subgroup", "subgroup_size": 16}


def lanes(threads, **more):
    return ROW | {"layout": {"thread_tile": [1, threads]}} | more


@pytest.mark.parametrize(
    ("target", "fields", "rung", "call", "why"),
    [
        ("intel-gpu", lanes(16), "builtin", "sub_group_reduce_add", None),
        ("intel-gpu", lanes(16, kind="mul"), "builtin", "sub_group_non_uniform_reduce_mul", None),
        ("intel-gpu", lanes(4), "builtin", "sub_group_clustered_reduce_add(partial, 4)", None),
        ("intel-gpu", lanes(16, lanes="shuffle"), "shuffle", "sub_group_shuffle_xor", "allows"),
        ("intel-gpu", lanes(16, lanes="local"), "local", "exchange[", "allows"),
        ("intel-gpu", lanes(64), "local", "exchange[", "for 64 lanes"),
        ("amd-gfx942", lanes(64), "builtin", "sub_group_reduce_add", None),
        ("amd-gfx942", lanes(16), "local", "exchange[", "no clustered add on f32"),
        ("nvidia-sm90", lanes(32), "shuffle", "shfl.sync.bfly", "no sub-group add on f32"),
        ("nvidia-sm90", lanes(32, dtype="i32"), "builtin", "redux.sync.add.u32", None),
        ("nvidia-sm75", lanes(32, dtype="i32"), "shuffle", "shfl.sync.bfly", "no sub-group add"),
        ("nvidia-sm90", lanes(16, subgroup_size=16), "local", "exchange[", "16 threads is not"),
        ("nvidia-sm90", HALF_WARPS, "shuffle", "shfl.sync.bfly", "no clustered add"),
        ("opencl-1.2", lanes(32), "local", "exchange[", "no sub-groups"),
    ],
)
def test_the_highest_proved_rung_is_taken(target, fields, rung, call, why):
    program = lowered(target, **fields)
    assert program.plan.lanes == rung
    assert call in program.source
    assert [why in note for note in program.plan.notes] == ([True] if why else [])
    assert rung != "local" or "sub_group" not in program.source


def test_stages_that_a_layout_does_not_need_are_not_emitted():
    def stages(**fields):
        program = lowered("intel-gpu", **ROW, **fields)
        assert ("barrier(" in program.source) == bool(program.plan.staged_shape)
        return [stage.name for stage in program.plan.stages]

    assert stages(layout={"thread_tile": [8, 1]}) == ["thread", "finish"]
    assert stages(layout={"thread_tile": [1, 8]}) == ["thread", "sub-group", "finish"]
    assert stages(layout={"subgroup_tile": [1, 2]}) == ["thread", "work-group", "finish"]
    assert stages(layout={"thread_tile": [8, 1]}, split=4) == ["thread", "device", "finish"]


def test_the_plan_of_an_empty_input_reads_nothing():
    assert "is empty" in lowered("mali", shape=[3, 0], axes=[1]).source


def test_whole_tiles_are_not_guarded():
    layout = {"thread_tile": [1, 16], "element_tile": [1, 4]}
    whole = lowered("intel-gpu", shape=[8, 4096], axes=[1], layout=layout).source
    ragged = lowered("intel-gpu", shape=[8, 4099], axes=[1], layout=layout).source
    assert re.findall(r"if \((.*)\)", whole) == ["thread == 0"]
    main_loop, edge = ragged.split("for (; ")[1:]
    assert "if (" not in main_loop
    assert "< SIZE1" in edge


def test_offsets_are_64_bit_where_they_must_be():
    def index_type(rows):
        source = lowered("nvidia-sm90", dtype="i8", shape=[rows, 4096], axes=[1]).source
        return re.search(r"const (\w+) group", source)[1]

    assert (index_type(1 << 10), index_type(1 << 19), index_type(1 << 21)) == (
        "int",
        "long",
        "long",
    )


@pytest.mark.parametrize(
    ("target", "fields", "message"),
    [
        ("mali", ROW | {"dtype": "f64"}, "mali has no f64"),
        (
            "mali",
            ROW | {"layout": {"subgroup_tile": [1, 32], "thread_tile": [1, 16]}},
            "512 threads",
        ),
        (
            "mali",
            ROW | {"layout": {"subgroup_tile": [1, 2], "batch_tile": [9000, 1]}},
            "local memory",
        ),
    ],
)
def test_what_a_target_cannot_hold_is_refused(target, fields, message):
    with pytest.raises(SpecError, match=message):
        lowered(target, **fields)


def test_a_device_that_flushes_subnormals_is_named_in_the_plan():
    flushing = replace(TARGETS["opencl-1.2"], flushes_subnormals=True)
    assert any("flushes" in note for note in lowered(flushing, **ROW).plan.notes)


@settings(max_examples=150)
@given(st.randoms(use_true_random=True), st.sampled_from(sorted(TARGETS)))
def test_a_plans_schedule_brings_back_the_same_tidy_kernel(random, name):
    target = replace(TARGETS[name], has_f64=True, local_memory_bytes=1 << 20)
    reduction, schedule = model_of(random_spec(random))
    program = lower(reduction, schedule, target)
    assert lower(reduction, program.plan.schedule, target) == program
    code = re.sub(r"//.*", "", program.source)
    for defined in re.findall(r"^static \w+ (\w+)\(", code, re.M) + re.findall(
        r"(\w+) = \d+[, ]", code
    ):
        assert len(re.findall(rf"\b{defined}\b", code)) > 1, f"{defined} is never used"


@settings(max_examples=150)
@given(
    st.lists(st.integers(1, 1 << 11) | st.sampled_from([1, 3, 1 << 16]), max_size=4),
    st.sets(st.integers(0, 3)),
    st.sampled_from(["i8", "f16", "f32", "u64"]),
    st.sampled_from(sorted(TARGETS)),
)
def test_the_default_schedule_fits_every_target(shape, axes, dtype, name):
    target, count = TARGETS[name], 1
    shape = [size for size in shape if (count := count * size) < 1 << 26]
    axes = [axis for axis in axes if axis < len(shape)]
    program = lowered(target, dtype=dtype, shape=shape, axes=axes)
    assert all(launch.local_size <= target.max_workgroup_size for launch in program.launches)
    assert program.plan.local_memory_bytes <= target.local_memory_bytes
