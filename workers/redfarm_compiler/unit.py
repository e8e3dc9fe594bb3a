"""What the kernels of one source file share: helper functions and the extensions they need."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from redfarm_compiler.text import Lines, function, names_in, paragraphs, used, wrapped
from redfarm_model.target import Target


@dataclass
class Unit:
    target: Target
    _helpers: dict[str, Lines] = field(default_factory=dict)
    _pragmas: dict[str, None] = field(default_factory=dict)

    def define(self, name: str, lines: Sequence[str]) -> str:
        self._helpers.setdefault(name, list(lines))
        return name

    def function(
        self, result: str, name: str, parameters: str, body: Sequence[str], comment: str = ""
    ) -> str:
        return self.define(name, function(f"{result} {name}({parameters})", body, comment))

    def pragma(self, text: str) -> None:
        self._pragmas[f"#pragma OPENCL {text}"] = None

    def source(self, header: Sequence[str], kernels: Sequence[Lines]) -> str:
        code = paragraphs(*kernels)
        helpers = [self._helpers[name] for name in used(self._helpers, code)]
        code = paragraphs(*helpers, code)
        if any(name.rstrip("0123456789") == "double" for name in names_in(code)):
            self.pragma("EXTENSION cl_khr_fp64 : enable")
        lines = paragraphs(header, list(self._pragmas), code)
        return "".join(f"{part}\n" for line in lines for part in wrapped(line))
