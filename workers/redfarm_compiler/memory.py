"""Reading and writing tensors in global memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from redfarm_compiler.frame import Frame
from redfarm_compiler.text import linear, operand
from redfarm_compiler.values import Values, memory_type
from redfarm_model.dtypes import DType
from redfarm_model.target import Family


def row_major(sizes: Sequence[int]) -> list[int]:
    return [prod(sizes[at + 1 :]) if size > 1 else 0 for at, size in enumerate(sizes)]


@dataclass(frozen=True)
class Address:
    """An offset in elements. Each axis has an index and a stride."""

    offset: str
    strides: Sequence[int]

    @staticmethod
    def of(frame: Frame, indices: Sequence[str], strides: Sequence[int], name: str) -> "Address":
        factors = [frame.factor(f"{name}{at}", stride) for at, stride in enumerate(strides)]
        return Address(linear(zip(indices, factors, strict=True)), strides)

    def aligned(self, width: int) -> bool:
        return all(stride % width == 0 for stride in self.strides[:-1])


def parameter(name: str, dtype: DType, *, written: bool = False) -> str:
    return f"global {'' if written else 'const '}{memory_type(dtype)} *restrict {name}"


def load(values: Values, name: str, dtype: DType, address: Address) -> str:
    """In a register's form."""
    if values.width == 1:
        return values.decode(f"{name}[{address.offset}]", dtype)
    pointer = pointer_to(name, address)
    # For NVIDIA, vload is scalar loads; only an aligned cast gives one 128-bit load.
    if values.unit.target.family is Family.GPU and address.aligned(values.width):
        vector = memory_type(dtype) + values.suffix
        return values.decode(f"((global const {vector} *){operand(pointer)})[0]", dtype)
    return values.decode(f"vload{values.width}(0, {pointer})", dtype)


def store(values: Values, name: str, address: Address, stored: str) -> str:
    if values.width == 1:
        return f"{name}[{address.offset}] = {stored};"
    return f"vstore{values.width}({stored}, 0, {pointer_to(name, address)});"


def pointer_to(name: str, address: Address) -> str:
    return name if address.offset == "0" else f"{name} + {address.offset}"
