"""Several operators as one, so that their folds share a pass over the memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from redfarm_compiler.operators.base import Element, Operator
from redfarm_compiler.tree.code import Code, helper, length_of
from redfarm_compiler.tree.statements import Declare
from redfarm_compiler.tree.values import Compose, Record, Type, Value, Variable
from redfarm_model.reduction import Fold


class Product(Operator):
    """Its state has all their fields, each under its fold's name."""

    record_name = "states"

    def __init__(self, operators: Mapping[Fold, Operator]) -> None:
        self._parts = parts = list(operators.values())
        self._elements = tuple((f"of_{fold.names[0]}", fold.acc_dtype) for fold in operators)
        self.fields = tuple(
            replace(field, name=f"{fold.names[0]}_{field.name}")
            for fold, part in operators.items()
            for field in part.fields
        )
        self.rounds = any(part.rounds for part in parts)
        self.symmetric = all(part.symmetric for part in parts)
        self.compute_bound = any(part.compute_bound for part in parts)
        self.index_dtype = next((part.index_dtype for part in parts if part.index_dtype), None)
        self.finalise_steps = max(part.finalise_steps for part in parts)
        # A batch holds values alone: no index, and no mask.
        if all(
            not p.index_dtype and (not f.where or p.neutral is not None)
            for f, p in operators.items()
        ):
            self.largest_batch = min(
                filter(None, (part.largest_batch for part in parts)), default=0
            )

    def identity(self, width: int) -> Value:
        return self._start(width)

    def lift(self, element: Element) -> Value:
        return self.step(self.identity(element.value.width), element)

    def step(self, state: Value, element: Element) -> Value:
        parts = [(part.value, part.index, part.mask) for part in element.parts]
        values = [value for part in parts for value in part if value is not None]
        given = tuple(tuple(value is not None for value in part) for part in parts)
        return self._step(given, element.ascending, state, *values)

    def batch_type(self, width: int) -> Type | Record:
        return Record("elements", self._elements, width)

    def batched(self, element: Element) -> Value:
        values = (part.batched(own) for part, own in zip(self._parts, element.parts, strict=True))
        return Compose(self.batch_type(element.value.width), tuple(values))

    @helper
    def step_batch(self, s: Value, x: Variable) -> Value:
        code, states = Code(), []
        for (name, _), (part, state) in zip(self._elements, self._split(s), strict=True):
            if part.largest_batch:
                own = Variable(part.batch_type(s.width), (), name, x.sizes)
                code.write(Declare(own))
                with code.count("k", length_of(x), True) as k:
                    code.assign(own[k], x[k][name])
                states.append(part.step_batch(state, own))
            else:
                # A batch is one step of the state's chain of roundings, so it is folded apart.
                alone = code.variable(name, part.lift(Element(x[0][name])))
                with code.each(x, first=1) as elements:
                    code.assign(alone, part.step(alone, Element(elements[name])))
                states.append(part.combine(state, alone))
        return code.returning(self._joined(code, states))

    @helper
    def combine(self, a: Value, b: Value) -> Value:
        code, pairs = Code(), zip(self._split(a), self._split(b), strict=True)
        states = [part.combine(left, right) for (part, left), (_, right) in pairs]
        return code.returning(self._joined(code, states), name="combine_all")

    def finalise(self, state: Value) -> Sequence[Value]:
        return [value for part, own in self._split(state) for value in part.finalise(own)]

    @helper
    def _start(self, width: int) -> Value:
        code = Code()
        return code.returning(self._joined(code, [part.identity(width) for part in self._parts]))

    @helper
    def _step(self, given: Sequence[Sequence[bool]], ascending: bool, s: Value, *x: Value) -> Value:
        """`given` says which of a value, an index and a mask each part has in `x`."""
        code, values, states = Code(), iter(x), []
        for (part, state), (_, indexed, masked) in zip(self._split(s), given, strict=True):
            value, index = next(values), next(values) if indexed else None
            element = Element(value, index, ascending, next(values) if masked else None)
            states.append(part.take(state, element))
        return code.returning(self._joined(code, states), name="step_all")

    def _split(self, state: Value) -> Iterator[tuple[Operator, Value]]:
        members = iter(self.members(state))
        return ((part, part.make(*islice(members, len(part.fields)))) for part in self._parts)

    def _joined(self, code: Code, states: Sequence[Value]) -> Value:
        members: list[Value] = []
        for (name, _), part, state in zip(self._elements, self._parts, states, strict=True):
            named = len(part.fields) > 1 and not isinstance(state, Variable)
            members += part.members(code.let(f"state_{name}", state) if named else state)
        return self.make(*members)
