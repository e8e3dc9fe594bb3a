"""A user's own combiner. It has no identity, so a state says whether it holds a value."""

from collections.abc import Sequence

from redfarm_compiler.expression import expression_function
from redfarm_compiler.operators.base import Element, Field, Final
from redfarm_compiler.operators.tuples import TupleOperator
from redfarm_compiler.text import Lines
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType
from redfarm_model.expressions.steps import Expression


class Custom(TupleOperator):
    def __init__(self, combiner: Expression, dtype: DType) -> None:
        self._combiner, self._dtype, self._flag = combiner, dtype, dtype.widened.signed
        self.fields = (Field("value", dtype), Field("held", self._flag))
        self.rounds = dtype.is_float

    def starts(self) -> Sequence[float]:
        return 0, 0

    def lift(self, values: Values, element: Element) -> str:
        # A vector's ?: looks at the top bit.
        return self.make(values, [element.value, values.constant(-1, self._flag)])

    def combine_body(self, values: Values) -> Lines:
        pair = {name: (name, self._combiner.dtype) for name in "ab"}
        name = expression_function(values, "combiner", self._combiner, pair)
        both = values.rounded(f"{name}(a.value, b.value)", self._dtype)
        return [
            f"a.value = a.held ? (b.held ? {both} : a.value) : b.value;",
            "a.held |= b.held;",
            "return a;",
        ]

    def finalise(self, values: Values, state: str) -> Sequence[Final]:
        return [Final(f"{state}.value", self._dtype)]
