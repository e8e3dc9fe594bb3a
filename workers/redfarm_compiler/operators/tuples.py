"""Operators whose state has several fields, and whose steps are C functions."""

from abc import abstractmethod
from collections.abc import Sequence

from redfarm_compiler.operators.base import Batch, Operator
from redfarm_compiler.text import Lines, statement
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType


def each_element(batch: Batch, body: Lines, first: int = 0) -> Lines:
    return ["#pragma unroll", *statement(f"for (int k = {first}; k < {batch.count}; k++)", body)]


class TupleOperator(Operator):
    combine_comment = ""

    @abstractmethod
    def starts(self) -> Sequence[float]:
        """The identity's value for each field."""

    @abstractmethod
    def combine_body(self, values: Values) -> Lines:
        """The body of a function of the states `a` and `b`."""

    def identity(self, values: Values) -> str:
        pairs = zip(self.starts(), self.fields, strict=True)
        members = [values.constant(start, field.dtype) for start, field in pairs]
        body = [f"return {self.make(values, members)};"]
        return f"{self.helper(values, 'identity', 'void', body)}()"

    def combine(self, values: Values, left: str, right: str) -> str:
        state, body = self.type(values), self.combine_body(values)
        name = self.helper(values, "combine", f"{state} a, {state} b", body, self.combine_comment)
        return f"{name}({left}, {right})"

    def batch_step(
        self, values: Values, state: str, batch: Batch, dtype: DType, body: Lines, comment: str
    ) -> str:
        """Folds the batch by a function of the state `s` and the array `x`."""
        kind, name = self.type(values), f"step{values.suffix}_by{batch.count}"
        values.unit.function(kind, name, f"{kind} s, {values.type(dtype)} *x", body, comment)
        return f"{state} = {name}({state}, {batch.name});"

    def helper(
        self, values: Values, name: str, parameters: str, body: Sequence[str], comment: str = ""
    ) -> str:
        """Defines a function that returns a state."""
        name += values.suffix
        return values.unit.function(self.type(values), name, parameters, body, comment)
