"""What is folded, apart from how the work is spread."""

from collections.abc import Callable

from redfarm_compiler.operators.base import Operator
from redfarm_compiler.operators.combining import FloatExtreme, Infix, IntegerExtreme
from redfarm_compiler.operators.custom import Custom
from redfarm_compiler.operators.index import BestIndex
from redfarm_compiler.operators.portable import PortableSum
from redfarm_compiler.operators.statistics import LogSumExp, Mean, Variance
from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.reduction import AccForm, Determinism, Reduction

_STATISTICS: dict[Kind, Callable[[Reduction], Operator]] = {
    Kind.MEAN: Mean,
    Kind.VAR: Variance,
    Kind.STD: Variance,
    Kind.LOGSUMEXP: LogSumExp,
}


def operator_for(reduction: Reduction) -> Operator:
    kind, dtype = reduction.kind, reduction.acc_dtype
    portable = reduction.determinism is Determinism.PORTABLE
    if reduction.combine:
        return Custom(reduction.combine, dtype)
    if portable and dtype.is_float and kind in (Kind.ADD, Kind.MEAN):
        return PortableSum(reduction)
    if kind.finds_index:
        return BestIndex(reduction)
    if kind.is_statistic:
        return _STATISTICS[kind](reduction)
    if kind.startswith(("min", "max")):
        if dtype.is_float:
            return FloatExtreme(kind, _compared_type(reduction))
        return IntegerExtreme(kind, dtype)
    return Infix(kind, dtype)


def _compared_type(reduction: Reduction) -> DType:
    """Widening changes no order, so 16-bit floats are compared as they lie in memory."""
    stored = reduction.inputs[0].dtype
    unchanged = reduction.map is None and reduction.acc is AccForm.NONE
    widened = stored.is_half and reduction.acc_dtype is DType.F32
    return stored if unchanged and widened else reduction.acc_dtype
