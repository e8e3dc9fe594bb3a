"""A file's specs and faults, as rows."""

import re
from pathlib import Path

from redfarm.check.finding import meant_as_spec
from redfarm.check.rows import Problem, Row
from redfarm.cli.common import Status
from redfarm.files import is_mlir, load, load_mlir
from redfarm.mlir.findings import Options
from redfarm.mlir.reading import Imported
from redfarm_model.errors import SpecError

_PLACED = re.compile(r"(?::(\d+))?(?:: )?(.*)", re.DOTALL)
_WARNING = "warning: "


def read_rows(file: Path, options: Options, *, named: bool) -> list[Row]:
    """There are none for a file that was found in a folder and is no spec."""
    if not named and not meant_as_spec(file):
        return []
    try:
        imported = load_mlir(file, options) if is_mlir(file) else Imported(load(file))
    except SpecError as error:
        line, message = _placed(str(error), file)
        if not named and is_mlir(file) and message.startswith("the file holds no reduction"):
            return []
        row = _fault(file, line, message)
        row.notes += ["if this file is no spec, leave it out with --exclude"] * (not named)
        return [row]
    rows = [Row(spec.name, file, _placed(spec.origin, file)[0], spec) for spec in imported.specs]
    by_line = {row.line: row for row in rows}
    for line, message in (_placed(each, file) for each in imported.messages):
        if not message.startswith(_WARNING):
            rows.append(_fault(file, line, message))
        elif rows:
            by_line.get(line, rows[0]).notes.append(message.removeprefix(_WARNING))
    return sorted(rows, key=lambda row: row.line)


def _fault(file: Path, line: int, message: str) -> Row:
    return Row(str(file), file, line, problems=[Problem("invalid", message, Status.BAD_INPUT)])


def _placed(text: str, file: Path) -> tuple[int, str]:
    """Takes `file:line: message` apart."""
    match = _PLACED.fullmatch(text.removeprefix(str(file)))
    assert match
    return int(match[1] or 1), match[2]
