"""Kernels in which faults are planted: every kind and some whole operators, in some layouts."""

from dataclasses import dataclass
from math import inf
from typing import Any

from redfarm.specs.scalars import Place
from redfarm.specs.spec import check
from redfarm_model.reduction import Reduction
from redfarm_model.schedule import Schedule
from redfarm_proto.specs import read_spec

Fields = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    fields: Fields
    quiet: float
    loud: float
    """A value of `x` that leaves a result as it is, and one that shows among such values."""

    def model(self) -> tuple[Reduction, Schedule]:
        return read_spec(check(self.fields, Place()).message)


def _lanes(size: int, rung: str, **tiles: list[int]) -> Fields:
    return {"subgroup_size": size, "lanes": rung, "layout": tiles}


_ROWS = {"shape": [5, 333], "axes": [1]}
_LAYOUTS: dict[str, Fields] = {
    "rows": {"shape": [9, 1001], "axes": [1]},
    "shuffles": _ROWS
    | _lanes(16, "shuffle", thread_tile=[2, 8], subgroup_tile=[1, 2], element_tile=[1, 2]),
    "columns": {"shape": [37, 70], "axes": [0]},
    "split": {"shape": [1531], "split": 3},
    "local": _ROWS | _lanes(8, "local", thread_tile=[1, 8], subgroup_tile=[1, 3]) | {"unroll": 2},
    "two axes": {"shape": [7, 6, 45], "axes": [0, 2]},
    "builtins": _ROWS | _lanes(8, "builtin", thread_tile=[1, 8]) | {"split": 2, "unroll": 2},
}

_OPERATORS: list[tuple[Fields, float, float]] = [
    ({"kind": "add", "dtype": "f32", "acc": 1.0}, 0, 1),
    ({"kind": "add", "dtype": "bf16"}, 0, 1),
    ({"kind": "add", "dtype": "i8"}, 0, 1),
    ({"kind": "add", "dtype": "f32", "map": "x * y"}, 0, 1),
    ({"kind": "add", "dtype": "f32", "determinism": "portable"}, 0, 1),
    ({"kind": "mul", "dtype": "f32"}, 1, 2),
    ({"kind": "mul", "dtype": "i32"}, 1, 3),
    ({"kind": "minsi", "dtype": "i16", "acc": 9}, 32767, 1),
    ({"kind": "maxsi", "dtype": "i64"}, -(2**63), 1),
    ({"kind": "minui", "dtype": "u8"}, 255, 1),
    ({"kind": "maxui", "dtype": "u32"}, 0, 1),
    ({"kind": "and", "dtype": "bool"}, 1, 0),
    ({"kind": "or", "dtype": "u16"}, 0, 1),
    ({"kind": "xor", "dtype": "u32"}, 0, 1),
    ({"kind": "minnumf", "dtype": "f64"}, inf, 1),
    ({"kind": "maxnumf", "dtype": "f16"}, -inf, 1),
    ({"kind": "minimumf", "dtype": "bf16"}, inf, 1),
    ({"kind": "maximumf", "dtype": "f32"}, -inf, 1),
    ({"kind": "argmax", "dtype": "f32"}, -inf, 1),
    ({"kind": "argmin", "dtype": "i32", "ties": "last"}, 2**31 - 1, 1),
    ({"kind": "argmin", "dtype": "f32", "acc": {"value": 0.5, "index": 7}}, inf, 0),
    ({"kind": "mean", "dtype": "f32"}, 0, 1),
    ({"kind": "var", "dtype": "f32", "ddof": 1}, 0, 1),
    ({"kind": "std", "dtype": "f16"}, 0, 16),
    ({"kind": "logsumexp", "dtype": "f32"}, -inf, 1),
    ({"combine": "a | b", "dtype": "i32"}, 0, 1),
    ({"combine": "max(a, b)", "dtype": "f32"}, -9, 1),
]
_LAYOUTS_EACH = 2

_RMS = {"kind": "mean", "map": "x * x", "then": "x * rsqrt(result + 1e-6) * w"}
_CAUSAL = {"map": "x * 0.125", "where": "index(-1) <= index(0) * 40 + 3"}
_WHOLE: list[tuple[str, Fields, float, float]] = [
    ("softmax", {"kind": "softmax"}, -inf, 1),
    ("causal softmax", {"kind": "softmax", "dtype": "bf16"} | _CAUSAL, -inf, 1),
    ("rms norm", _RMS | {"inputs": {"w": "row"}}, 0, 1),
    ("rms norm", _RMS | {"dtype": "bf16", "inputs": {"w": "row"}}, 0, 1),
    (
        "layer norm",
        {
            "kind": "var",
            "then": "(x - mean) * rsqrt(result + 1e-5) * w + b",
            "inputs": {"w": "row", "b": "row"},
        },
        0,
        1,
    ),
    (
        "cross-entropy",
        {"kind": "logsumexp", "then": "result - take(x, label)", "inputs": {"label": "label"}},
        -100,
        1,
    ),
    (
        "absmax",
        {"kind": "max", "map": "abs(x)", "then": {"output": "x / result", "scale": "result"}},
        0,
        1,
    ),
    ("masked mean", {"kind": "mean", "where": "mask", "inputs": {"mask": "mask"}}, 0, 1),
]

