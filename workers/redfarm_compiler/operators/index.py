"""argmin and argmax: the best value so far, and where it stands."""

import math
from collections.abc import Sequence

from redfarm_compiler.operators.base import Element, Field, Final
from redfarm_compiler.operators.tuples import TupleOperator
from redfarm_compiler.text import Lines
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.reduction import Reduction, Ties


class BestIndex(TupleOperator):
    def __init__(self, reduction: Reduction) -> None:
        self._dtype = dtype = reduction.acc_dtype
        self._largest, self._first = reduction.kind is Kind.ARGMAX, reduction.ties is Ties.FIRST
        # With fields of one width, one vector comparison selects both.
        self._value = dtype.widened if dtype.is_float or dtype.bits >= 32 else DType.I32
        narrow = self._value.bits == 32 and reduction.reduced_count < 1 << 31
        self.index_dtype = self._index = DType.I32 if narrow else DType.I64
        self.fields = (Field("value", self._value), Field("index", self._index))
        nan = "NaN wins, and " * dtype.is_float
        self.combine_comment = (
            f"As in NumPy, {nan}zeros tie. A tie goes to the {reduction.ties} index."
        )

    def starts(self) -> Sequence[float]:
        bounds = (-math.inf, math.inf) if self._value.is_float else self._value.integer_range
        loses_ties = self._index.integer_range[-1] if self._first else -1
        return bounds[0 if self._largest else -1], loses_ties

    def lift(self, values: Values, element: Element) -> str:
        value = values.convert(element.value, self._dtype, self._value)
        return self.make(values, [value, element.index])

    def combine_body(self, values: Values) -> Lines:
        mask, order = self._value.signed, "<" if self._first else ">"
        preferred = values.mask(f"b.index {order} a.index", self._index, self._value)
        ahead, level = f"b.value {'>' if self._largest else '<'} a.value", "b.value == a.value"
        if self._value.is_float:
            ahead += " || (isnan(b.value) && !isnan(a.value))"
            level += " || isnan(b.value)"
        for_index = values.mask("wins", mask, self._index)
        members = ["wins ? b.value : a.value", f"{for_index} ? b.index : a.index"]
        return [
            f"const {values.type(mask)} ahead = {ahead};",
            f"const {values.type(mask)} wins = ahead || (({level}) && {preferred});",
            f"return {self.make(values, members)};",
        ]

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(f"{state}.index", self._index), Final(f"{state}.value", self._value)]
