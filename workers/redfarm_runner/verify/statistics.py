"""The reference for mean, var, std and logsumexp."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import log, log2

import numpy as np

from redfarm_proto.arrays import Array
from redfarm_runner.convert import convert
from redfarm_runner.verify.answers import Bounded
from redfarm_runner.verify.arithmetic import Format, RunningSum
from redfarm_runner.verify.doubts import Ends
from redfarm_runner.verify.spans import Span
from redfarm_runner.verify.terms import Operator, Terms

# In units of rounding. OpenCL allows 2.5 ulps for a division and 3 for exp, log and sqrt.
_DIVISION = 6  # with the rounding of the divisor
_FUNCTION = 6
_BATCH = 16  # so many elements may be taken at once, as squares about the first of them


def divided(total: Bounded, divisor: float, form: Format) -> Bounded:
    low, high = (end.astype(form.wide) / divisor for end in (total.low, total.high))
    slack = form.wide((_DIVISION + 1) * form.unit)
    low = np.minimum(low * (1 - slack), low * (1 + slack)) - 3 * form.underflow * (low != 0)
    high = np.maximum(high * (1 - slack), high * (1 + slack)) + 3 * form.underflow * (high != 0)
    nan = total.nan
    if not divisor:  # 0 / 0 is NaN, and any other quotient is infinite
        nan = nan | (total.low <= 0)
        low = high
    quotient = replace(total, low=low, high=high, nan=nan, error=(high - low) / 2)
    return quotient.converted(form.dtype)


@dataclass(frozen=True)
class Mean:
    total: Operator
    count: int
    format: Format

    def fold(self, rows: int, blocks: Iterable[Terms]) -> Bounded:
        total = self.total.fold(rows, blocks)
        assert isinstance(total, Bounded)
        return divided(total, self.count, self.format)


class _Spread:
    """Each row's moments about a centre, which is near its first elements."""

    def __init__(self, rows: int, form: Format) -> None:
        self._form, self.centre = form, np.zeros((rows, 1), form.wide)
        self.linear, self.square, self.distance, self.doubt = np.zeros((4, rows), form.wide)
        self.least, self.most = np.full((2, rows), [[np.inf], [-np.inf]], form.wide)
        self.must_be_nan, self.may_be_nan = np.zeros((2, rows), np.bool_)
        self.widest = self.merges = 0

    def take(self, block: Terms) -> None:
        form = self._form
        if isinstance(span := block.values, Span):
            low, high = convert(span.low, form.dtype), convert(span.high, form.dtype)
            self.may_be_nan |= span.nan.any(axis=-1)
            self.doubt += _squares(np.subtract(high, low, dtype=form.wide)) * block.repeats
        else:
            low = high = convert(span, form.dtype)
        self.least = np.minimum(self.least, low.min(axis=1))
        self.most = np.maximum(self.most, high.max(axis=1))
        if not (np.isfinite(self.least) & np.isfinite(self.most)).all():
            self.must_be_nan |= (np.isnan(low) | np.isinf(low) & (low == high)).any(axis=1)
        if not self.merges:
            self.centre = low.mean(axis=1, dtype=form.wide, keepdims=True)
        deviations = low - self.centre
        self.linear += deviations.sum(axis=1) * block.repeats
        self.square += _squares(deviations) * block.repeats
        self.distance += np.abs(deviations, out=deviations).sum(axis=1) * block.repeats
        self.widest, self.merges = max(self.widest, low.shape[1]), self.merges + 1


