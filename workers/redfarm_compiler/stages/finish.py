"""Stage 5: fold in `acc` exactly once, finalise, convert, and store from one replica."""

import re
from dataclasses import dataclass

from redfarm_compiler.ends import Sink
from redfarm_compiler.frame import Frame
from redfarm_compiler.memory import Address, load, parameter, row_major, store
from redfarm_compiler.operators.base import Element
from redfarm_compiler.text import Lines, block, guarded, linear, operand, statement
from redfarm_compiler.values import Values
from redfarm_model.reduction import AccForm, Reduction


@dataclass(frozen=True)
class Outputs:
    """The last launch's sink."""

    reduction: Reduction

    @property
    def parameters(self) -> dict[str, str]:
        reduction = self.reduction
        acc = (
            {} if reduction.acc is AccForm.NONE else {"acc": parameter("acc", reduction.acc_dtype)}
        )
        return acc | {t.name: parameter(t.name, t.dtype, written=True) for t in reduction.outputs}

    @property
    def every_thread(self) -> bool:
        return self.reduction.threads is not None

    def comment(self, frame: Frame) -> str:
        folding = "" if self.reduction.acc is AccForm.NONE else "fold in acc, and "
        storing = "store from one replica" if frame.owners(across_subgroups=True) else "store"
        return f"Finish: {folding}{'store from every thread' if self.every_thread else storing}."

    def write(self, frame: Frame, values: Values, state: str) -> Lines:
        reduction, axes = self.reduction, frame.tiling.axes
        strides = row_major([a.size if self.every_thread or not a.reduced else 1 for a in axes])
        address = Address.of(frame, [f"i{axis.number}" for axis in axes], strides, "OUT_STRIDE")
        lines = []
        if reduction.acc is not AccForm.NONE:
            dtype = reduction.acc_dtype
            if reduction.acc is AccForm.ARRAY:
                acc = load(values, "acc", dtype, address)
            else:
                acc = values.splat(values.scalar.decode("acc[0]", dtype), dtype)
            lines.append(frame.operator.step(values, state, Element(acc)))
        finals = frame.operator.finalise(values, state)
        stores = [
            store(values, t.name, address, values.stored(final.value, final.dtype, t.dtype))
            for t, final in zip(reduction.outputs, finals, strict=True)
        ]
        return lines + (_from_every_thread(frame, stores) if self.every_thread else stores)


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
