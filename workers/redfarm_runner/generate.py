"""Seeded inputs."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from redfarm_model.dtypes import DType
from redfarm_model.kinds import Kind
from redfarm_model.reduction import Reduction, TensorType
from redfarm_proto.arrays import Array, numpy_dtype
from redfarm_runner.convert import convert
from redfarm_runner.memory import aligned_empty

_CHUNK = 1 << 18
_INTEGER_SIGMA = 16
_FACTORS = 8  # in a product, about this many elements an output are not 1 or -1

Draw = Callable[[Generator, DType, range], Array]
"""Values for a range of row-major positions."""


def generate(tensor: TensorType, reduction: Reduction, distribution: str, seed: int) -> Array:
    """With no distribution, data that suits the reduction."""
    draw = _DISTRIBUTIONS[distribution] if distribution else _suited_to(reduction)
    random = np.random.default_rng(seed)
    array = aligned_empty(tensor.shape, tensor.dtype)
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        at = range(start, min(start + _CHUNK, flat.size))
        flat[at.start : at.stop] = convert(draw(random, tensor.dtype, at), tensor.dtype)
    return array


def random_bits(random: Generator, dtype: DType, count: int) -> Array:
    """Every bit pattern of the type, equally likely; for bools, 0 and 1."""
    words = random.bit_generator.random_raw(-(-count * dtype.itemsize // 8))
    if dtype is DType.BOOL:
        return words.view(np.uint8)[:count] > 127
    return words.view(numpy_dtype(dtype))[:count]


def _unit(random: Generator, dtype: DType, count: int) -> Array:
    return random.random(count, np.float64 if dtype is DType.F64 else np.float32)


def _uniform(random: Generator, dtype: DType, at: range) -> Array:
    if not dtype.is_float:
        return random_bits(random, dtype, len(at))
    values = _unit(random, dtype, len(at))
    largest_below_one = {DType.F16: 1 - 2**-11, DType.BF16: 1 - 2**-8}.get(dtype, 1)
    return values.clip(max=largest_below_one)


def _normal(random: Generator, dtype: DType, at: range) -> Array:
    values = random.standard_normal(len(at), np.float64 if dtype is DType.F64 else np.float32)
    if dtype.is_float:
        return values
    if dtype is DType.BOOL:
        return values > 0
    whole: Array = np.rint(values * _INTEGER_SIGMA).clip(-127, 127).astype(np.int8)
    return whole if dtype.is_signed else abs(whole)


_DISTRIBUTIONS: dict[str, Draw] = {
    "normal": _normal,
    "uniform": _uniform,
    "ones": lambda random, dtype, at: np.ones(len(at), np.int8),
    "zeros": lambda random, dtype, at: np.zeros(len(at), np.int8),
    "arange": lambda random, dtype, at: np.arange(at.start, at.stop),
}


def _suited_to(reduction: Reduction) -> Draw:
    kind, terms = reduction.kind, max(reduction.reduced_count, 1)

    def centred(random: Generator, dtype: DType, at: range) -> Array:
        if dtype.is_float:
            values: Array = _unit(random, dtype, len(at)) * 2 - 1
            return values
        if kind is Kind.ADD and dtype.is_integer:
            return random.integers(-100 if dtype.is_signed else 0, 101, len(at), np.int16)
        return random_bits(random, dtype, len(at))

    def factors(random: Generator, dtype: DType, at: range) -> Array:
        if reduction.acc_dtype.is_integer:
            return random_bits(random, dtype, len(at)) | 1  # a product of odd numbers is never 0
        values: Array = np.ones(len(at), np.float64 if dtype.is_float else np.int8)
        chosen = _some(random, len(at), min(_FACTORS / terms, 1 if dtype.is_float else 0.5))
        values[chosen] = 2 ** random.uniform(-0.5, 0.5, chosen.size) if dtype.is_float else 2
        if dtype.is_float or dtype.is_signed:
            values *= 1 - 2 * random_bits(random, DType.BOOL, len(at)).view(np.int8)
        return values

    def rare_bits(random: Generator, dtype: DType, at: range) -> Array:
        """Each bit of a result is set about half of the time."""
        of_truth = DType.BOOL in (dtype, reduction.acc_dtype)
        width = 1 if of_truth else dtype.bits
        values = np.zeros(len(at), np.bool_ if of_truth else numpy_dtype(dtype.unsigned))
        chosen = _some(random, len(at), min(0.7 * width / terms, 0.5 if of_truth else 1))
        values[chosen] = np.uint64(1) << random.integers(0, width, chosen.size, np.uint64)
        return values if kind is Kind.OR else ~values

    if kind in (Kind.AND, Kind.OR) or (kind, reduction.inputs[0].dtype) == (Kind.MUL, DType.BOOL):
        return rare_bits
    return factors if kind is Kind.MUL else centred


def _some(random: Generator, count: int, chance: float) -> Array:
    """Positions below `count`, each picked with this chance."""
    return random.choice(count, random.binomial(count, chance), replace=False)
