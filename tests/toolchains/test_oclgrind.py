"""The `local` rung has no race and stays in bounds, on a simulator that is shown to see both."""

import re
from dataclasses import replace

import pytest

from redfarm_model.program import Role
from redfarm_model.schedule import Rung
from tests.toolchains import processes
from tests.toolchains.specs import SIMULATED, program_for

BARRIER = re.compile(r"barrier\(\w+\)")


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oclgrind")
    with processes.helper_process() as process:
        yield lambda *arguments: process.submit(processes.simulate, folder, *arguments).result()


@pytest.mark.parametrize("name", SIMULATED)
def test_the_local_rung_is_clean_and_right(simulate, name):
    program = program_for("opencl-1.2", SIMULATED[name])
    if "typedef struct" in program.source:
        # Inlining a function that returns a struct leaves an intrinsic that Oclgrind 21 lacks.
        program = replace(program, build_options=("-fno-inline",))
    assert program.plan.lanes is Rung.LOCAL
    assert simulate(SIMULATED[name], program) == ("", "")


@pytest.mark.parametrize(
    ("name", "barriers"), [("turns", 3), ("3 sub-groups, cluster", 5), ("sub-group scope", 2)]
)
def test_each_removed_barrier_is_caught(simulate, name, barriers):
    program = program_for("opencl-1.2", SIMULATED[name])
    found = list(BARRIER.finditer(program.source))
    assert len(found) == barriers
    for number, barrier in enumerate(found):
        source = program.source[: barrier.start()] + program.source[barrier.end() :]
        log, _ = simulate(SIMULATED[name], replace(program, source=source))
        assert "data race at local memory" in log, f"barrier {number}"


def test_replicas_that_all_store_are_caught(simulate):
    fields = SIMULATED["unrolled, with a tail"]
    program = program_for("opencl-1.2", fields)
    source = program.source.replace("if (thread == 0)", "")
    log, wrong = simulate(fields, replace(program, source=source))
    assert "Write-write data race at global memory" in log
    assert not wrong


@pytest.mark.parametrize(
    ("role", "access"), [(Role.INPUT, "read"), (Role.SCRATCH, "write"), (Role.OUTPUT, "write")]
)
def test_a_buffer_one_element_short_is_caught(simulate, role, access):
    """So no buffer has slack in which a stray access could hide."""
    program = program_for("opencl-1.2", SIMULATED["split"])
    buffers = tuple(replace(b, count=b.count - (b.role is role)) for b in program.buffers)
    log, _ = simulate(SIMULATED["split"], replace(program, buffers=buffers))
    assert f"Invalid {access} of size" in log


def test_a_local_array_one_element_short_is_caught(simulate):
    program = program_for("opencl-1.2", SIMULATED["split"])
    source = program.source.replace("exchange[THREADS]", "exchange[THREADS - 1]")
    log, _ = simulate(SIMULATED["split"], replace(program, source=source))
    assert "Invalid write of size 8 at local memory" in log


def test_a_wrong_value_is_caught(simulate):
    fields = SIMULATED["3 sub-groups, serial"]
    log, wrong = simulate(fields, program_for("opencl-1.2", fields | {"kind": "maximumf"}))
    assert not log
    assert wrong.startswith("wrong result")