_OTHERS = [
    ("long rows", {"kind": "max", "dtype": "f32", "shape": [8, 4096], "axes": [1]}, -inf, 1),
    ("long rows", {"kind": "var", "dtype": "f32", "shape": [2, 65536], "axes": [1]}, 0, 1),
    ("sub-group", {"kind": "add", "dtype": "i32", "shape": [32, 3], "scope": "subgroup"}, 0, 1),
    ("work-group", {"kind": "max", "dtype": "f32", "shape": [35], "scope": "workgroup"}, -inf, 1),
    ("transposed", {"kind": "argmax", "dtype": "bf16", "shape": [37, 21], "axes": [1]}, -inf, 1),
    ("transposed", {"kind": "mean", "dtype": "f32", "shape": [5, 19, 3], "axes": [0, 2]}, 0, 1),
]

_RANGE = {
    "shape": ["B", "N"],
    "axes": [1],
    "sizes": {"B": {"max": 40, "at": 6}, "N": {"max": 700, "at": 384}},
}
_RANGED: list[tuple[str, Fields, float, float]] = [
    ("add f32", {"kind": "add", "dtype": "f32"}, 0, 1),
    ("maxui u8", {"kind": "maxui", "dtype": "u8"}, 0, 1),
    ("minsi i16", {"kind": "minsi", "dtype": "i16"}, 32767, 1),
    ("argmax f32", {"kind": "argmax", "dtype": "f32"}, -inf, 1),
    ("var f32", {"kind": "var", "dtype": "f32"}, 0, 1),
    ("softmax f32", {"kind": "softmax", "dtype": "f32"}, -inf, 1),
    ("rms norm bf16", _RMS | {"dtype": "bf16", "inputs": {"w": {"shape": ["N"]}}}, 0, 1),
]
_RANGED_LAYOUTS: dict[str, Fields] = {
    "rows": {},
    "shuffles": _lanes(16, "shuffle", thread_tile=[2, 8], element_tile=[1, 4]) | {"unroll": 2},
    "split": {"split": 3},
}


def all_cases(seed: int) -> list[Case]:
    """The layouts take turns, and the seed says which begins."""
    layouts, chosen = list(_LAYOUTS.items()), []
    for number, (operator, quiet, loud) in enumerate(_OPERATORS):
        for turn in range(_LAYOUTS_EACH):
            name, layout = layouts[(seed + number * _LAYOUTS_EACH + turn) % len(layouts)]
            fields = operator | layout
            if "map" in operator:
                fields["inputs"] = {"x": {}, "y": {"shape": layout["shape"][-1:]}}
            chosen.append((name, fields, quiet, loud))
    cases = [Case(f"{_title(rest[0])}, {name}", *rest) for name, *rest in (*chosen, *_OTHERS)]
    for number, (title, operator, quiet, loud) in enumerate(_WHOLE):
        for turn in range(_LAYOUTS_EACH):
            name, layout = layouts[(seed + number * _LAYOUTS_EACH + turn) % len(layouts)]
            fields = {"dtype": "f32"} | operator | layout
            roles = operator.get("inputs", {}).items()
            fields["inputs"] = {"x": {}} | {each: _input(role, layout) for each, role in roles}
            cases.append(Case(f"whole {title} {fields['dtype']}, {name}", fields, quiet, loud))
    softmax = {"kind": "softmax", "dtype": "f16", "shape": [19, 5], "axes": [1]}
    cases.append(Case("whole softmax f16, transposed", softmax, -inf, 1))
    for number, (title, operator, quiet, loud) in enumerate(_RANGED):
        for turn in range(_LAYOUTS_EACH):
            name, layout = list(_RANGED_LAYOUTS.items())[
                (seed + number + turn) % len(_RANGED_LAYOUTS)
            ]
            inputs = {"x": {"strided": True}} | operator.get("inputs", {})
            fields = operator | _RANGE | layout | {"inputs": inputs}
            cases.append(Case(f"ranged {title}, {name}", fields, quiet, loud))
    return cases


def _input(role: str, layout: Fields) -> Fields:
    shape = layout["shape"]
    axes = layout.get("axes", range(len(shape)))
    roles: dict[str, Fields] = {
        "row": {"shape": shape[-1:]},
        "label": {"dtype": "i32", "shape": [1 if at in axes else n for at, n in enumerate(shape)]},
        "mask": {"dtype": "bool"},
    }
    return roles[role]


def _title(fields: Fields) -> str:
    names = ("determinism", "kind", "combine", "map", "dtype")
    return " ".join(fields[name] for name in names if name in fields)
