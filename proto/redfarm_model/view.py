"""Views: reshapes of a reduction's shape, to which a layout applies."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod

from redfarm_model.errors import SpecError
from redfarm_model.names import format_shape
from redfarm_model.reduction import Reduction
from redfarm_model.schedule import Schedule


@dataclass(frozen=True)
class Run:
    """Adjacent axes that are all reduced or all kept, and so act as one."""

    size: int
    reduced: bool


@dataclass(frozen=True)
class Piece:
    """A factor of a run: one step along it is `step` steps along the run."""

    run: int
    size: int
    step: int
    reduced: bool


@dataclass(frozen=True)
class ViewDim:
    """One dimension of a view, made of pieces from the outermost to the innermost."""

    pieces: tuple[Piece, ...]
    last_row: int | None = None
    """Set where a split does not divide: the next dimension's size at this one's last index."""

    @property
    def size(self) -> int:
        return prod(piece.size for piece in self.pieces)

    @property
    def reduced(self) -> bool:
        """A dimension with both roles is kept by the first launch, and left to the second."""
        return all(piece.reduced for piece in self.pieces)


def merge_runs(shape: Sequence[int], axes: Collection[int]) -> tuple[Run, ...]:
    """The fewest dimensions that mean the same reduction."""
    runs: list[Run] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        reduced = axis in axes
        merged = runs.pop().size if runs and runs[-1].reduced == reduced else 1
        runs.append(Run(merged * size, reduced))
    return tuple(runs)


def resolve_view(
    shape: Sequence[int], axes: Collection[int], view: Sequence[int]
) -> tuple[ViewDim, ...]:
    """Matches `view` to the runs of `shape`, from the innermost dimension outwards."""
    runs = merge_runs(shape, axes)
    if tuple(view) == tuple(shape):
        return _unchanged(shape, axes, runs)
    if tuple(view) == tuple(run.size for run in runs):
        return tuple(
            ViewDim((Piece(index, run.size, 1, run.reduced),)) for index, run in enumerate(runs)
        )
    dims = _reshaped(runs, view) if min([*view, *shape], default=1) > 0 else None
    if dims is None:
        raise SpecError(
            f"view {format_shape(view)} is not a reshape of {format_shape(shape)}: a view may "
            "merge adjacent dimensions or split one, and only a reduced dimension may be split "
            "unevenly, into ceil(n / k) x k",
            "view",
        )
    return dims


def check_schedule(reduction: Reduction, schedule: Schedule) -> None:
    """Refuses a schedule that no device could apply to this reduction."""
    if reduction.threads:
        reduction.threads.check_schedule(schedule)
    shape, axes = reduction.shape, reduction.axes
    view = shape if schedule.view is None else schedule.view
    dims = resolve_view(shape, axes, view)
    if layout := schedule.layout:
        if layout.rank != len(dims):
            applies_to = "shape" if schedule.view is None else "view"
            raise SpecError(
                f"the layout has rank {layout.rank}, but the {applies_to} {format_shape(view)} "
                f"has rank {len(dims)}",
                "layout",
            )
        layout.check_reduced([index for index, dim in enumerate(dims) if dim.reduced])


_NO_RUN = -1


def _unchanged(
    shape: Sequence[int], axes: Collection[int], runs: Sequence[Run]
) -> tuple[ViewDim, ...]:
    dims = []
    run, step = len(runs) - 1, 1
    for axis, size in reversed(list(enumerate(shape))):
        reduced = axis in axes
        if size != 1 and runs[run].reduced != reduced:
            run, step = run - 1, 1
        dims.append(ViewDim((Piece(_NO_RUN if size == 1 else run, size, step, reduced),)))
        step *= size
    return tuple(reversed(dims))


def _reshaped(runs: Sequence[Run], view: Sequence[int]) -> tuple[ViewDim, ...] | None:
    dims = []
    run, step, left = len(runs), 1, 1
    last_row = None
    for size in reversed(view):
        if last_row is not None and size != left:
            return None
        pieces: list[Piece] = []
        uneven = None
        while size > 1:
            if left == 1:
                if run == 0:
                    return None
                run, step, left = run - 1, 1, runs[run - 1].size
            taken = min(size, left)
            if left % taken and runs[run].reduced:
                uneven = left % taken * prod(piece.size for piece in pieces)
            elif left % taken or size % taken:
                return None
            pieces.append(Piece(run, taken, step, runs[run].reduced))
            size, step, left = size // taken, step * taken, -(-left // taken)
        dims.append(ViewDim(tuple(reversed(pieces)) or (Piece(_NO_RUN, 1, 1, True),), last_row))
        last_row = uneven
    return tuple(reversed(dims)) if (run, left) == (0, 1) else None
