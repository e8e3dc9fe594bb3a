"""Lines of C: blocks, loops, index arithmetic, and leaving out what nothing uses."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

_COLUMNS = 100

Lines = list[str]
Term = tuple[str, int | str]
"""A C expression and its coefficient."""


def block(header: str, body: Sequence[str]) -> Lines:
    return [f"{header} {{".lstrip(), *_indented(body), "}"]


def statement(header: str, body: Sequence[str]) -> Lines:
    """A loop or a branch, without braces around a single line."""
    return [header, *_indented(body)] if len(body) == 1 else block(header, body)


def guarded(conditions: Iterable[str], body: Sequence[str]) -> Lines:
    test = " && ".join(conditions)
    return statement(f"if ({test})", body) if test else list(body)


def either(condition: str, then: Sequence[str], otherwise: Sequence[str]) -> Lines:
    return [f"if ({condition}) {{", *_indented(then), "} else {", *_indented(otherwise), "}"]


def paragraphs(*groups: Sequence[str]) -> Lines:
    """The groups that are not empty, with a blank line between them."""
    return [line for group in groups if group for line in ("", *group)][1:]


def function(signature: str, body: Sequence[str], comment: str = "") -> Lines:
    head = [f"// {line}" for line in comment.splitlines()]
    short = f"static {signature} {{ {body[0]} }}"
    fits = len(body) == 1 and len(short) <= _COLUMNS
    return [*head, short] if fits else [*head, *block(f"static {signature}", body)]


def operand(expression: str) -> str:
    """`expression`, in parentheses unless it binds as tightly as a cast."""
    depth = 0
    for character in expression:
        depth += (character in "([{") - (character in ")]}")
        if character in " -" and depth == 0:
            return f"({expression})"
    return expression


def linear(terms: Iterable[Term]) -> str:
    """The sum of the terms, without those that are zero."""
    products = [
        value if factor == 1 else f"{operand(value)} * {factor}"
        for value, factor in terms
        if value != "0" and factor != 0
    ]
    return " + ".join(products) or "0"


def digit(value: str, limit: int, step: int, count: int) -> str:
    """`value / step % count` for a value below `limit`, without the operations that do nothing.

    Intel's CPU vectoriser turns a contiguous load into a gather behind even an idle `%`.
    """
    if count == 1:
        return "0"
    quotient = value if step == 1 else f"{operand(value)} / {step}"
    if step * count >= limit:
        return quotient
    return f"{operand(value) if step == 1 else quotient} % {count}"


def names_in(lines: Iterable[str]) -> set[str]:
    return {name for line in lines for name in re.findall(r"\w+", line.partition("//")[0])}


def used(definitions: Mapping[str, Sequence[str]], body: Iterable[str]) -> list[str]:
    """The names that `body` needs, directly or not. A definition uses only earlier ones."""
    needed = names_in(body)
    for name in reversed(list(definitions)):
        if name in needed:
            needed |= names_in(definitions[name])
    return [name for name in definitions if name in needed]


def declared(definitions: Mapping[str, Sequence[str]], body: Sequence[str]) -> Lines:
    """`body`, after those of the definitions that it needs."""
    return [*(line for name in used(definitions, body) for line in definitions[name]), *body]


def wrapped(line: str) -> Lines:
    """Breaks a long line at the spaces that are least deep in brackets."""
    code = line.lstrip()
    indent = line[: len(line) - len(code)]
    if len(line) <= _COLUMNS or '"' in line or code.startswith("#"):
        return [line]
    if code.startswith("//"):
        start = f"{indent}// "
        return textwrap.wrap(code[3:], _COLUMNS, initial_indent=start, subsequent_indent=start)
    lines, margin = [], indent
    while len(margin + code) > _COLUMNS:
        depths = accumulate((c in "([{") - (c in ")]}") for c in code[: _COLUMNS - len(margin)])
        breaks = [
            (-depth, code[at - 1] == ",", at)
            for at, depth in enumerate(depths)
            if at > 20 and code[at] == " " and code[at - 1] in ",=?:&|+"
        ]
        if not breaks:
            break
        at = max(breaks)[-1]
        lines.append(margin + code[:at])
        margin, code = indent + "    ", code[at + 1 :]
    return [*lines, margin + code]


def _indented(lines: Iterable[str]) -> Lines:
    return [f"  {line}" if line else "" for line in lines]
