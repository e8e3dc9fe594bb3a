"""Reductions among threads, after which every thread holds its group's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import prod

from redfarm_model.errors import SpecError
from redfarm_model.layout import LARGEST_SUBGROUP, is_power_of_two
from redfarm_model.names import format_shape
from redfarm_model.schedule import Schedule


class Scope(StrEnum):
    TENSOR = "tensor"
    SUBGROUP = "subgroup"
    WORKGROUP = "workgroup"


@dataclass(frozen=True)
class Cluster:
    """Lanes that reduce together: `size` of them, `stride` apart."""

    size: int
    stride: int = 1

    @property
    def span(self) -> int:
        return self.size * self.stride


@dataclass(frozen=True)
class Threads:
    """Which threads reduce together. In the work-group scope, the cluster is all of them."""

    scope: Scope
    subgroup_size: int | None
    cluster: Cluster

    def grouped_shape(self, shape: Sequence[int]) -> tuple[int, int, int, int]:
        """The operand as a tensor whose axis 1 is reduced, with the vector last."""
        return (
            shape[0] // self.cluster.span,
            self.cluster.size,
            self.cluster.stride,
            prod(shape[1:]),
        )

    def check_schedule(self, schedule: Schedule) -> None:
        for field in ("view", "layout", "unroll", "split"):
            if getattr(schedule, field) is not None:
                raise SpecError(
                    f"{field} does not go with scope '{self.scope}', where each thread holds one "
                    "row of the operand; leave it out",
                    field,
                )
        size = schedule.subgroup_size
        if self.scope is Scope.WORKGROUP and size and not is_power_of_two(size):
            raise SpecError(f"subgroup_size must be a power of two, not {size}", "subgroup_size")


def define_threads(
    scope: Scope, shape: Sequence[int], subgroup_size: int | None, cluster: Cluster | None
) -> Threads | None:
    """None for the tensor scope."""
    if cluster and scope is not Scope.SUBGROUP:
        raise SpecError(f"cluster needs scope: subgroup, not '{scope}'", "cluster")
    if scope is Scope.TENSOR:
        return None
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise SpecError(
            f"with scope '{scope}', shape is [threads] or [threads, n], each at least 1, "
            f"not {format_shape(shape)}",
            "shape",
        )
    if scope is Scope.WORKGROUP:
        return Threads(scope, None, Cluster(shape[0]))
    size = shape[0] if subgroup_size is None else subgroup_size
    if not 1 <= size <= LARGEST_SUBGROUP or shape[0] % size:
        raise SpecError(
            f"{shape[0]} threads cannot be whole sub-groups of {size}; give a subgroup_size up to "
            f"{LARGEST_SUBGROUP} that divides the thread count",
            "shape" if subgroup_size is None else "subgroup_size",
        )
    if cluster:
        _check_cluster(cluster, size)
    return Threads(scope, size, cluster or Cluster(size))


def _check_cluster(cluster: Cluster, subgroup_size: int) -> None:
    for name, value in (("size", cluster.size), ("stride", cluster.stride)):
        if not is_power_of_two(value):
            message = f"the cluster's {name} must be a power of two, not {value}"
            raise SpecError(message, f"cluster.{name}")
    if subgroup_size % cluster.span:
        raise SpecError(
            f"the cluster spans {cluster.span} lanes (size {cluster.size} x stride "
            f"{cluster.stride}), which must divide the sub-group size ({subgroup_size})",
            "cluster",
        )