def _squares(values: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", values, values)
    return squares


@dataclass(frozen=True)
class Variance:
    """The bound is that of Chan's merge of small batches, whose means are kept as offsets.

    It depends on the elements' spread and not on their distance from zero.
    """

    format: Format
    count: int
    ddof: float
    depth: int
    sum_depth: int | None
    """As for FloatSum."""
    root: bool
    exact_elements: bool

    def fold(self, rows: int, blocks: Iterable[Terms]) -> tuple[Bounded, Bounded]:
        """The result, and the mean."""
        form, spread, ends = self.format, _Spread(rows, self.format), Ends(rows)
        running = RunningSum(rows if self.exact_elements else 2 * rows, form)
        for block in blocks:
            spread.take(block)
            running.take(block if self.exact_elements else ends.stacked(block))
        total = running.bounded(self.sum_depth)
        mean = divided(total if self.exact_elements else ends.hull(total), self.count, form)
        if not self.count:
            return mean, mean
        result = divided(self._squared_deviations(spread), max(self.count - self.ddof, 0), form)
        if self.root:
            slack = form.wide((_FUNCTION + 1) * form.unit)
            low, high = (np.sqrt(np.maximum(end, 0)) for end in (result.low, result.high))
            low, high = low * (1 - slack), high * (1 + slack)
            result = replace(result, low=low, high=high, error=(high - low) / 2)
        return result.converted(form.dtype), mean

    def _squared_deviations(self, spread: _Spread) -> Bounded:
        form, n, depth = self.format, self.count, self.depth
        levels, batch = min(log2(n), depth), min(n, _BATCH)
        square = np.maximum(spread.square - spread.linear**2 / n, 0)
        ours = 3 * (spread.widest + spread.merges + 4) * form.wide_unit * spread.square
        # The root of the squares is a norm, so doubt in the elements moves it by their own norm.
        doubt = np.sqrt(spread.doubt)
        low = np.maximum(np.sqrt(np.maximum(square - ours, 0)) - doubt, 0) ** 2
        high = (np.sqrt(square + ours) + doubt) ** 2
        width = spread.most - spread.least
        # The error in the gap between two partial means, and the weights that gaps are given.
        gap = 2 * ((depth + 4 * levels + batch) * form.unit * width + depth * form.underflow)
        weights = n * max(levels, 1) / 2
        distance = (log(n) + 1) * (spread.distance + doubt * n**0.5)
        error = 2 * gap * np.minimum(np.sqrt(weights * high), distance)
        error += gap**2 * np.minimum(weights, 4 * n * high / width**2) + 4 * n * form.underflow
        error += float(np.expm1((2 * depth + 16 + 3 * batch**2) * form.unit)) * (high + error)
        low, high = np.maximum(low - error, 0), high + error
        low[width == 0] = high[width == 0] = 0
        unbounded = ~np.isfinite(high)
        low[unbounded], high[unbounded] = 0, np.inf
        low[spread.must_be_nan] = high[spread.must_be_nan] = np.nan
        may_overflow = high * batch > form.largest
        return Bounded(
            low=low,
            high=high,
            nan=spread.must_be_nan | spread.may_be_nan | may_overflow,
            plus_infinity=may_overflow,
            minus_infinity=np.zeros_like(may_overflow),
            error=error,
        ).converted(form.dtype)


@dataclass(frozen=True)
class LogSumExp:
    format: Format
    count: int
    depth: int

    def fold(self, rows: int, blocks: Iterable[Terms]) -> Bounded:
        form, merges = self.format, 0
        peak, total = np.full(rows, -np.inf), np.zeros(rows, form.wide)
        for block in blocks:
            values = convert(block.exact, form.dtype)
            before, peak = peak, np.maximum(peak, values.max(axis=1))
            shift = np.where(np.isfinite(peak), peak, 0)
            if (rises := np.flatnonzero(peak > before)).size:
                total[rises] *= np.exp(before[rises].astype(form.wide) - peak[rises])
            powers = np.exp(values - shift.astype(values.dtype)[:, np.newaxis])
            total += powers.sum(axis=1, dtype=form.wide) * block.repeats
            merges += 1
        logarithm = np.log(total)
        # A step rounds an exp, a product and a sum. Its rounded exponent adds the distance from
        # the peak, which is at most log(count) on average. Our own terms take one such step.
        steps = (_FUNCTION + 2) * (self.depth + 1) + 2 * log(max(self.count, 1))
        error = (steps + (_FUNCTION + 1) * logarithm) * form.unit
        error += (min(self.count, 1 << 17) + 4 * merges) * form.wide_unit
        finite = np.isfinite(peak)
        low, high = (np.where(finite, peak + (logarithm + e), peak) for e in (-error, error))
        return Bounded.between(low, high).converted(form.dtype)
