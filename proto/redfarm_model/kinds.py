"""Combining kinds, their other names, and the types that suit them."""

from enum import StrEnum

from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError, unknown_name


class Kind(StrEnum):
    ADD = "add"
    MUL = "mul"
    MINSI = "minsi"
    MAXSI = "maxsi"
    MINUI = "minui"
    MAXUI = "maxui"
    AND = "and"
    OR = "or"
    XOR = "xor"
    MINNUMF = "minnumf"
    MAXNUMF = "maxnumf"
    MINIMUMF = "minimumf"
    MAXIMUMF = "maximumf"
    ARGMIN = "argmin"
    ARGMAX = "argmax"
    MEAN = "mean"
    VAR = "var"
    STD = "std"
    LOGSUMEXP = "logsumexp"
    COMBINE = "combine"  # a user's own expression; no spec names it as its kind

    @property
    def finds_index(self) -> bool:
        return self in (Kind.ARGMIN, Kind.ARGMAX)

    @property
    def is_statistic(self) -> bool:
        return self in (Kind.MEAN, Kind.VAR, Kind.STD, Kind.LOGSUMEXP)

    def suits(self, dtype: DType) -> bool:
        if self.finds_index:
            return dtype is not DType.BOOL
        return dtype.is_float if self.is_statistic else self in _kinds_for(dtype)


_ARITHMETIC = (Kind.ADD, Kind.MUL)
_BITWISE = (Kind.AND, Kind.OR, Kind.XOR)
_INTEGER_KINDS = (*_ARITHMETIC, Kind.MINSI, Kind.MAXSI, Kind.MINUI, Kind.MAXUI, *_BITWISE)
_FLOAT_KINDS = (*_ARITHMETIC, Kind.MINNUMF, Kind.MAXNUMF, Kind.MINIMUMF, Kind.MAXIMUMF)

_NAMES = {kind.value: kind for kind in Kind if kind is not Kind.COMBINE} | {
    "sum": Kind.ADD,
    "prod": Kind.MUL,
    "all": Kind.AND,
    "any": Kind.OR,
    **dict.fromkeys(("minf", "minimumnumf", "nanmin"), Kind.MINNUMF),
    **dict.fromkeys(("maxf", "maximumnumf", "nanmax"), Kind.MAXNUMF),
}
# C's and LLVM's names. The nearest spelling, `min` or `max`, would give other results.
_FOREIGN_NAMES = {
    theirs + extreme: extreme + ours
    for extreme in ("min", "max")
    for theirs, ours in (("f", "numf"), ("s", "si"), ("u", "ui"))
}


def _kinds_for(dtype: DType) -> tuple[Kind, ...]:
    return _FLOAT_KINDS if dtype.is_float else _INTEGER_KINDS if dtype.is_integer else _BITWISE


def _extreme(name: str, dtype: DType) -> Kind:
    """What NumPy's `min` or `max` means for the type."""
    if dtype is DType.BOOL:
        return Kind.AND if name == "min" else Kind.OR
    return Kind(name + ("imumf" if dtype.is_float else "si" if dtype.is_signed else "ui"))


def tests_truth(name: str) -> bool:
    """`all` and `any` ask whether elements are non-zero, as in NumPy, so they fold bools."""
    return name.strip().lower() in ("all", "any")


def resolve_kind(name: str, dtype: DType) -> Kind:
    """The kind that `name` means when values of `dtype` are folded."""
    spelled = name.strip().lower()
    if spelled in ("min", "max"):
        return _extreme(spelled, dtype)
    if spelled in _FOREIGN_NAMES:
        raise SpecError(f"unknown kind {name!r}; did you mean '{_FOREIGN_NAMES[spelled]}'?", "kind")
    if spelled not in _NAMES:
        raise unknown_name("kind", name, [*_NAMES, "min", "max"], "kind")
    kind = _NAMES[spelled]
    if kind.suits(dtype):
        return kind
    suited = [("an integer", DType.I32), ("a float", DType.F32)]
    needs = " or ".join(words for words, example in suited if kind.suits(example))
    family = "float" if dtype.is_float else "integer" if dtype.is_integer else "bool"
    message = f"kind '{spelled}' needs {needs} type, not {dtype}; "
    if kind.is_statistic:
        raise SpecError(f"{message}to convert the elements, set acc_dtype: f32", "kind")
    message += f"{family} kinds are {', '.join(_kinds_for(dtype))}"
    if dtype is DType.BOOL and kind is Kind.ADD:
        message += "; to count, set acc_dtype: i32"
    raise SpecError(message, "kind")
