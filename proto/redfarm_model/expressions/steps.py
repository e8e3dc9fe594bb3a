"""A checked expression: a list of typed steps, each of which uses earlier ones."""

from dataclasses import dataclass
from enum import StrEnum

from redfarm_model.dtypes import DType


class Op(StrEnum):
    """Both operands have one type, which is the result's but for comparisons.

    Integers wrap. Floats are f32 or f64, and each step rounds. Only a cast gives a 16-bit float,
    and only a cast takes one.
    """

    INPUT = "input"  # converted to the step's type
    CONSTANT = "constant"
    CAST = "cast"
    TRUNCATE = "truncate"  # a float to an integer: towards zero, saturating; NaN gives 0
    NEGATE = "negate"
    INVERT = "~"  # of a bool, its opposite
    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"  # integers round towards zero; by zero they give 0
    FLOOR_DIVIDE = "//"  # integers only; by zero, 0
    MODULO = "%"  # integers only; has the divisor's sign; by zero, 0
    AND = "&"
    OR = "|"
    XOR = "^"
    SHIFT_LEFT = "<<"  # a negative count, or one past the width, shifts every bit out
    SHIFT_RIGHT = ">>"
    LESS = "<"
    LESS_EQUAL = "<="
    GREATER = ">"
    GREATER_EQUAL = ">="
    EQUAL = "=="
    NOT_EQUAL = "!="
    ABS = "abs"
    EXP = "exp"
    LOG = "log"
    SQRT = "sqrt"
    MIN = "min"  # any NaN gives NaN; -0 < +0
    MAX = "max"
    WHERE = "where"


COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL, Op.EQUAL, Op.NOT_EQUAL)
ARITIES = {Op.ABS: 1, Op.EXP: 1, Op.LOG: 1, Op.SQRT: 1, Op.MIN: 2, Op.MAX: 2, Op.WHERE: 3}


@dataclass(frozen=True)
class Step:
    op: Op
    dtype: DType
    operands: tuple[int, ...] = ()
    """Positions of earlier steps."""
    text: str = ""
    """An input's name, or a constant as Python prints it."""

    @property
    def number(self) -> float:
        """A constant's value. A float is exactly of the step's type."""
        return float(self.text) if self.dtype.is_float else int(self.text)


@dataclass(frozen=True)
class Expression:
    text: str
    """In a normal form, made only of the grammar's own characters."""
    steps: tuple[Step, ...]
    """The last is the result."""

    @property
    def dtype(self) -> DType:
        return self.steps[-1].dtype

    @property
    def names(self) -> set[str]:
        return {step.text for step in self.steps if step.op is Op.INPUT}
