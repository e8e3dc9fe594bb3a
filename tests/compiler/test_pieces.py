"""Inputs past the largest allocation. The runner's tests run such programs on real devices."""

from dataclasses import replace
from math import prod

import pytest

from redfarm_compiler.targets import TARGETS
from redfarm_model.errors import SpecError
from tests.support.lowering import lowered

GIB = 1 << 30


@pytest.mark.parametrize("name", ["intel-cpu", "nvidia-sm90"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ([2**31 + 5], [0]),
        ([1 << 20, 4099], [1]),
        ([1 << 20, 4099], [0]),
        ([2, 2**31 + 5], [1]),
        ([70, 1 << 26], [0]),
        ([3, 1000, 1 << 20], [0, 2]),
        ([1_500_000_001, 3], [0]),
    ],
)
def test_windows_fit_and_cover_the_input(name, shape, axes):
    target = replace(TARGETS[name], max_allocation_bytes=GIB)
    program = lowered(target, kind="maxsi", dtype="i8", shape=shape, axes=axes)
    windows = [buffer for buffer in program.buffers if buffer.role == "input"]
    assert all(buffer.count <= GIB and buffer.start % 128 == 0 for buffer in windows)
    reached = 0
    for window in sorted(windows, key=lambda buffer: buffer.start):
        assert window.start <= reached
        reached = max(reached, window.start + window.count)
    assert reached == prod(shape)
    assert any("pieces" in note for note in program.plan.notes)


def test_partials_must_fit_one_allocation():
    with pytest.raises(SpecError, match="scratch buffer 'partials' takes"):
        lowered("mali", dtype="i8", shape=[5, 1 << 29], axes=[0])


def test_a_schedule_that_cannot_be_cut_is_refused():
    with pytest.raises(SpecError, match="raise split"):
        lowered("mali", dtype="i8", shape=[2**31], split=1)
