"""Transposes an array of vectors by shuffles that a CPU has an instruction for.

A vector is some runs of components, and the runs at one place in all the vectors are a deck.
Riffling a deck's two halves, once for each bit of a run's length, transposes that many rows.
"""

from redfarm_compiler.tree.building import components, joined
from redfarm_compiler.tree.code import Code, helper, length_of, returning
from redfarm_compiler.tree.statements import Declare
from redfarm_compiler.tree.values import Value, Variable


def riffle(code: Code, block: Variable, run: int) -> None:
    count, riffled = length_of(block), Variable(block.type, (), "riffled", block.sizes)
    with code.count("bit", run.bit_length() - 1, True):
        code.write(Declare(riffled))
        for half in (0, 1):
            apart, other_half = divmod(count + half, 2)
            with code.count("k", (count + 1 - half) // 2, True) as k:
                zipped = _zip(block[k], block[k.plus(apart)], run, half, other_half)
                code.assign(riffled[k.times(2).plus(half)], zipped)
        _copy(code, block, riffled)


def unriffle(code: Code, block: Variable, run: int) -> None:
    """The inverse. `riffle` is its own if there are as many vectors as a run has components."""
    count, dealt = length_of(block), Variable(block.type, (), "dealt", block.sizes)
    with code.count("bit", run.bit_length() - 1, True):
        code.write(Declare(dealt))
        for k in range(count):
            (odd, a), (other_odd, b) = (divmod(half, count) for half in (2 * k, 2 * k + 1))
            code.assign(dealt[k], _unzip(block[a], block[b], run, odd, other_odd))
        _copy(code, block, dealt)


def _copy(code: Code, target: Variable, source: Variable) -> None:
    with code.count("k", length_of(target), True) as k:
        code.assign(target[k], source[k])


@helper
def _zip(a: Value, b: Value, run: int, a_half: int, b_half: int) -> Value:
    """In each run, a half of `a`'s alternates with a half of `b`'s."""
    half, sources = run // 2, ((a, a_half), (b, b_half))
    lower = (number for number in range(a.width) if number % run < half)
    parts = [components(each, [n + upper * half]) for n in lower for each, upper in sources]
    name = "_".join(dict.fromkeys(("low", "high")[upper] for _, upper in sources))
    return returning(joined(parts), name=f"zip_{name}")


@helper
def _unzip(a: Value, b: Value, run: int, a_odd: int, b_odd: int) -> Value:
    """In each run, every other component of `a`'s, and then every other of `b`'s."""
    sources = (a, a_odd), (b, b_odd)
    parts = [
        components(each, [number])
        for start in range(0, a.width, run)
        for each, odd in sources
        for number in range(start + odd, start + run, 2)
    ]
    name = "_".join(dict.fromkeys(("even", "odd")[odd] for _, odd in sources))
    return returning(joined(parts), name=f"unzip_{name}")
