"""Finds a module's reductions, and hands each to the module for its dialect."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from iree.compiler import ir

from redfarm.mlir import gpu, linalg, vector
from redfarm.mlir.constants import Constants
from redfarm.mlir.findings import Finding, Found, Options, RefusalError, Remark
from redfarm.mlir.nodes import enclosing_function, line_of, symbol_name, walk
from redfarm.mlir.sites import Site

_IMPORTERS: dict[str, Callable[[Site], list[dict[str, Any]]]] = {
    "linalg.generic": linalg.specs,
    "linalg.reduce": linalg.specs,
    "vector.multi_reduction": vector.specs,
    "vector.reduction": vector.specs,
    "gpu.subgroup_reduce": gpu.subgroup_specs,
    "gpu.all_reduce": gpu.workgroup_specs,
}
_FOREIGN = re.compile(r"(stablehlo|mhlo)\.reduce|tosa\.(reduce_\w+|argmax)|\w+\.arg_compare")


def findings_in(
    module: ir.Module, text: str, first_line: int, options: Options
) -> Iterator[Finding]:
    constants = Constants(text)
    for op in list(walk(module.operation)):
        if op.name not in _IMPORTERS and not _FOREIGN.fullmatch(op.name):
            continue
        line, site = first_line + line_of(op.location) - 1, Site(op, constants, options)
        try:
            specs = _specs(site)
        except RefusalError as refusal:
            yield Remark(line, f"{op.name}: {refusal}", refuses=True)
            continue
        function = enclosing_function(op)
        name = f"{symbol_name(function)[:200] if function else op.name}:{line}"
        yield from (Remark(line, warning) for warning in site.warnings)
        for number, fields in enumerate(specs):
            yield Found(line, {"name": f"{name}#{number}" if len(specs) > 1 else name, **fields})


def _specs(site: Site) -> list[dict[str, Any]]:
    if site.op.name not in _IMPORTERS:
        raise RefusalError("redfarm does not read this op; lower it to linalg first")
    if site.op.parent and site.op.parent.name == "vector.mask":
        raise RefusalError("it is under vector.mask, and a spec has no mask")
    try:
        return _IMPORTERS[site.op.name](site)
    except RecursionError:
        raise RefusalError("the ops that feed it are nested too deeply") from None
    except MemoryError:
        limit = site.options.memory_bytes >> 20
        raise RefusalError(f"its data is past the memory limit of {limit:,} MiB") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # MLIR allows more than any importer foresees. The chunk's other reductions still count.
        raise RefusalError(f"redfarm does not know this form of it ({error!r:.200})") from None
