"""Random maps, permuted inputs, combiners, indices, statistics and portable sums."""

from collections.abc import Callable
from functools import partial
from math import prod
from random import Random
from typing import Any

Fields = dict[str, Any]

_REALS = ("f32", "f32", "f16", "bf16", "f64")
_WHOLES = ("i8", "u8", "i16", "u16", "i32", "u32", "i64")
_COMMON = ("+", "-", "*", "<", ">=", "==")
_INTEGER_ONLY = ("/", "//", "%", "<<", ">>", "&", "|", "^")
_COMBINERS = {
    _WHOLES: ("a + b + a * b", "a ^ b", "max(a, b)", "a + b + 1", "where(a < b, a, b)"),
    _REALS: ("a + b", "min(a, b)", "max(abs(a), abs(b))"),
}


def random_operator(random: Random, shape: list[int], axes: list[int]) -> Fields:
    """Fields in place of a spec's kind and types."""
    empty = not prod(shape[axis] for axis in axes)
    index = partial(_index, paired=empty or random.random() < 0.5)
    choices: list[Callable[[Random, list[int]], Fields]] = [
        _statistic,
        _portable,
        _mapped,
        _mapped,
        _permuted,
        index,
        *[_combiner] * (not empty),
    ]
    return random.choice(choices)(random, shape)


def _index(random: Random, shape: list[int], *, paired: bool) -> Fields:
    pair = {"acc": {"value": random.choice((0, 1, 100)), "index": random.choice((-1, 0, 7))}}
    return (pair if paired else {}) | {
        "kind": random.choice(("argmin", "argmax")),
        "dtype": random.choice((*_REALS, *_WHOLES, "u64")),
        "ties": random.choice(("first", "last")),
        "nan": random.choice(("wins", "refused")),
    }


def _permuted(random: Random, shape: list[int]) -> Fields:
    return {
        "kind": random.choice(("add", "max")),
        "dtype": random.choice((*_REALS, *_WHOLES)),
        "inputs": {"x": {"dims": random.sample(range(len(shape)), len(shape))}},
    }


def _statistic(random: Random, shape: list[int]) -> Fields:
    kind = random.choice(("mean", "var", "std", "logsumexp", "logsumexp"))
    ddof = {"ddof": random.choice((0, 1))} if kind in ("var", "std") else {}
    return {"kind": kind, "dtype": random.choice(_REALS)} | ddof


def _portable(random: Random, shape: list[int]) -> Fields:
    kind = random.choice(("add", "add", "mean"))
    return {"kind": kind, "dtype": random.choice(_REALS), "determinism": "portable"}


def _combiner(random: Random, shape: list[int]) -> Fields:
    types = random.choice(list(_COMBINERS))
    acc = {"acc": 3} if random.random() < 0.3 else {}
    return {"combine": random.choice(_COMBINERS[types]), "dtype": random.choice(types)} | acc


def _mapped(random: Random, shape: list[int]) -> Fields:
    real = random.random() < 0.5
    types = (*_REALS, "i8", "bool") if real else (*_WHOLES, "bool")
    inputs = {
        name: {"dtype": random.choice(types), **_placement(random, shape)}
        for name in ("y", "mask", "z")[: random.randrange(4)]
    }
    kinds = ("add", "add", "max", "min", *(("mean", "var") if real else ("xor",)))
    return {
        "kind": random.choice(kinds),
        "dtype": random.choice(_REALS if real else _WHOLES),
        "acc_dtype": random.choice(("f32", "f32", "f64") if real else ("i8", "u16", "i32", "i64")),
        "inputs": inputs,
        "map": _expression(random, ["x", *inputs], real, depth=3),
    }


def _placement(random: Random, shape: list[int]) -> Fields:
    if random.random() < 0.4:
        return {"dims": random.sample(range(len(shape)), len(shape))[random.choice((0, 1)) :]}
    return {"shape": [random.choice((1, n, n)) for n in shape][random.choice((0, 0, 1)) :]}


def _expression(random: Random, names: list[str], real: bool, depth: int) -> str:
    if not depth or random.random() < 0.15:
        return random.choice(names)

    def operand() -> str:
        return _expression(random, names, real, depth - 1)

    symbol = random.choice(_COMMON if real else _COMMON + _INTEGER_ONLY)
    forms = [
        lambda: f"({operand()} {symbol} {operand()})",
        lambda: f"({operand()} {symbol} {random.choice((operand(), '1', '2', '7'))})",
        lambda: f"{random.choice(('abs', '-'))}({operand()})",
        lambda: f"{random.choice(('min', 'max'))}({operand()}, {operand()})",
        lambda: f"{random.choice((*_REALS, 'i8') if real else _WHOLES)}({operand()})",
        lambda: f"where({operand()}, {operand()}, {operand()})",
        lambda: f"({operand()}) ** {random.choice((2, 3))}",
        lambda: (
            random.choice(("exp(-abs({}))", "log(abs({}) + 1)", "sqrt(abs({}))", "({} / 3.0)"))
            if real
            else "(~{})"
        ).format(operand()),
    ]
    return random.choice(forms)()
