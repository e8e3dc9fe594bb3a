"""argmin and argmax: the best value so far, and where it stands."""

from collections.abc import Sequence
from math import inf

from redfarm_compiler.conversions import convert, decode, encode, memory_dtype
from redfarm_compiler.operators.base import Element, Field, Operator, count_dtype, present
from redfarm_compiler.operators.combining import compared_type
from redfarm_compiler.tree.building import (
    both,
    cast,
    either,
    isnan,
    math,
    reinterpret,
    select,
    splat,
    unless,
)
from redfarm_compiler.tree.code import Code, helper, length_of, returning
from redfarm_compiler.tree.values import Compose, Record, Type, Value, Variable, infix, literal
from redfarm_model.dtypes import DType
from redfarm_model.reduction import Reduction, Ties
from redfarm_model.target import Family, Target


class BestIndex(Operator):
    def __init__(self, reduction: Reduction, target: Target) -> None:
        super().__init__(reduction.fold.acc_dtype)
        dtype, largest = reduction.fold.acc_dtype, reduction.fold.kind.row.largest
        self._ties, self._first = reduction.fold.ties, reduction.fold.ties is Ties.FIRST
        self._ahead, self._behind = "><" if largest else "<>"
        self._value = dtype.widened if dtype.is_float or dtype.bits >= 32 else DType.I32
        self.index_dtype, self._masked = count_dtype(reduction), bool(reduction.fold.where)
        # The worst value wins only if every element has it, and then index 0 is the first.
        # It is also the value of a row that `where` empties, so it must then fit the elements.
        ranged = dtype if self._masked else self._value
        worst = ((-inf, inf) if dtype.is_float else ranged.integer_range)[largest - 1]
        index = Field("index", self.index_dtype, 0 if self._first and not self._masked else -1)
        self.fields = (Field("value", self._value, worst), index)
        self._largest, self._compared = largest, compared_type(reduction, target)
        narrow = self._compared.bits < 32 and not self._compared.row.lacks_infinity
        if narrow and not self._masked and target.family is not Family.GPU:
            self.largest_batch = 16

    def lift(self, element: Element) -> Value:
        return self.make(convert(element.value, self._value), present(element.index))

    def step(self, state: Value, element: Element) -> Value:
        return (self._follow if element.ascending else self.combine)(state, self.lift(element))

    def batch_type(self, width: int) -> Type | Record:
        members = ("bits", memory_dtype(self._compared)), ("index", self.fields[1].dtype)
        return Record("candidate", members, width)

    def batched(self, element: Element) -> Value:
        members = encode(element.value, self._compared), present(element.index)
        return Compose(self.batch_type(element.value.width), members)

    @helper
    def step_batch(self, s: Value, x: Variable) -> Value:
        return returning(self.combine(s, self.of_batch(x)))

    @helper
    def of_batch(self, x: Variable) -> Value:
        code, is_float = Code(), self._compared.is_float
        bits = code.variable("bits", x[0]["bits"])
        best = code.variable("best", self._rank_of(bits)) if is_float else bits
        place = code.variable("place", literal(0, best.dtype, x.width))
        with code.count("k", length_of(x), True, 1, Type(DType.I32)) as k:
            own = code.let("rank", self._rank_of(x[k]["bits"])) if is_float else x[k]["bits"]
            wins = code.let("wins", infix(self._ahead + "=" * (not self._first), own, best))
            code.assign(place, select(wins, splat(cast(k, place.dtype), x.width), place))
            if is_float:
                code.assign(bits, select(wins, x[k]["bits"], bits))
            code.assign(best, math("max" if self._largest else "min", best, own))
        first = x[0]["index"]
        index = first + cast(place, first.dtype) * (x[1]["index"] - first)
        why = "Compares them as narrow as they lie in memory. Their indices are evenly spaced."
        return code.returning(self.lift(Element(decode(bits, self._compared), index)), why)

    @helper
    def _rank_of(self, bits: Value) -> Value:
        code, signed = Code(), self._compared.signed
        lowest, highest = signed.integer_range[0], signed.integer_range[-1]
        infinity = highest & -1 << self._compared.row.fraction_bits
        size = code.let("size", reinterpret(bits, signed) & highest)
        rank = select(reinterpret(bits, signed) < 0, -size, size)
        why = "An integer that sorts as the float does. Zeros tie, and so do NaNs, which win."
        winner = highest if self._largest else lowest
        return code.returning(select(size > infinity, winner, rank), why)

    @helper
    def _follow(self, a: Value, b: Value) -> Value:
        old, new = a["value"], b["value"]
        if not self._value.is_float:
            wins = infix(self._ahead + "=" * (not self._first), new, old)
        elif self._first:
            wins = both(unless(infix(f"{self._behind}=", new, old)), unless(isnan(old)))
        else:
            wins = either(infix(f"{self._ahead}=", new, old), isnan(new))
        return self._winner(Code(), wins, a, b, "b comes after a, which settles a tie.")

    @helper
    def combine(self, a: Value, b: Value) -> Value:
        code, old, new = Code(), a["value"], b["value"]
        ahead, level = infix(self._ahead, new, old), new.equals(old)
        if self._value.is_float:
            ahead = either(ahead, both(isnan(new), unless(isnan(old))))
            level = either(level, isnan(new))
        indices = b["index"], a["index"]
        if self._masked and self._first:  # unsigned, the identity's -1 comes after every element
            indices = (
                cast(indices[0], indices[0].dtype.unsigned),
                cast(indices[1], indices[1].dtype.unsigned),
            )
        preferred = infix("<" if self._first else ">", *indices)
        nan = "NaN wins, and " * self._value.is_float
        why = f"As in NumPy, {nan}zeros tie. A tie goes to the {self._ties} index."
        return self._winner(
            code, either(code.let("ahead", ahead), both(level, preferred)), a, b, why
        )

    def _winner(self, code: Code, b_wins: Value, a: Value, b: Value, why: str) -> Value:
        wins = code.let("wins", b_wins)
        return code.returning(
            self.make(*(select(wins, b[n], a[n]) for n in ("value", "index"))), why
        )

    def finalise(self, state: Value) -> Sequence[Value]:
        return [state["index"], state["value"]]
