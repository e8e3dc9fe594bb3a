"""Which sizes, offsets and strides a kernel is checked at. They are the same on every run."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from random import Random

from redfarm_model.expressions.cost import cost_of
from redfarm_model.formulas import Point, Size, evaluate
from redfarm_model.formulas import product as product_of
from redfarm_model.program import Program, Role
from redfarm_model.reduction import Reduction
from redfarm_runner.running.placing import Placement, step_of, strided_inputs, strides_of

SEEDED_POINTS = 8
_FILLED_BYTES, _SEEDED_BYTES = 96 << 10, 512 << 10
"""The most for a point whose free sizes are filled in, and for a seeded one."""
_POINT_BYTES, _ALL_BYTES = 16 << 20, 64 << 20
"""The most for any point, and for all of them. A larger `at` point raises both."""
_FOLD_BYTES, _ROW_ELEMENTS = 4, 4
"""An element counts as so much for each fold, and a row's answer as so many elements."""
_VARIETY, _LARGEST_SEEDED = 8, 4 << 20
"""Where the least point is large, a seeded one may be so many times that, up to so many bytes."""
_MOST_CORNERS = 16
_LONGEST_SKIP = 64


@dataclass(frozen=True)
class Chosen:
    sizes: Point
    why: str


def choose_points(
    reduction: Reduction, boundaries: Sequence[Point], seeded: int = SEEDED_POINTS
) -> tuple[list[Chosen], list[Chosen]]:
    """Those to try, and the ends and boundaries that are too large. A boundary may lack sizes."""
    chooser = _Chooser(reduction)
    wanted = [Chosen(point, "end") for point in chooser.ends()]
    wanted += [Chosen(chooser.filled(point), "boundary") for point in boundaries]
    wanted = [c for at, c in enumerate(wanted) if all(c.sizes != e.sizes for e in wanted[:at])]
    wanted += [Chosen(chooser.seeded(), "seeded") for _ in range(seeded)]
    own = chooser.nbytes(reduction.point)
    most, left = max(_POINT_BYTES, own), max(_ALL_BYTES, 2 * own)
    tried, untried = [], []
    # The smallest first, so that a fault is reported where it is easiest to follow.
    for chosen in sorted(wanted, key=lambda each: chooser.nbytes(each.sizes)):
        nbytes = chooser.nbytes(chosen.sizes)
        if nbytes <= min(most, left) or (chosen.why == "seeded" and nbytes <= _LARGEST_SEEDED):
            tried.append(chosen)
            left -= nbytes
        elif chosen.why != "seeded":
            untried.append(chosen)
    return tried, untried[::-1]


def choose_placement(reduction: Reduction, program: Program, number: int) -> Placement:
    """For the point of this number. An even one has only odd offsets, and gaps after rows."""
    random, odd = Random(number), number % 2 == 0

    def skip(most: int) -> int:
        return random.randrange(1, most + 1, 2) if odd else random.randrange(most + 1)

    offsets = {
        buffer.name: skip(_LONGEST_SKIP) * step_of(reduction, buffer.dtype.itemsize)
        for buffer in program.buffers
        if buffer.role is not Role.SCRATCH
    }
    strides = {}
    for name, tensor in strided_inputs(reduction, program).items():
        order = list(reversed(range(len(tensor.shape) - 1)))
        if number % 3 == 2:
            random.shuffle(order)
        most = max(3, min(tensor.shape[-1], _LONGEST_SKIP))
        gaps = {dimension: skip(most) for dimension in order}
        strides[name] = strides_of(tensor.shape, step_of(reduction, tensor.dtype.itemsize), gaps)
    # At offset 0, a simulator sees a read before the tensor.
    return Placement(dict.fromkeys(offsets, 0) if number % 8 == 7 else offsets, strides)


class _Chooser:
    def __init__(self, reduction: Reduction) -> None:
        self._sizes, self._random = reduction.sizes, Random(0)
        tensors = (*reduction.read_inputs, *reduction.accs, *reduction.outputs)
        self._bytes = [product_of([*tensor.extents, tensor.dtype.itemsize]) for tensor in tensors]
        each = _FOLD_BYTES * len(reduction.folds) + sum(map(cost_of, reduction.expressions))
        kept = (n for axis, n in enumerate(reduction.extents) if axis not in reduction.axes)
        self._work = [
            product_of([each, *reduction.extents]),
            product_of([each, _ROW_ELEMENTS, *kept]),
        ]

    def nbytes(self, point: Point) -> int:
        """Of its tensors, unless the answers take longer: an operation counts as a byte."""
        return max(sum(evaluate(n, point) for n in parts) for parts in (self._bytes, self._work))

    def ends(self) -> Iterator[Point]:
        sizes = self._sizes
        ends = [dict.fromkeys((size.min, size.max)) for size in sizes]
        if prod(map(len, ends)) <= _MOST_CORNERS:
            yield from ({s.name: n for s, n in zip(sizes, c, strict=True)} for c in product(*ends))
        else:
            yield from ({s.name: getattr(s, end) for s in sizes} for end in ("min", "max"))
        for size in sizes:
            near = (size.min, size.min + size.multiple_of, size.max - size.multiple_of, size.max)
            yield from (self.filled({size.name: n}) for n in near if size.allows(n))

    def filled(self, given: Point) -> Point:
        """The other sizes are as large as is cheap, or nearly, and odd: that shows more faults."""
        point = dict(self._drawn(given, _FILLED_BYTES, least=0.7))
        for size in self._sizes:
            odd = point[size.name] - 1 | 1
            if size.name not in given and odd > 1 and size.allows(odd):
                point[size.name] = odd
        return point

    def seeded(self) -> Point:
        smallest = self.nbytes({size.name: size.min for size in self._sizes})
        varied = min(_VARIETY * smallest, _LARGEST_SEEDED)
        return self._drawn({}, max(_SEEDED_BYTES, varied), least=0)

    def _drawn(self, given: Point, nbytes: int, least: float) -> Point:
        """Each free size in turn, evenly over its logarithm, from `least` of the way up."""
        point = {size.name: given.get(size.name, size.min) for size in self._sizes}
        free = [size for size in self._sizes if size.name not in given]
        for size in self._random.sample(free, len(free)):
            values = self._affordable(size, point, nbytes)
            place = (len(values) + 1) ** self._random.uniform(least, 1)
            point[size.name] = values[min(int(place), len(values)) - 1]
        return point

    def _affordable(self, size: Size, point: Point, nbytes: int) -> range:
        """A few at any rate, or a range whose least point is large would have no others."""
        values = range(size.min, size.max + 1, size.multiple_of)
        count = bisect(values, nbytes, key=lambda n: self.nbytes({**point, size.name: n}))
        return values[: max(count, 1 if size.min < _LONGEST_SKIP else _LONGEST_SKIP)]
