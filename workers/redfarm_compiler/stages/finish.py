"""Stage 5: fold in `acc` exactly once, finalise, convert, and store from one replica."""

import re
from dataclasses import dataclass

from redfarm_compiler.ends import Sink
from redfarm_compiler.frame import Frame
from redfarm_compiler.memory import Address, load, parameter, row_major, store
from redfarm_compiler.operators.base import Element, Final
from redfarm_compiler.text import Lines, block, guarded, linear, operand, statement
from redfarm_compiler.values import Values
from redfarm_model.dtypes import DType
from redfarm_model.reduction import AccForm, Reduction, TensorType


@dataclass(frozen=True)
class Outputs:
    """The last launch's sink."""

    reduction: Reduction

    @property
    def parameters(self) -> dict[str, str]:
        reduction = self.reduction
        acc = {t.name: parameter(t.name, t.dtype) for t in reduction.accs}
        return acc | {t.name: parameter(t.name, t.dtype, written=True) for t in reduction.outputs}

    @property
    def every_thread(self) -> bool:
        return self.reduction.threads is not None

    def comment(self, frame: Frame) -> str:
        folding = "" if self.reduction.acc is AccForm.NONE else "fold in acc, and "
        if self.reduction.acc_index is not AccForm.NONE:
            folding = "fold in acc at index -1, which stands for acc_index, and "
        storing = "store from one replica" if frame.owners(across_subgroups=True) else "store"
        return f"Finish: {folding}{'store from every thread' if self.every_thread else storing}."

    def write(self, frame: Frame, values: Values, state: str) -> Lines:
        reduction, axes = self.reduction, frame.tiling.axes
        strides = row_major([a.size if self.every_thread or not a.reduced else 1 for a in axes])
        address = Address.of(frame, [f"i{axis.number}" for axis in axes], strides, "OUT_STRIDE")
        operator, lines = frame.operator, []
        accs = [_load_acc(values, tensor, address) for tensor in reduction.accs]
        if accs:
            # An initial pair stands before every element.
            index = values.constant(-1, operator.index_dtype) if operator.index_dtype else ""
            lines.append(operator.step(values, state, Element(accs[0], index)))
        finals = list(operator.finalise(values, state))
        if reduction.acc_index is not AccForm.NONE:
            finals[0] = _index_or_initial(values, finals[0], accs[1], reduction.out_dtype)
        stores = [
            store(values, t.name, address, values.stored(final.value, final.dtype, t.dtype))
            for t, final in zip(reduction.outputs, finals, strict=True)
        ]
        return lines + (_from_every_thread(frame, stores) if self.every_thread else stores)


def _load_acc(values: Values, tensor: TensorType, address: Address) -> str:
    if tensor.shape:
        return load(values, tensor.name, tensor.dtype, address)
    return values.splat(values.scalar.decode(f"{tensor.name}[0]", tensor.dtype), tensor.dtype)


def _index_or_initial(values: Values, index: Final, initial: str, dtype: DType) -> Final:
    is_initial = values.mask(f"{index.value} < 0", index.dtype, dtype)
    found = values.convert(index.value, index.dtype, dtype)
    return Final(f"{is_initial} ? {initial} : {found}", dtype)


def _from_every_thread(frame: Frame, stores: Lines) -> Lines:
    (axis,) = frame.tiling.reduced
    index, first, size = f"i{axis.number}", linear(frame.place(axis)), frame.size(axis)
    if axis.tiles > 1:
        step = frame.constant(f"TILE{axis.number}", axis.tile)
        return statement(
            f"for ({frame.index} {index} = {first}; {index} < {size}; {index} += {step})", stores
        )
    stores = [re.sub(rf"\b{index}\b", operand(first), line) for line in stores]
    return guarded([f"{first} < {size}"] if axis.tile > axis.size else [], stores)


def write_results(frame: Frame, sink: Sink, vectors: str | None) -> Lines:
    """Hands `partial` to the sink, or the vector accumulator named by `vectors`."""
    slots, kept = frame.slots, frame.tiling.kept
    loops = slots.held if vectors else slots.scalars
    values, state = (frame.vector, vectors) if vectors else (frame.scalar, frame.partial)
    body = sink.write(frame, values, state)
    tests = {axis: f"i{axis.number} < {frame.size(axis)}" for axis in kept if frame.overhangs(axis)}
    slotted = [axis for axis in kept if slots.vary(axis)]
    body = guarded([tests.pop(axis) for axis in slotted if axis in tests], body)
    body = frame.loops(loops, frame.with_indices(slotted, loops, body), hot=bool(vectors))
    owners = [] if sink.every_thread else frame.owners(across_subgroups=True)
    conditions = [*owners, *tests.values()]
    if slotted and not loops and not conditions:
        body = block("", body)  # the thread stage may have declared the same indices
    return [f"// {sink.comment(frame)}", *guarded(conditions, body)]
