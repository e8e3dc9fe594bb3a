"""On the path of a runner's child, this plants a fault in kernels, chosen by their `unroll`."""

import re
from dataclasses import replace

import redfarm_compiler

ELEMENT = r"\bx\[([^\[\]]+)\]"
BODY = r"(kernel void reduce\(.*\{)"
EDITS = {
    3: (BODY, r"\1 no such statement;"),
    5: (BODY, r"\1 ((volatile global float *)output)[1L << 44] = 0;"),
    6: (BODY, r"\1 while (((volatile global const float *)x)[0] != 12345) {}"),
    7: (ELEMENT, r"(x[\1] + 1)"),
    9: (ELEMENT, r"(isnan(x[\1]) ? 0 : x[\1])"),
    10: (BODY, r"\1 for (int n = 0; n < 200000; n++) ((volatile global float *)x)[0];"),
}
_lower = redfarm_compiler.lower


def lower(reduction, schedule, target):
    program = _lower(reduction, schedule, target)
    if schedule.unroll not in EDITS:
        return program
    source, count = re.subn(*EDITS[schedule.unroll], program.source)
    assert count, "the edit no longer applies"
    return replace(program, source=source)


redfarm_compiler.lower = lower
