"""What is folded, apart from how the work is spread."""

from redfarm_compiler.operators.base import Operator
from redfarm_compiler.operators.combining import FloatExtreme, Infix, IntegerExtreme
from redfarm_model.reduction import Reduction


def operator_for(reduction: Reduction) -> Operator:
    kind, dtype = reduction.kind, reduction.acc_dtype
    if kind.startswith(("min", "max")):
        return FloatExtreme(kind, dtype) if dtype.is_float else IntegerExtreme(kind, dtype)
    return Infix(kind, dtype)
