"""Statements as lines of text."""

from redfarm_compiler.render.layout import Lines, braced, headed, indented
from redfarm_compiler.render.spelling import SPACES
from redfarm_compiler.render.values import ValueWriter
from redfarm_compiler.tree import statements as tree
from redfarm_compiler.tree.index import INDEX, Index
from redfarm_compiler.tree.values import COMPARISONS, Infix, Memory, Space, Variable
from redfarm_model.dtypes import DType

_PRAGMAS = {True: ["#pragma unroll"], False: ["#pragma unroll 1"], None: []}


class StatementWriter(ValueWriter):
    def lines(self, block: tree.Block) -> Lines:
        return [line for statement in block for line in self._lines(statement)]

    def parameter(self, variable: Variable) -> str:
        kind = self.type_name(variable.type)
        if variable.space is not Space.PRIVATE:
            return f"{SPACES[variable.space]}{kind} *restrict {variable.name}"
        return f"{kind} {'*' * bool(variable.sizes)}{variable.name}"

    def constant_lines(self) -> Lines:
        """Defines those that the lines so far have named."""
        pairs = sorted((name, n) for name, n in self.constants.items() if isinstance(n, int))
        small = ", ".join(f"{name} = {number}" for name, number in pairs if number < 1 << 31)
        large = [f"const long {name} = {number};" for name, number in pairs if number >= 1 << 31]
        computed = [
            f"const {self.type_name(INDEX)} {name} = {text};"
            for name, text in self.constants.items()
            if isinstance(text, str)
        ]
        return [f"enum {{ {small} }};"] * bool(small) + large + computed

    def _lines(self, statement: tree.Statement) -> Lines:
        match statement:
            case tree.Declare():
                return [f"{self._declaration(statement)};"]
            case tree.Assign():
                return [f"{self._assignment(statement)};"]
            case tree.Effect(value):
                return [f"{self.text(value)};"]
            case tree.Return(value):
                return ["return;" if value is None else f"return {self.text(value)};"]
            case tree.Barrier():
                return ["barrier(CLK_LOCAL_MEM_FENCE);"]
            case tree.Comment(text):
                return [text and f"// {text}"]
            case tree.Branch(condition, body, otherwise):
                if condition is None:
                    return braced("", self.lines(body))
                header, lines = f"if ({self.text(condition)})", self.lines(body)
                if not otherwise:
                    return headed(header, lines)
                return [f"{header} {{", *indented(lines), *braced("} else", self.lines(otherwise))]
            case tree.Loop(start, condition, advance, body, unroll):
                first = self._declaration(start) if start else ""
                header = f"for ({first}; {self.text(condition)}; {self._assignment(advance)})"
                return [*_PRAGMAS[unroll], *headed(header, self.lines(body))]

    def _declaration(self, statement: tree.Declare) -> str:
        variable, value = statement.variable, statement.value
        kind = "const " if statement.fixed else SPACES[variable.space]
        kind += "volatile " * variable.volatile + self.type_name(variable.type)
        sizes = "".join(f"[{self.text(size)}]" for size in variable.sizes)
        return f"{kind} {variable.name}{sizes}" + (
            "" if value is None else f" = {self.text(value)}"
        )

    def _assignment(self, statement: tree.Assign) -> str:
        target, value = statement.target, statement.value
        if isinstance(target, Memory):
            return self.store(target, value)
        change = value.value if isinstance(value, Index) else value
        if isinstance(change, Infix) and change.operands[0] is target:
            symbol, amount = change.symbol, self.beside(change.operands[1], target)
            overflows = symbol == "*" and change.type.width == 1 and change.dtype is DType.U16
            if isinstance(target, Index) and (symbol, amount) == ("+", "1"):
                return f"{self.text(target)}++"
            if symbol not in COMPARISONS and not overflows:
                return f"{self.text(target)} {symbol}= {amount}"
        return f"{self.text(target)} = {self.text(value)}"
