"""Where the same bits on every device can be promised."""

from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.expressions.steps import Op
from redfarm_model.kinds import Kind
from redfarm_model.reduction import Determinism, Reduction

_ORDER_MATTERS = (Kind.MUL, Kind.VAR, Kind.STD, Kind.LOGSUMEXP, Kind.COMBINE)


def check_portable(reduction: Reduction) -> None:
    if reduction.acc_dtype.is_float and reduction.kind in _ORDER_MATTERS:
        raise _refusal(
            f"a float {reduction.kind} depends on the order of folding; of the kinds that round, "
            "only add and mean can be portable"
        )
    for expression in filter(None, (reduction.map, reduction.combine)):
        for step in expression.steps:
            if step.op in (Op.EXP, Op.LOG):
                raise _refusal(f"{step.op} is transcendental, and devices round it differently")
            if step.op in (Op.DIVIDE, Op.SQRT) and step.dtype is DType.F32:
                raise _refusal(
                    f"OpenCL lets devices round an f32 '{step.op}' differently; "
                    "multiply instead, or set acc_dtype: f64"
                )


def needs_subnormals(reduction: Reduction) -> bool:
    """Whether a device that flushes f32 subnormals would break the promise."""
    single = any(dtype.widened is DType.F32 for dtype in reduction.dtypes)
    return single and reduction.determinism is Determinism.PORTABLE


def _refusal(reason: str) -> SpecError:
    return SpecError(f"determinism 'portable' cannot be promised: {reason}", "determinism")
