"""Writes calls.cpp, the one source file that differs from model to model."""

import re
from collections.abc import Iterator
from textwrap import dedent, wrap
from typing import Any

from onnx2cann.compiler.emit.literals import c_comment, c_list, c_number, c_size, c_string
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import ALIGNMENT, padded
from onnx2cann.compiler.store.layout import weight_offsets
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import Parameter, Role
from onnx2cann.lowering.ir.dtypes import ACL_TYPES, BF16, DType, short_name
from onnx2cann.lowering.ir.sizes import Symbol, are_static
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import CHIPS

_LINE_WIDTH = 120


def calls_source(module: Module, weights_digest: str) -> str:
    return "\n".join(_Writer(module).lines(weights_digest)) + "\n"


def call_statements(module: Module) -> list[str]:
    """The C++ of each call of the first variant, as calls.cpp has it."""
    writer = _Writer(module)
    list(writer.lines(""))  # names the buffers
    return [dedent("\n".join(writer.statement(call))) for call in module.routine.calls]


class _Writer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._weight_starts, self._weight_bytes = weight_offsets(module.weights)
        self._names: dict[Buffer, str] = {}
        self._interface_bytes = 0

    def lines(self, weights_digest: str) -> Iterator[str]:
        module = self._module
        routines = [variant.routine for variant in module.variants]
        yield c_comment(f"The model as aclnn calls for {module.chip.name} ({module.precision}). Written by onnx2cann.")
        yield '#include "calls.h"\n\n#include <cmath>\n'
        for header in sorted({call.op.api.header for routine in routines for call in routine.calls}):
            yield f'#include "{header}"'
        yield "\nnamespace o2c {\nnamespace {\n"
        for dtype in sorted({buffer.dtype for routine in routines for buffer in routine.buffers()}, key=str):
            acl_type = ACL_TYPES[dtype][0]
            yield f'constexpr ElementType {_type_name(dtype)}{{{acl_type}, {dtype.itemsize}, "{_descr(dtype)}"}};'
        yield "\n// A buffer is {region, first byte, type, elements}."
        for buffer, start in self._weight_starts.items():
            yield self._declaration(buffer, "kWeights", start)
        for number, variant in enumerate(module.variants):
            yield from self._variant(number, variant)
        yield "\n}  // namespace\n\nconst Description& description() {\n    static const Description model{"
        yield f"        {{{module.arena_bytes}, {self._weight_bytes}, {self._interface_bytes}}},"
        yield f'        "{weights_digest}",'
        family = dict.fromkeys([module.chip, *(chip for chip in CHIPS.values() if chip.family is module.chip.family)])
        yield from wrap(
            f"{{{', '.join(c_string(chip.name) for chip in family)}}},",
            _LINE_WIDTH,
            initial_indent=" " * 8,
            subsequent_indent=" " * 9,
        )
        yield f"        {{{', '.join(f'variant{number}()' for number in range(len(routines)))}}}}};"
        yield "    return model;\n}\n\n}  // namespace o2c"

    def _variant(self, number: int, variant: Variant) -> Iterator[str]:
        routine, end = variant.routine, 0
        yield ""
        for buffer in routine.buffers():
            if buffer.storage is Storage.ARENA:
                yield self._declaration(buffer, "kArena", variant.plan.offsets[buffer])
            elif buffer.storage is not Storage.WEIGHT:
                yield self._declaration(buffer, "kInterface", end)
                end += padded(buffer.nbytes, self._module.chip)
                end += -end % ALIGNMENT
        self._interface_bytes = max(self._interface_bytes, end)
        yield f"\nvoid add_calls{number}(Calls& calls) {{"
        for symbol in routine.symbols():
            yield f"    const Size {symbol.name} = {_definition(symbol)};"
        for index, (call, depth) in enumerate(zip(routine.calls, routine.depths())):
            origins = ", ".join(f"{self._module.node_types.get(node, '')} {node}" for node in call.nodes)
            lines = [f"    {c_comment(f'{index}: {origins}')}", *self.statement(call)]
            yield from ("    " * depth + line for line in lines)
        yield from (f"    calls.outputs.push_back({self._view(y)});" for y in routine.outputs.values())
        yield f"}}\n\nVariant variant{number}() {{\n    Variant variant{{{{}}, {{}}, add_calls{number}}};"
        for side, tensors in (("inputs", routine.inputs), ("outputs", routine.outputs)):
            for index, (name, x) in enumerate(tensors.items()):
                shape, bound = f"{side}_shape{index}" if x.rank else "nullptr", x.type.bound
                if x.rank:
                    yield f"    static const int64_t {shape}[] = {c_list(bound.shape)};"
                types = f'"{x.dtype.name}", "{_descr(x.dtype)}"'
                tensor = f"{{{c_string(name)}, {types}, {x.rank}, {shape}, {bound.nbytes}}}"
                yield f"    variant.{side}.push_back({{{tensor}, {self._names[x.buffer]}}});"
        yield "    return variant;\n}"

    def _declaration(self, buffer: Buffer, region: str, start: int) -> str:
        words = "_".join(re.findall(r"[A-Za-z0-9]+", buffer.name))[-48:].strip("_")
        self._names[buffer] = name = f"{buffer.storage[0]}{len(self._names)}_{words}"
        return f"constexpr Buffer {name}{{{region}, {start}, {_type_name(buffer.dtype)}, {buffer.size}}};"

    def statement(self, call: Call) -> Iterator[str]:
        node, on_host = c_string(", ".join(call.nodes)), call.op.api.on_host
        name = call.name.removeprefix("host.")
        line = f"    calls.add_host({node}, HOST({name})" if on_host else f"    calls.add({node}, ACLNN({name})"
        for parameter, argument in call.op.arguments:
            text = f"/*{parameter.name}=*/{self._argument(parameter, argument, on_host)}"
            if parameter.role is not Role.READ and argument:
                text += f".written({call.op.outputs.index(argument) or ''})"
                text += f".measured({call.op.measured_axis})" if isinstance(call.op, Measuring) else ""
            if len(line) + len(text) + 4 > _LINE_WIDTH:
                yield f"{line},"
                line = f"              {text}"
            else:
                line += f", {text}"
        yield f"{line});"

    def _argument(self, parameter: Parameter, argument: Any, on_host: bool) -> str:
        if argument is None:
            return "std::nullopt" if on_host else "nullptr"
        match parameter.c_type:
            case "aclTensor*":
                return self._view(argument)
            case "aclTensorList*":
                return "Views{" + ",\n                  ".join(map(self._view, argument)) + "}"
            case "aclIntArray*":
                return f"{'Ints' if are_static(argument) and not on_host else 'Sizes'}{c_list(argument)}"
            case "aclFloatArray*":
                return "Floats{" + ", ".join(f"float({c_number(item)})" for item in argument) + "}"
            case "aclScalar*":
                kind = {bool: "boolean", float: "real"}.get(type(argument))
                return f"{kind or ('natural' if argument >= 2**63 else 'integer')}({c_number(argument)})"
            case "aclDataType":
                return ACL_TYPES[argument][0]
            case "char*":
                return c_string(argument)
        return c_number(argument)

    def _view(self, x: Tensor) -> str:
        return (
            f"View({self._names[x.buffer]}, {c_list(x.shape)})"
            + (f".at({c_number(x.offset)})" if x.offset else "")
            + ("" if x.is_contiguous else f".strided({c_list(x.strides)})")
            + ("" if x.format == "ND" else f".as(ACL_FORMAT_{x.format})")
        )


def _type_name(dtype: DType) -> str:
    return f"k{short_name(dtype).capitalize()}"


def _descr(dtype: DType) -> str:
    return "|V2" if dtype == BF16 else dtype.str


def _definition(symbol: Symbol) -> str:
    if symbol.function:
        return f"{symbol.function}({', '.join(map(c_size, symbol.operands))})"
    return f"calls.variable({c_size(symbol.low)}, {c_size(symbol.high)})"
