"""A row as MLIR, in the linalg.generic form that front ends give to IREE."""

from collections.abc import Sequence

from benchmarks.suite import Row
from redfarm_model.dtypes import DType

IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
_ZERO, _LOWEST = "0.0", "0xFF800000"


def mlir_of(row: Row) -> str:
    function = _Function(row)
    result, element = _BODIES[row.operation](function)
    output = function.output(element)
    lines = [*function.lines, f"return {result} : {output}"]
    body = "\n".join(f"  {line}" for line in lines)
    return f"func.func @reduce(%x: {function.input}) -> {output} {{\n{body}\n}}\n"


class _Function:
    """In a body, %e is the element, %p another per-output value, and %a0, %a1 the accumulators."""

    def __init__(self, row: Row) -> None:
        self.row, self.lines = row, list[str]()
        self.input = _tensor(row.shape, str(row.dtype))

    def output(self, element: str) -> str:
        return _tensor([self.row.shape[axis] for axis in self.row.kept], element)

    def fold(self, name: str, starts: dict[str, str], body: str, using: str = "") -> str:
        """Reduces %x into one accumulator for each type in `starts`."""
        rank, kept = len(self.row.shape), self.row.kept
        for element, start in starts.items():
            tensor, stem = self.output(element), f"{name}_{element}"
            self.lines += [
                f"{stem}_start = arith.constant {start} : {element}",
                f"{stem}_empty = tensor.empty() : {tensor}",
                f"{stem} = linalg.fill ins({stem}_start : {element}) "
                f"outs({stem}_empty : {tensor}) -> {tensor}",
            ]
        inputs = [("%x", self.input, f"%e: {self.row.dtype}")]
        inputs += [(using, self.output("f32"), "%p: f32")] if using else []
        outputs = [(f"{name}_{t}", self.output(t), f"%a{i}: {t}") for i, t in enumerate(starts)]
        maps = [_map(rank, range(rank))] + [_map(rank, kept)] * (len(inputs + outputs) - 1)
        iterators = ["parallel" if axis in kept else "reduction" for axis in range(rank)]
        self._generic(f"{name}:{len(starts)}", maps, iterators, inputs, outputs, body)
        return f"{name}#{len(starts) - 1}"

    def finish(self, name: str, value: str, element: str, body: str, using: str = "") -> str:
        """Maps each f32 output, %e, to `element`."""
        rank, tensor = len(self.row.kept), self.output(element)
        self.lines.append(f"{name}_empty = tensor.empty() : {tensor}")
        inputs = [(value, self.output("f32"), "%e: f32")]
        inputs += [(using, self.output("f32"), "%p: f32")] if using else []
        maps = [_map(rank, range(rank))] * (len(inputs) + 1)
        outputs = [(f"{name}_empty", tensor, f"%unused: {element}")]
        self._generic(name, maps, ["parallel"] * rank, inputs, outputs, body)
        return name

    def _generic(
        self,
        name: str,
        maps: list[str],
        iterators: list[str],
        inputs: list[tuple[str, str, str]],
        outputs: list[tuple[str, str, str]],
        body: str,
    ) -> None:
        ins, in_types, in_scalars = map(", ".join, zip(*inputs, strict=True))
        outs, out_types, out_scalars = map(", ".join, zip(*outputs, strict=True))
        quoted = ", ".join(f'"{iterator}"' for iterator in iterators)
        self.lines += [
            f"{name} = linalg.generic",
            f"    {{indexing_maps = [{', '.join(maps)}], iterator_types = [{quoted}]}}",
            f"    ins({ins} : {in_types}) outs({outs} : {out_types}) {{",
            f"^bb0({in_scalars}, {out_scalars}):",
            *(f"  {line.strip()}" for line in body.split(";")),
            f"}} -> ({out_types})",
        ]


def _tensor(shape: Sequence[int], element: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def _map(rank: int, results: Sequence[int]) -> str:
    dimensions, used = (", ".join(f"d{axis}" for axis in axes) for axes in (range(rank), results))
    return f"affine_map<({dimensions}) -> ({used})>"


def _adding(value: str) -> str:
    return f"%r = arith.addf {value}, %a0 : f32; linalg.yield %r : f32"


def _sum(f: _Function) -> tuple[str, str]:
    dtype = f.row.dtype
    if dtype is DType.F32:
        return f.fold("%sum", {"f32": _ZERO}, _adding("%e")), "f32"
    if dtype is DType.I8:
        body = "%w = arith.extsi %e : i8 to i32; %r = arith.addi %w, %a0 : i32"
        return f.fold("%sum", {"i32": "0"}, f"{body}; linalg.yield %r : i32"), "i32"
    step = _adding("%w")
    if f.row.operation == "squares":
        step = f"%s = arith.mulf %w, %w : f32; {_adding('%s')}"
    total = f.fold("%sum", {"f32": _ZERO}, f"%w = arith.extf %e : {dtype} to f32; {step}")
    narrow = f"%r = arith.truncf %e : f32 to {dtype}; linalg.yield %r : {dtype}"
    return f.finish("%narrow", total, str(dtype), narrow), str(dtype)


def _maximum(f: _Function) -> tuple[str, str]:
    body = "%r = arith.maximumf %e, %a0 : f32; linalg.yield %r : f32"
    return f.fold("%top", {"f32": _LOWEST}, body), "f32"


def _argmax(f: _Function) -> tuple[str, str]:
    body = """%i = linalg.index 1 : index; %n = arith.index_cast %i : index to i64;
        %v = arith.maximumf %e, %a0 : f32; %wins = arith.cmpf ogt, %e, %a0 : f32;
        %r = arith.select %wins, %n, %a1 : i64; linalg.yield %v, %r : f32, i64"""
    return f.fold("%best", {"f32": _LOWEST, "i64": "0"}, body), "i64"


def _variance(f: _Function) -> tuple[str, str]:
    divide = f"""%n = arith.constant {f.row.shape[1]}.0 : f32; %r = arith.divf %e, %n : f32;
        linalg.yield %r : f32"""
    mean = f.finish("%mean", _sum(f)[0], "f32", divide)
    body = f"%d = arith.subf %e, %p : f32; %s = arith.mulf %d, %d : f32; {_adding('%s')}"
    return f.finish("%var", f.fold("%spread", {"f32": _ZERO}, body, mean), "f32", divide), "f32"


def _logsumexp(f: _Function) -> tuple[str, str]:
    top = _maximum(f)[0]
    body = f"%d = arith.subf %e, %p : f32; %s = math.exp %d : f32; {_adding('%s')}"
    total = f.fold("%sum", {"f32": _ZERO}, body, top)
    log = "%l = math.log %e : f32; %r = arith.addf %l, %p : f32; linalg.yield %r : f32"
    return f.finish("%log", total, "f32", log, top), "f32"


_BODIES = {
    "add": _sum,
    "squares": _sum,
    "maximumf": _maximum,
    "argmax": _argmax,
    "var": _variance,
    "logsumexp": _logsumexp,
}
