"""How a reduction is spread over a device."""

from dataclasses import dataclass
from enum import StrEnum

from redfarm_model.errors import SpecError
from redfarm_model.layout import Layout


class Rung(StrEnum):
    """How lanes exchange values, from the highest rung to the lowest."""

    BUILTIN = "builtin"
    SHUFFLE = "shuffle"
    LOCAL = "local"

    @property
    def depth(self) -> int:
        return list(Rung).index(self)


class Staging(StrEnum):
    """How the partials in local memory are folded."""

    SERIAL = "serial"
    CLUSTER = "cluster"


_LARGEST = {"subgroup_size": 1024, "unroll": 64, "split": 1 << 20}


@dataclass(frozen=True)
class Schedule:
    """What is None is chosen by the compiler. In a plan, nothing is None."""

    view: tuple[int, ...] | None = None
    layout: Layout | None = None
    subgroup_size: int | None = None
    unroll: int | None = None
    split: int | None = None
    staging: Staging | None = None
    lanes: Rung = Rung.BUILTIN

    def __post_init__(self) -> None:
        for name, largest in _LARGEST.items():
            value = getattr(self, name)
            if value is not None and not 1 <= value <= largest:
                raise SpecError(f"{name} must be from 1 to {largest}, not {value}", name)
        if self.layout and self.subgroup_size:
            self.layout.check_lanes(self.subgroup_size)
