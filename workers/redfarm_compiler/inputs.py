"""The first launch's source: the job's input."""

from collections.abc import Sequence
from dataclasses import dataclass

from redfarm_compiler.frame import Frame
from redfarm_compiler.memory import Address, load, parameter, row_major
from redfarm_compiler.operators.base import Element
from redfarm_compiler.text import Lines
from redfarm_compiler.values import Values
from redfarm_model.reduction import Reduction
from redfarm_model.view import ViewDim, merge_runs


@dataclass(frozen=True)
class Inputs:
    reduction: Reduction
    dims: Sequence[ViewDim]

    @property
    def parameters(self) -> dict[str, str]:
        return {t.name: parameter(t.name, t.dtype) for t in self.reduction.inputs}

    def fold(self, frame: Frame, values: Values, state: str, indices: Sequence[str]) -> Lines:
        reduction = self.reduction
        (tensor,) = reduction.inputs
        runs = row_major([run.size for run in merge_runs(reduction.shape, reduction.axes)])
        innermost = [dim.pieces[-1] for dim in self.dims]
        strides = [runs[p.run] * p.step if p.size > 1 else 0 for p in innermost]
        address = Address.of(frame, indices, strides, "STRIDE")
        value = load(values, tensor.name, tensor.dtype, address)
        element = Element(values.convert(value, tensor.dtype, reduction.acc_dtype))
        return [frame.operator.step(values, state, element)]
