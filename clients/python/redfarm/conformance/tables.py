"""Rows of elements, and what each kind must make of them, written out from the kinds' rules.

Values are spelled as in a spec file. A row has three elements, so a tile always pads it, and a
wrong identity shows.
"""

from dataclasses import dataclass

Value = float | str
NAN, INF, NEG_INF, NEG_0 = "nan", "inf", "-inf", "-0"


@dataclass(frozen=True)
class Table:
    dtypes: tuple[str, ...]
    """The first is tried on every rung, and the others take turns."""
    rows: tuple[tuple[Value, Value, Value], ...]
    results: dict[str, tuple[Value, ...]]
    """By kind, one for each row."""
    identities: dict[str, Value]
    """By kind, the result of an empty row."""
    has_subnormals: bool = False


def _subnormals(dtype: str, tiny: float) -> Table:
    low, high = (tiny, -2 * tiny, 0), (3 * tiny, -tiny, tiny)
    return Table(
        (dtype,),
        ((tiny, 3 * tiny, 2 * tiny), (-tiny, -2 * tiny, -tiny), (0, tiny, 0)),
        {"add": (6 * tiny, -4 * tiny, tiny)}
        | dict.fromkeys(("minimumf", "minnumf"), low)
        | dict.fromkeys(("maximumf", "maxnumf"), high),
        {},
        has_subnormals=True,
    )


# fmt: off
FLOATS = Table(
    ("f32", "f16", "bf16", "f64"),
    (
        (2, 4, 0.5), (-2, -4, -8), (NAN, 1, 3), (1, NAN, 3), (1, 3, NAN), (NAN, NAN, NAN),
        (NEG_0, 0, 0), (NEG_0, NEG_0, 0), (NEG_0, NEG_0, NEG_0),
        (INF, INF, INF), (NEG_INF, NEG_INF, NEG_INF), (INF, 0, NEG_INF),
    ),
    {
        "add":      (6.5, -14, NAN, NAN, NAN, NAN, 0,     0,     0,     INF, NEG_INF, NAN),
        "mul":      (4,   -64, NAN, NAN, NAN, NAN, NEG_0, 0,     NEG_0, INF, NEG_INF, NAN),
        "minimumf": (0.5, -8,  NAN, NAN, NAN, NAN, NEG_0, NEG_0, NEG_0, INF, NEG_INF, NEG_INF),
        "maximumf": (4,   -2,  NAN, NAN, NAN, NAN, 0,     0,     NEG_0, INF, NEG_INF, INF),
        "minnumf":  (0.5, -8,  1,   1,   1,   NAN, NEG_0, NEG_0, NEG_0, INF, NEG_INF, NEG_INF),
        "maxnumf":  (4,   -2,  3,   3,   3,   NAN, 0,     0,     NEG_0, INF, NEG_INF, INF),
    },
    {"add": 0, "mul": 1, "minimumf": INF, "maximumf": NEG_INF, "minnumf": NAN, "maxnumf": NAN},
)
INTEGERS = Table(
    ("i32", "i8", "i64", "i16"),
    ((3, 5, 7), (-2, -3, -4), (6, -1, 0), (-1, -1, -1), (0, 0, 0)),
    {
        "add":   (15,  -9,  5,  -3, 0),
        "mul":   (105, -24, 0,  -1, 0),
        "minsi": (3,   -4,  -1, -1, 0),
        "maxsi": (7,   -2,  6,  -1, 0),
        "minui": (3,   -4,  0,  -1, 0),
        "maxui": (7,   -2,  -1, -1, 0),
        "and":   (1,   -4,  0,  -1, 0),
        "or":    (7,   -1,  -1, -1, 0),
        "xor":   (1,   -1,  -7, -1, 0),
    },
    {
        "add": 0, "mul": 1, "minsi": 2**31 - 1, "maxsi": -(2**31), "minui": -1, "maxui": 0,
        "and": -1, "or": 0, "xor": 0,
    },
)
# fmt: on
WRAPPING = Table(
    ("u8",), ((200, 100, 1), (255, 255, 255)), {"add": (45, 253), "mul": (32, 255)}, {}
)
BOOLS = Table(
    ("bool",),
    ((1, 1, 1), (1, 0, 1), (0, 0, 0)),
    {"and": (1, 0, 0), "or": (1, 1, 0), "xor": (1, 0, 0)},
    {},
)
_TINY = 2.0**-149
SUBNORMAL_PRODUCTS = Table(
    ("f32",), ((_TINY, 2, -4), (1, 1, _TINY)), {"mul": (-8 * _TINY, _TINY)}, {}, True
)

TABLES = (FLOATS, _subnormals("f32", _TINY), SUBNORMAL_PRODUCTS, INTEGERS, WRAPPING, BOOLS)
