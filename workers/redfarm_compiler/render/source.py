"""One source file: its kernels, and just the types, helpers and extensions that they use."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from redfarm_compiler.render.lanes import collective_function, extensions_for
from redfarm_compiler.render.layout import Lines, braced, paragraphs, static_function, wrapped
from redfarm_compiler.render.spelling import scalar_name, width_suffix
from redfarm_compiler.render.stand_in import SHUFFLE, by_shuffles, lacks, spelled_for
from redfarm_compiler.render.statements import StatementWriter
from redfarm_compiler.tree.index import LARGEST_NARROW
from redfarm_compiler.tree.statements import Function, KernelFunction, Return
from redfarm_compiler.tree.tidy import Uses, tidy
from redfarm_compiler.tree.values import Collective, Record, Type, Value
from redfarm_model.dtypes import DType
from redfarm_model.target import Family, Form, Pin, Target

_UNFUSED = "#pragma OPENCL FP_CONTRACT OFF"
_FUSED_AGAIN = "#pragma OPENCL FP_CONTRACT DEFAULT"


class Source:
    def __init__(self, target: Target, host: Target | None = None, prefix: str = "") -> None:
        """With a `host`, the text is for that device to run in the target's place.

        `prefix` begins each name that it defines.
        """
        self.target, self._host = spelled_for(host, target) if host else target, host
        self._prefix = prefix
        self._pragmas: dict[str, None] = {}
        self._definitions: dict[str, Lines] = {}
        self._names: dict[Function | Record, str] = {}
        self._kernels: list[Lines] = []
        self._extensions: set[str] = set()

    @property
    def needs(self) -> tuple[str, ...]:
        """The extensions that a device must offer."""
        return tuple(sorted(self._extensions))

    def add_kernel(self, kernel: KernelFunction) -> DType:
        """Gives the type of its indices."""
        uses = Uses()
        if kernel.unfused:
            self._pragmas[_UNFUSED] = None
        body = tidy(kernel.body, uses)
        # CPU vectorisers see through 64-bit indices only; on a GPU they cost registers.
        narrow = self.target.family is Family.GPU and uses.largest_index <= LARGEST_NARROW
        writer = StatementWriter(self, index_type := DType.I32 if narrow else DType.I64)
        attributes = [f"reqd_work_group_size({kernel.workgroup_size}, 1, 1)"]
        attributes += self.hold_to(kernel.subgroup_size) if kernel.subgroup_size else []
        lines = writer.lines(body)
        signature = (
            f"kernel void {kernel.name}({', '.join(map(writer.parameter, kernel.parameters))})"
        )
        function = braced(signature, [*writer.constant_lines(), *lines])
        self.add_lines([f"__attribute__(({', '.join(attributes)}))", *function])
        return index_type

    def add_lines(self, lines: Lines) -> None:
        if lines not in self._kernels:
            self._kernels.append(lines)

    def expression(self, value: Value) -> str:
        """For a kernel that is written by hand, and given to `add_lines`."""
        return StatementWriter(self, DType.I64).text(value)

    def text(self, header: Sequence[str] = ()) -> str:
        comments = [f"// {line}" for line in header]
        # Another source may follow it in one program.
        ending = [_FUSED_AGAIN] * bool(self._prefix and _UNFUSED in self._pragmas)
        lines = paragraphs(
            comments, list(self._pragmas), *self._definitions.values(), *self._kernels, ending
        )
        return "".join(f"{part}\n" for line in lines for part in wrapped(line))

    def hold_to(self, lanes: int) -> list[str]:
        """Enables what a kernel for so many lanes needs, and gives the attributes that set them."""
        pin = self.target.subgroup_pin
        self._extensions |= extensions_for(None, self.target)
        if self.target.subgroup_pragma:
            self.enable("cl_khr_subgroups")
        if pin is Pin.HALF_WAVE:
            self.enable("cl_qcom_reqd_sub_group_size")
            return ['qcom_reqd_sub_group_size("half")']
        return [f"intel_reqd_sub_group_size({lanes})"] if pin is Pin.INTEL else []

    def enable(self, extension: str) -> None:
        self._extensions.add(extension)
        self._pragmas[f"#pragma OPENCL EXTENSION {extension} : enable"] = None

    def type_name(self, kind: Type | Record) -> str:
        if isinstance(kind, Type):
            if kind.dtype is DType.F64:
                self.enable("cl_khr_fp64")
            return scalar_name(kind.dtype) + width_suffix(kind.width)
        if kind not in self._names:
            volatile = self.target.volatile_fields
            types = (
                (self.type_name(Type(dtype, kind.width)), name) for name, dtype in kind.members
            )
            members = " ".join(f"{'volatile ' * volatile}{each} {name};" for each, name in types)
            why = [
                "// Volatile, or this driver drops stores to a struct that is then copied."
            ] * volatile
            self._names[kind] = self._define(
                kind.name,
                kind.width,
                lambda name: [*why, f"typedef struct {{ {members} }} {name};"],
            )
        return self._names[kind]

    def function_name(self, function: Function) -> str:
        if function not in self._names:
            if function.unfused:
                self._pragmas[_UNFUSED] = None
            writer, last = StatementWriter(self, DType.I32), function.body[-1]
            assert isinstance(last, Return)
            assert last.value is not None
            parameters = ", ".join(map(writer.parameter, function.parameters)) or "void"
            result, body = (
                self.type_name(last.value.type),
                writer.lines(tidy(function.body, Uses())),
            )
            if self.target.family is Family.GPU and any(p.sizes for p in function.parameters):
                result = f"__attribute__((always_inline)) {result}"  # or the array is in memory
            self._names[function] = self._define(
                function.name,
                max(value.width for value in (last.value, *function.parameters)),
                lambda name: static_function(
                    f"{result} {name}({parameters})", body, function.comment
                ),
            )
        return self._names[function]

    def collective(self, value: Collective, operands: list[str]) -> str:
        if self._host and lacks(self._host, value):
            shuffle = self.collective(SHUFFLE, []).removesuffix("()")
            emulation = partial(by_shuffles, value, shuffle)
            return f"{self._define(f'shuffled_{value.operation}', 1, emulation)}({operands[0]})"
        name, definition = collective_function(value, self.target, self._prefix)
        self._definitions.setdefault(name, definition)
        self._extensions |= extensions_for(value.form, self.target)
        sizes = [str(value.cluster)] * (value.form is Form.CLUSTERED)
        return f"{name}({', '.join([*operands, *sizes])})"

    def float16_vector(self, width: int) -> str:
        attribute = f"__attribute__((ext_vector_type({width})))"
        return self._define("f16", width, lambda name: [f"typedef _Float16 {name} {attribute};"])

    def macro(self, name: str, text: str) -> str:
        return self._define(name, 1, lambda unique: [f"#define {unique} ({text})"])

    def _define(self, stem: str, width: int, definition: Callable[[str], Lines]) -> str:
        """Under a name that nothing else has, unless it has this very definition."""
        stem = self._prefix + stem
        stem += "x" * (width > 1 and stem[-1].isdigit()) + width_suffix(width)
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return next(n for n in names if self._definitions.setdefault(n, d := definition(n)) == d)
