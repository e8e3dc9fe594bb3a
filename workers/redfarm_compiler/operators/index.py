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
        # The worst value wins only if every element has it, and then index 0 is the first.
        return bounds[0 if self._largest else -1], 0 if self._first else -1

    def lift(self, values: Values, element: Element) -> str:
        value = values.convert(element.value, self._dtype, self._value)
        return self.make(values, [value, element.index])

    def step(self, values: Values, state: str, element: Element) -> str:
        if not element.ascending:
            return super().step(values, state, element)
        ahead, behind = (">", "<") if self._largest else ("<", ">")
        if not self._value.is_float:
            wins = f"b.value {ahead}{'' if self._first else '='} a.value"
        elif self._first:
            wins = f"!(b.value {behind}= a.value) && !isnan(a.value)"
        else:
            wins = f"b.value {ahead}= a.value || isnan(b.value)"
        kind, why = self.type(values), "b comes after a, which settles a tie."
        name = self.helper(values, "follow", f"{kind} a, {kind} b", self._pick(values, wins), why)
        return f"{state} = {name}({state}, {self.lift(values, element)});"

    def combine_body(self, values: Values) -> Lines:
        mask, order = self._value.signed, "<" if self._first else ">"
        preferred = values.mask(f"b.index {order} a.index", self._index, self._value)
        ahead, level = f"b.value {'>' if self._largest else '<'} a.value", "b.value == a.value"
        if self._value.is_float:
            ahead += " || (isnan(b.value) && !isnan(a.value))"
            level += " || isnan(b.value)"
        return [
            f"const {values.type(mask)} ahead = {ahead};",
            *self._pick(values, f"ahead || (({level}) && {preferred})"),
        ]

    def _pick(self, values: Values, wins: str) -> Lines:
        mask = self._value.signed
        for_index = values.mask("wins", mask, self._index)
        members = ["wins ? b.value : a.value", f"{for_index} ? b.index : a.index"]
        return [
            f"const {values.type(mask)} wins = {wins};",
            f"return {self.make(values, members)};",
        ]

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(f"{state}.index", self._index), Final(f"{state}.value", self._value)]
