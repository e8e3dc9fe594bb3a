"""Cases whose right results are known beforehand, and are stated in their `expect`."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from redfarm.conformance.random_operators import Fields
from redfarm.conformance.tables import TABLES, Table
from redfarm_model.target import Target


def fixed_cases(target: Target, rungs: Sequence[str]) -> Iterator[Fields]:
    """Written for the device's own sub-group size, so that each of its rungs is reached."""
    sizes = [size for size in target.subgroup_sizes if size >= 8]
    lanes = min(sizes, key=lambda size: abs(size - 32), default=32)
    tables = [t for t in TABLES if not (t.has_subnormals and target.flushes_subnormals)]
    for turn, rung in enumerate(rungs):
        cases = [case for table in tables for case in _kinds(table, lanes, turn)]
        for case in (*cases, *_scopes(lanes), *_stages(lanes)):
            yield case | {"name": f"{case['name']}-{rung}", "lanes": rung}
    for table in tables:
        for kind, identity in table.identities.items():
            name = f"empty-{kind}-{table.dtypes[0]}"
            yield _case(name, kind, table.dtypes[0], [2, 0], [], identity) | {"axes": [1]}


def _case(name: str, kind: str, dtype: str, shape: list[int], x: object, expect: object) -> Fields:
    fields = {"name": name, "kind": kind, "dtype": dtype, "shape": shape}
    return fields | {"inputs": {"x": {"values": x}}, "expect": expect}


def _kinds(table: Table, lanes: int, turn: int) -> Iterator[Fields]:
    """A row to a sub-group, an element to a lane."""
    first, *others = table.dtypes
    turns = cycle([[dtype] for dtype in others[turn:] + others[:turn]] or [[]])
    rows = [list(row) for row in table.rows]
    schedule = {"axes": [1], "layout": {"thread_tile": [1, lanes]}, "subgroup_size": lanes}
    for kind, results in table.results.items():
        for dtype in (first, *next(turns)):
            name = f"{'subnormal-' * table.has_subnormals}{kind}-{dtype}"
            yield _case(name, kind, dtype, [len(rows), 3], rows, list(results)) | schedule


def _scopes(lanes: int) -> Iterator[Fields]:
    threads = range(2 * lanes)
    subgroup = {"scope": "subgroup", "subgroup_size": lanes}
    last = [lanes - 1] * lanes + [2 * lanes - 1] * lanes
    yield _case("subgroup", "maxsi", "i32", [2 * lanes], list(threads), last) | subgroup
    for name, kind, dtype, cluster, x, expect in _CLUSTERS:
        repeats = len(threads) // len(x)
        shape = [len(threads), len(x[0])]
        case = _case(name, kind, dtype, shape, [*x] * repeats, [*expect] * repeats)
        yield case | subgroup | {"cluster": cluster, "acc_dtype": dtype}
    x = [[thread, 1, -0.5] for thread in range(35)]
    case = _case("workgroup-35", "add", "f32", [35, 3], x, [[595, 35, -17.5]] * 35)
    yield case | {"scope": "workgroup"}
    case = _case("workgroup-104", "add", "i64", [104], list(range(104)), 5366)
    yield case | {"scope": "workgroup", "acc": 10, "staging": "cluster"}


# Name, kind, type, cluster, and the operands and results of four lanes, which the rest repeat.
_Vectors = Sequence[Sequence[float]]
_CLUSTERS: tuple[tuple[str, str, str, dict[str, int], _Vectors, _Vectors], ...] = (
    (
        "strided-5xf16",
        "add",
        "f16",
        {"size": 2, "stride": 2},
        [[1, 2, 3, 4, 5], [-1, -2, -3, -4, 0.5], [10, 20, 30, 40, 50], [8, 8, 8, 8, 8]],
        [[11, 22, 33, 44, 55], [7, 6, 5, 4, 8.5]] * 2,
    ),
    (
        "clustered-3xi8",
        "minsi",
        "i8",
        {"size": 2},
        [[1, -128, 127], [-1, 0, 126], [5, 6, 7], [7, 6, 5]],
        [[-1, -128, 126]] * 2 + [[5, 6, 5]] * 2,
    ),
    (
        "strided-1xu64",
        "add",
        "u64",
        {"size": 2, "stride": 2},
        [[0xFFFF_FFFF], [1 << 63], [1], [(1 << 63) + 5]],
        [[1 << 32], [5]] * 2,
    ),
)


def _stages(lanes: int) -> Iterator[Fields]:
    """The sums of 0 to 999 and of 1000 to 1999, by three sub-groups, with an acc."""
    layout = {"subgroup_tile": [1, 3], "thread_tile": [1, lanes], "element_tile": [1, 2]}
    for staging, split in (("serial", 1), ("cluster", 1), ("serial", 3)):
        yield {
            "name": f"{staging}-staging-split-{split}",
            "kind": "add",
            "dtype": "i32",
            "shape": [2, 1000],
            "axes": [1],
            "inputs": {"x": {"generate": "arange"}},
            "acc": [1, 2],
            "expect": [499_501, 1_499_502],
            "layout": layout,
            "subgroup_size": lanes,
            "staging": staging,
            "split": split,
        }
