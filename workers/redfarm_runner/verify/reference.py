"""The right answers for a reduction, a band of outputs at a time."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.reduction import Reduction
from redfarm_proto.arrays import Array
from redfarm_runner.convert import convert
from redfarm_runner.verify.answers import Answer
from redfarm_runner.verify.arithmetic import FloatProduct, FloatSum, Format
from redfarm_runner.verify.holders import Holders
from redfarm_runner.verify.matrix import Matrix
from redfarm_runner.verify.operators import FloatExtreme, IntegerFold, Operator

Answers = Iterator[tuple[range, Answer]]


class Reference:
    """`depth` is the plan's fold depth, or None for data whose every partial sum is exact."""

    def __init__(self, reduction: Reduction, depth: int | None, flushes: bool = False) -> None:
        self.holders = Holders(reduction)
        self.reduction = reduction = reduction.grouped
        self.matrix = Matrix(reduction.shape, reduction.axes)
        self.flushes = flushes and reduction.acc_dtype is not DType.F64
        self._operator = _operator(reduction.kind, reduction.acc_dtype, depth, self.flushes)

    def answers(self, tensors: Mapping[str, Array]) -> Answers:
        """`tensors` has the inputs by name, and "acc" if the reduction takes one."""
        x = tensors[self.reduction.inputs[0].name]
        for rows, blocks in self.matrix.bands():
            values = (self.matrix.read(x, block) for block in blocks)
            yield rows, self.fold(rows, values, tensors.get("acc"))

    def fold(self, rows: range, blocks: Iterable[Array], acc: Array | None = None) -> Answer:
        """The answer for these outputs, if their elements were the rows of `blocks`."""
        if acc is not None:
            start = np.broadcast_to(acc.reshape(-1, 1), (self.matrix.rows, 1))
            blocks = chain(blocks, [start[rows.start : rows.stop]])
        folded = (convert(block, self.reduction.acc_dtype) for block in blocks)
        with np.errstate(all="ignore"):
            return self._operator.fold(len(rows), folded).converted(self.reduction.out_dtype)


def _operator(kind: Kind, dtype: DType, depth: int | None, flushes: bool) -> Operator:
    if dtype.is_float:
        if kind is Kind.ADD:
            return FloatSum(Format(dtype, flushes), depth)
        if kind is Kind.MUL:
            return FloatProduct(Format(dtype, flushes))
        return FloatExtreme(
            dtype,
            largest=kind in (Kind.MAXIMUMF, Kind.MAXNUMF),
            ignores_nan=kind in (Kind.MINNUMF, Kind.MAXNUMF),
        )
    signed, unsigned = dtype.signed, dtype.unsigned
    all_ones = 1 if dtype is DType.BOOL else unsigned.integer_range[-1]
    folds: dict[Kind, tuple[np.ufunc, int, DType]] = {
        Kind.ADD: (np.add, 0, unsigned),
        Kind.MUL: (np.multiply, 1, unsigned),
        Kind.AND: (np.bitwise_and, all_ones, unsigned),
        Kind.OR: (np.bitwise_or, 0, unsigned),
        Kind.XOR: (np.bitwise_xor, 0, unsigned),
        Kind.MINSI: (np.minimum, signed.integer_range[-1], signed),
        Kind.MAXSI: (np.maximum, signed.integer_range[0], signed),
        Kind.MINUI: (np.minimum, all_ones, unsigned),
        Kind.MAXUI: (np.maximum, 0, unsigned),
    }
    ufunc, identity, reading = folds[kind]
    return IntegerFold(ufunc, identity, dtype, reading)
