"""Probes for mean, var, std and logsumexp."""

from collections.abc import Iterator
from functools import partial
from math import inf, log, nan

import numpy as np

from redfarm_proto.arrays import Array
from redfarm_runner.arrays.convert import float_info
from redfarm_runner.verify.matrix import Block
from redfarm_runner.verify.probes.arithmetic import sums
from redfarm_runner.verify.probes.drift import drift_probes
from redfarm_runner.verify.probes.maker import ProbeMaker, whole_range
from redfarm_runner.verify.probes.patterns import Dense, Probe
from redfarm_runner.verify.probes.varied_inputs import countable_contrast, varied_inputs

_FAR = 1000  # exp overflows even f64 here
_SMALL = 2.0**-12
_AWKWARD = (7654321, 0.1, -1 / 3, 1.9999)
"""Constants of which a rounded total, divided by its count, often misses the constant."""


def means(make: ProbeMaker) -> Iterator[Probe]:
    make = make.with_nearest_values(make.acc_dtype.widened)
    yield from sums(make)
    if not make.can_steer:
        return
    out_dtype = make.reduction.out_dtype
    if make.conditions.loose or not (
        make.is_direct and out_dtype.is_float and out_dtype.bits >= 32
    ):
        yield from _single_elements(make)  # a sum's probes are lost in such a mean
    # A mean is kept within its row's least and largest, which here one element alone sets.
    for value in (1, -1):
        yield from make.sweep(0, value, covers=False)
    yield from _ends_of_the_range(make, squares=False)


def spreads(make: ProbeMaker) -> Iterator[Probe]:
    """var and std."""
    make = make.with_nearest_values(make.acc_dtype.widened)
    acc = make.acc(0)
    yield from varied_inputs(make, acc, countable_contrast(make, 0, 1))
    if not make.can_steer:
        return
    if make.conditions.loose:  # As far from zero as a plain sum stays exact, and so its mean.
        near = min(whole_range(make.dtype), whole_range(make.acc_dtype) / make.matrix.columns, 1e9)
        yield make.mixture(near // 2, near // 2 + 1, acc)
    yield from _single_elements(make)
    # Neighbours whose squares' difference is lost in the type that is folded.
    far = min(whole_range(make.dtype), whole_range(make.acc_dtype), 2.0**50) // 2 - 3
    if not make.dtype.is_float:
        far = min(far, make.dtype.integer_range[-1] - 1)
    yield from make.specials([(far, far), (far, far + 1), (inf, inf)])
    yield make.planted(far, 0, make.positions.first())
    yield make.mixture(far, far + 1, acc)
    if make.budget.dense(1, cost=4):
        yield make.mixture(-1, 1, acc, exact=True)
        if make.is_direct and make.dtype.is_float and not make.conditions.loose:
            yield Dense("values of many sizes", partial(_of_many_sizes, make), acc)
            # An error that is a rounding of 1 would be all of this spread.
            spread = max(float(float_info(make.dtype).eps), 2.0**-14)
            yield make.mixture(_SMALL, _SMALL * (1 + spread), acc)
    yield from _ends_of_the_range(make, squares=True)
    yield from drift_probes(make)


def exponentials(make: ProbeMaker) -> Iterator[Probe]:
    make = make.with_nearest_values(make.acc_dtype.widened)
    yield from varied_inputs(make, make.acc(0), countable_contrast(make, -inf, 1))
    if not make.can_steer:
        return
    yield from make.sweep(-inf, 0, covers=False)
    # One element in m moves the result by 1 / m, and the result is about log(m).
    yield make.windows(-inf, 0, make.countable(8 * make.conditions.depth + 16) / 4)
    pairs = [(_FAR, _FAR + 8), (-_FAR, -_FAR), (-_FAR, _FAR), (-inf, -inf), (inf, inf)]
    pairs += [(0, 0), (inf, nan), (-inf, nan), (-inf, inf), *make.far_rows()]
    pairs += [(-gap, 0) for gap in (12, 20, 64)]  # results near zero, which 1 + rest would lose
    yield from make.specials([*pairs, *((0, value) for value in make.extremes())])
    yield make.mixture(_FAR, _FAR - 4, make.acc(0))
    # The others weigh about as much as the peak, so an error in any exponential shows.
    yield from make.sweep(-log(make.matrix.columns) - 0.3, 0, covers=False)


def _of_many_sizes(make: ProbeMaker, block: Block) -> Array:
    """Partial results then count in different units."""
    exponents = make.random.integers(-6, 7, block.size, np.int8)
    values: Array = np.ldexp(make.random.random(block.size, np.float32), exponents)
    return values


def _single_elements(make: ProbeMaker) -> Iterator[Probe]:
    # So large that one such element shows in the mean and the variance, even in f16.
    large = 2 ** min(make.matrix.columns.bit_length() // 2, 14)
    yield from make.sweep(0, large, covers=False)
    yield make.windows(0, large, make.countable(make.conditions.depth + 16))
    yield from make.specials((0, value) for value in (-1, *make.extremes()))


def _ends_of_the_range(make: ProbeMaker, *, squares: bool) -> Iterator[Probe]:
    """Rows whose results are in range, though their totals, or their `squares`, are not."""
    pairs = [(constant, constant) for constant in _AWKWARD]
    infos = [float_info(dtype) for dtype in (make.dtype, make.acc_dtype) if dtype.is_float]
    huge = min(float(info.max) for info in infos)
    if not make.is_direct:  # The input that comes nearest to it might overflow.
        huge *= 0.875
    tiny = max(float(info.smallest_normal) for info in infos)
    if not make.elements.flushes:  # an element that is divided before it is added is lost here
        least = 3 * max(float(info.smallest_subnormal) for info in infos)
        pairs.append((least, least))
    if np.finfo(make.conditions.widened_format.wide).max > huge:  # else the reference overflows
        pairs += [(huge, huge)]
        if squares:
            pairs += [(-huge, huge), (0, huge), (0, 1.5 * huge**0.5), (0, tiny**0.5 / 1e4)]
        low, high = (-0.7 * huge**0.5, 0.7 * huge**0.5) if squares else (huge / 3, huge)
        if make.budget.dense(1, cost=4):
            yield make.mixture(low, high, make.acc(0))
    yield from make.specials(pairs)
