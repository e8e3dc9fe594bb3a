"""Spec files."""

import os
from pathlib import Path

from redfarm.documents import Document, DocumentError, Table, read_documents
from redfarm.scalars import Place, shown
from redfarm.spec import Spec, check, spec_of
from redfarm_model.errors import SpecError
from redfarm_model.limits import DEFAULT_LIMITS


def load(path: str | os.PathLike[str]) -> list[Spec]:
    """The specs of a YAML or JSON file. A bad one raises SpecError, as `file:line: message`."""
    file = Path(path)
    try:
        tables = [table for each in read_documents(_read(file)) for table in _tables(each)]
    except DocumentError as error:
        raise SpecError(f"{file}:{error.line}: {error}") from None
    if not tables:
        raise SpecError(f"{file}:1: the file holds no spec; one needs a kind, a dtype and a shape")
    return [
        _spec(table, file, f"{file.stem}-{number}" if len(tables) > 1 else file.stem)
        for number, table in enumerate(tables, 1)
    ]


def _read(file: Path) -> bytes:
    limit = DEFAULT_LIMITS.spec_file_bytes
    try:
        with file.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise SpecError(f"{file}: cannot read it: {error.strerror}") from None
    if len(data) > limit:
        raise SpecError(
            f"{file}: it is past the spec file limit of {limit >> 20} MiB; "
            "put large inputs in .npy files"
        )
    return data


def _tables(document: Document) -> list[Table]:
    """A document is a spec, a list of specs, or empty, as after a trailing `---`."""
    if document.content in (None, ""):
        return []
    items = document.content if isinstance(document.content, list) else [document.content]
    for item in items:
        if not isinstance(item, Table):
            raise DocumentError(
                document.line, f"a spec is a mapping such as 'kind: add', not {shown(item)}"
            )
    return items


def _spec(table: Table, file: Path, default_name: str) -> Spec:
    fields = {**table, "name": table.get("name") or default_name}
    try:
        return spec_of(check(fields, Place(folder=file.parent), origin=f"{file}:{table.line}"))
    except SpecError as error:
        raise SpecError(f"{file}:{table.line_of(error.field)}: {error}", error.field) from None
