"""Inputs on which a dropped, doubled or mispadded element cannot hide, for each kind."""

from collections.abc import Callable, Iterator
from math import inf, isqrt, nan

import numpy as np

from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.schedule import Schedule
from redfarm_proto.arrays import Array
from redfarm_runner.convert import bits_of, convert, float_info
from redfarm_runner.generate import random_bits
from redfarm_runner.verify.answers import show
from redfarm_runner.verify.matrix import Block
from redfarm_runner.verify.patterns import Dense, Planted, Probe
from redfarm_runner.verify.positions import Columns, Positions
from redfarm_runner.verify.reference import Reference

VERSION = 1
"""Raise it when the probes or the reference change, so that binaries are probed again."""

# What one series of planted probes may cost: turns, bytes that kernels read, elements planted.
_FEWEST_TURNS, _MOST_TURNS = 4, 128
_READ_BYTES = 4 << 30
_PLANTED_ELEMENTS = 1 << 23
_DENSE_ELEMENTS = 1 << 27
_SIGMAS = 8  # a sum of random signs strays this far less than once in 10^13
_ACC_PERIOD = 251  # prime, so that reading acc at another tile's offset shows


class Probes:
    """The probes for one reduction and schedule. The same on every run."""

    def __init__(self, reference: Reference, schedule: Schedule) -> None:
        self._reference, self._reduction = reference, reference.reduction
        self._schedule, self._matrix = schedule, reference.matrix
        self._input = self._reduction.inputs[0]
        self._dtype, self._acc_dtype = self._input.dtype, self._reduction.acc_dtype
        self._signed = self._dtype.is_float or self._dtype.is_signed
        self._random = np.random.default_rng(VERSION)

    def __iter__(self) -> Iterator[Probe]:
        if not self._input.count:
            yield Dense("no elements", self._bits, self._acc(2, 3, 1))
            return
        self._positions = Positions(self._matrix, self._schedule)
        series = {Kind.ADD: self._sums, Kind.MUL: self._products, Kind.XOR: self._parities}
        yield from series.get(self._reduction.kind, self._selections)()

    def _sums(self) -> Iterator[Probe]:
        acc, terms = self._acc(1, 2, 3), self._matrix.columns
        in_acc, in_out = _whole_range(self._acc_dtype), _whole_range(self._reduction.out_dtype)
        countable = min(in_acc, in_out) - 3
        if terms <= countable:
            yield Dense("all ones", self._constant(1), acc, exact=True)
        largest = int(min(127, in_acc / _SIGMAS / (isqrt(terms) + 1), in_out / 8))
        if countable == inf:
            yield from self._repeated("random odd values", self._odd, acc, 2)
        elif self._signed and largest:
            steered = largest * _SIGMAS * (isqrt(terms) + 1) > in_out
            draw = _SignedValues(self._random, largest, int(in_out) if steered else None)
            yield from self._repeated("random signs", draw, acc, 2 if largest > 8 else 8, True)
        else:
            if terms <= countable:
                yield Dense("random ones", self._coin(0, 1), acc, exact=True)
            else:
                yield from self._windows(0, 1, int(countable), acc)
            yield from self._sweep(0, 1)
        if self._reduction.out_dtype is DType.BOOL:
            yield from self._sweep(0, 1)
        yield from self._specials([(0, value) for value in self._extremes()], acc)

    def _products(self) -> Iterator[Probe]:
        acc, out_dtype = self._acc(3, 2, -1), self._reduction.out_dtype
        if self._acc_dtype.is_integer and self._dtype.is_integer:
            yield from self._repeated("random odd values", self._odd, self._acc(3, 5, 7), 2)
        if self._acc_dtype.is_float and self._signed:
            yield Dense("all minus one", self._constant(-1), acc)
            yield from self._repeated("random signs", self._coin(-1, 1), acc, 8)
        if self._dtype is DType.BOOL or out_dtype is DType.BOOL:
            yield from self._sweep(1, 0)
        elif self._acc_dtype.is_float or out_dtype.is_float:
            yield from self._windows(1, 2, min(map(_doublings, (self._acc_dtype, out_dtype))), acc)
            yield from self._sweep(1, 2)
        yield from self._specials([(1, value) for value in (1, 0, *self._extremes())], acc)

    def _parities(self) -> Iterator[Probe]:
        acc = self._acc(1, 6, 0, 5)
        yield Dense("all ones", self._constant(1), acc)
        of_truth = DType.BOOL in (self._dtype, self._acc_dtype, self._reduction.out_dtype)
        if DType.BOOL in (self._dtype, self._acc_dtype):
            yield from self._repeated("random truth values", self._coin(0, 1), acc, 16)
        else:
            yield from self._repeated("random bits", self._bits, acc, 2)
        if of_truth:
            yield from self._sweep(0, 1)
        yield from self._specials([(0, value) for value in self._extremes()], acc)

    def _selections(self) -> Iterator[Probe]:
        """Min, max, and and or: only an element that wins shows, so one is planted in each row."""
        ends = self._extremes()
        pairs: list[tuple[float, float]] = [(0, 1), (0, 0)]
        if self._dtype is not DType.BOOL:
            pairs = [(-3, -2), (2, 3), *pairs, (-1, 0), (-1, -1)]
        if self._dtype.is_float:
            pairs.append((-0.0, 0.0))
        pairs += [(end, 0 if abs(end) < 1 else 1) for end in ends] + [(end, end) for end in ends]
        # Both ways round, so that one list serves min and max. By repr, since -0.0 == 0.0.
        pairs = list({repr(each): each for a, b in pairs for each in ((a, b), (b, a))}.values())
        background, value = next((pair for pair in pairs if self._shows(*pair)), pairs[0])
        yield from self._sweep(background, value)
        plain = self._element(background)
        winners = np.concatenate([self._element(value), plain])
        acc = convert(winners, self._acc_dtype)[self._pattern(2)]
        yield Planted("an acc that wins", plain, plain, self._positions.last(), acc)
        yield from self._specials(pairs)
        yield Dense("random bits", self._bits, convert(plain, self._acc_dtype))

    def _repeated(
        self, name: str, draw: Callable[[Block], Array], acc: Array, most: int, exact: bool = False
    ) -> Iterator[Dense]:
        for _ in range(max(2, min(most, _DENSE_ELEMENTS // self._input.count))):
            yield Dense(name, draw, acc, exact)

    def _sweep(self, background: float, value: float) -> Iterator[Planted]:
        for columns in self._positions.sweep(self._turns(1)):
            yield self._planted(background, value, columns, exact=True)

    def _windows(self, background: int, value: int, width: int, acc: Array) -> Iterator[Planted]:
        """As many planted elements a row as the types can count."""
        width = min(width, self._matrix.columns, 1 << 16)
        for columns in self._positions.windows(width, self._turns(width)):
            yield self._planted(background, value, columns, acc, exact=True)

    def _specials(
        self, pairs: list[tuple[float, float]], acc: Array | None = None
    ) -> Iterator[Planted]:
        for number, (background, value) in enumerate(pairs):
            if self._turns(len(pairs)) > _FEWEST_TURNS:
                yield self._planted(background, value, self._positions.last())
            yield self._planted(background, value, self._positions.edge(number + 1), acc)

    def _planted(
        self,
        background: float,
        value: float,
        columns: Columns,
        acc: Array | None = None,
        exact: bool = False,
    ) -> Planted:
        """With no `acc`, the background stands in, which hides no planted element."""
        plain, planted = self._element(background), self._element(value)
        name = f"{show(planted[0])} planted among {show(plain[0])}"
        acc = convert(plain, self._acc_dtype) if acc is None else acc
        return Planted(name, plain, planted, columns, acc, exact)

    def _turns(self, width: int) -> int:
        planted = _PLANTED_ELEMENTS // (self._matrix.rows * width)
        return max(_FEWEST_TURNS, min(_MOST_TURNS, _READ_BYTES // self._input.nbytes, planted))

    def _shows(self, background: float, value: float) -> bool:
        """Whether the output tells if `value` is among the background."""
        plain, planted = (self._element(each).reshape(1, 1) for each in (background, value))
        without, within = (self._reference.fold(range(1), [plain, b]) for b in (plain, planted))
        return without.describe(0) != within.describe(0)

    def _extremes(self) -> list[float]:
        if self._dtype is DType.BOOL:
            return [2]  # true, though it shares no bit with 1
        if self._dtype.is_integer:
            return [self._dtype.signed.integer_range[0], self._dtype.signed.integer_range[-1]]
        subnormal = float(float_info(self._dtype).smallest_subnormal)
        return [nan, inf, -inf] + ([] if self._reference.flushes else [subnormal])

    def _element(self, value: float) -> Array:
        if self._dtype is DType.BOOL:
            return np.array([value], np.uint8).view(np.bool_)
        return convert(np.array([value]), self._dtype)

    def _pattern(self, choices: int) -> Array:
        """Indices below `choices` in no order, starting with 0 because a scalar takes the first."""
        return np.append(0, self._random.integers(0, choices, _ACC_PERIOD - 1))

    def _acc(self, *values: int) -> Array:
        return convert(np.array(values), self._acc_dtype)[self._pattern(len(values))]

    def _constant(self, value: int) -> Callable[[Block], Array]:
        return lambda block: np.full(_size(block), self._element(value))

    def _coin(self, heads: int, tails: int) -> Callable[[Block], Array]:
        sides = convert(np.array([heads, tails]), self._dtype)
        return lambda block: sides.take(random_bits(self._random, DType.BOOL, _size(block)))

    def _bits(self, block: Block) -> Array:
        if self._dtype.is_float:  # random bits would put a NaN in every long row
            return random_bits(self._random, DType.I32, _size(block)).astype(np.float32) / 2**20
        return random_bits(self._random, self._dtype, _size(block))

    def _odd(self, block: Block) -> Array:
        values = self._bits(block)
        return values if self._dtype is DType.BOOL else bits_of(values) | 1


class _SignedValues:
    """Random whole numbers from -largest to largest, none of them 0.

    Given a `limit`, signs are flipped to keep each row's total within half of it.
    """

    def __init__(self, random: np.random.Generator, largest: int, limit: int | None) -> None:
        self._random, self._limit = random, limit
        sizes = np.arange(128) * largest // 128 + 1
        self._values = np.concatenate([sizes, -sizes]).astype(np.int8)

    def __call__(self, block: Block) -> Array:
        picks = random_bits(self._random, DType.U8, _size(block))
        values = self._values.take(picks).reshape(len(block.rows), -1)
        if self._limit is None:
            return values
        if block.columns.start == 0:
            self._totals = np.zeros(len(block.rows), np.int64)
        self._totals += values.sum(axis=1, dtype=np.int32)
        far = np.flatnonzero(abs(self._totals) > self._limit // 2)
        # To a random total, not to 0: else a dropped range of blocks would sum to nothing.
        goals = self._random.integers(-self._limit // 4, self._limit // 4, far.size)
        excess = (self._totals[far] - goals)[:, np.newaxis]
        signs = np.sign(excess).astype(np.int8)
        culprits = np.maximum(values[far] * signs, 0)
        flipped = culprits * (culprits.cumsum(axis=1, dtype=np.int32) <= abs(excess) // 2) * signs
        values[far] = values[far] - flipped - flipped
        self._totals[far] -= 2 * flipped.sum(axis=1, dtype=np.int32)
        return values


def _size(block: Block) -> int:
    return len(block.rows) * len(block.columns)


def _whole_range(dtype: DType) -> float:
    """Up to here, a float holds every whole number. An integer wraps, and so loses no change."""
    return 2 / float(float_info(dtype).eps) if dtype.is_float else inf


def _doublings(dtype: DType) -> int:
    """How many factors of 2 the type holds, with room for `acc`."""
    return int(float_info(dtype).maxexp if dtype.is_float else dtype.bits) - 4
