"""Writes calls.cpp, the one source file that differs from model to model."""

import re
from collections.abc import Iterator
from textwrap import dedent, wrap
from typing import Any

from onnx2cann.compiler.emit import converted_weights
from onnx2cann.compiler.emit.literals import INT64_MAX, c_braces, c_comment, c_list, c_number, c_size, c_string
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import padded
from onnx2cann.compiler.store.layout import padding, weight_offsets
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import Parameter, Role
from onnx2cann.lowering.ir.dtypes import ACL_TYPES, BF16, DType, short_name
from onnx2cann.lowering.ir.sizes import Symbol, always_equal, are_static
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import CHIPS
from onnx2cann.passes.pictures.pixel_input import PixelInput

_LINE_WIDTH = 120


def calls_source(module: Module, weights_digest: str, weights_crc: int) -> str:
    return "\n".join(_Writer(module).lines(weights_digest, weights_crc)) + "\n"


def call_statements(module: Module) -> list[str]:
    """Returns the C++ of each call of the first variant, as calls.cpp has it."""
    writer = _Writer(module)
    list(writer.lines("", 0))  # names the buffers
    return [dedent("\n".join(writer.statement(call))) for call in module.routine.calls]


class _Writer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._weight_starts, self._weight_bytes = weight_offsets(module.weights)
        self._names: dict[Buffer, str] = {}
        self._interface_bytes = 0

    def lines(self, weights_digest: str, weights_crc: int) -> Iterator[str]:
        module = self._module
        routines = [variant.routine for variant in module.variants]
        yield c_comment(f"The model as aclnn calls for {module.chip.name} ({module.precision}). Written by onnx2cann.")
        yield '#include "calls.h"\n\n#include <cmath>\n'
        for header in sorted({call.op.api.header for routine in routines for call in routine.calls}):
            yield f'#include "{header}"'
        if converted_weights.are_used(module):
            yield f'#include "{converted_weights.HEADER}"'
        yield "\nnamespace o2c {\nnamespace {\n"
        for dtype in sorted({buffer.dtype for routine in routines for buffer in routine.buffers()}, key=str):
            fields = c_braces([_acl_type(dtype), dtype.itemsize, c_string(_npy_type(dtype))])
            yield f"constexpr ElementType {_type_name(dtype)}{fields};"
        yield "\n// A buffer is {region, first byte, type, elements}."
        for buffer, start in self._weight_starts.items():
            yield self._declaration(buffer, "kWeights", start)
        for number, variant in enumerate(module.variants):
            yield from self._variant(number, variant)
        yield "\n}  // namespace\n"
        yield from self._description(weights_digest, weights_crc)
        yield "\n}  // namespace o2c"

    def _description(self, weights_digest: str, weights_crc: int) -> Iterator[str]:
        module = self._module
        region_bytes = c_braces([module.arena_bytes, self._weight_bytes, self._interface_bytes])
        others = [chip for chip in CHIPS.values() if chip.family is module.chip.family and chip != module.chip]
        family = c_braces(c_string(chip.name) for chip in [module.chip, *others])
        variants = c_braces(f"variant{number}()" for number in range(len(module.variants)))
        yield "const Description& description() {"
        yield "    static const Description model{"
        yield f"        {region_bytes},"
        yield f'        "{weights_digest}",'
        yield f"        {weights_crc:#010x},"
        yield from wrap(f"{family},", _LINE_WIDTH, initial_indent=" " * 8, subsequent_indent=" " * 9)
        yield f"        {variants}}};"
        yield "    return model;"
        yield "}"

    def _variant(self, number: int, variant: Variant) -> Iterator[str]:
        yield ""
        yield from self._buffers(variant)
        yield f"\nvoid add_calls{number}(Calls& calls) {{"
        yield from self._calls(variant.routine)
        yield "}"
        yield f"\nVariant variant{number}() {{"
        yield f"    Variant variant{{{{}}, {{}}, add_calls{number}}};"
        yield from self._ports("inputs", variant.routine.inputs)
        yield from self._ports("outputs", variant.routine.outputs)
        for pixels in variant.pixels:
            index = list(variant.routine.inputs).index(pixels.name)
            yield f"    variant.inputs[{index}].frame = O2cFrame{_frame(pixels)};"
        yield "    return variant;"
        yield "}"

    def _buffers(self, variant: Variant) -> Iterator[str]:
        """Declares the buffers of the arena, and places the inputs and outputs one after another in their region."""
        interface_end = 0
        for buffer in variant.routine.buffers():
            if buffer.storage is Storage.ARENA:
                yield self._declaration(buffer, "kArena", variant.plan.offsets[buffer])
            elif buffer.storage is not Storage.WEIGHT:
                yield self._declaration(buffer, "kInterface", interface_end)
                interface_end += padded(buffer.nbytes, self._module.chip)
                interface_end += padding(interface_end)
        self._interface_bytes = max(self._interface_bytes, interface_end)

    def _calls(self, routine: Routine) -> Iterator[str]:
        for symbol in routine.symbols():
            yield f"    const Size {symbol.name} = {_definition(symbol)};"
        for index, (call, depth) in enumerate(zip(routine.calls, routine.depths())):
            origins = ", ".join(f"{self._module.node_types.get(node, '')} {node}" for node in call.nodes)
            comment = c_comment(f"{index}: {origins}")
            for line in [f"    {comment}", *self.statement(call)]:
                yield "    " * depth + line
        for y in routine.outputs.values():
            yield f"    calls.outputs.push_back({self._view(y)});"

    def _ports(self, side: str, tensors: dict[str, Tensor]) -> Iterator[str]:
        """Describes the inputs or the outputs for model.h, with each run-time size at its bound."""
        for index, (name, x) in enumerate(tensors.items()):
            bound = x.type.bound
            if x.rank > 0:
                shape = f"{side}_shape{index}"
                yield f"    static const int64_t {shape}[] = {c_list(bound.shape)};"
            else:
                shape = "nullptr"
            dtype, npy_type = c_string(x.dtype.name), c_string(_npy_type(x.dtype))
            tensor = c_braces([c_string(name), dtype, npy_type, x.rank, shape, x.type.largest_nbytes])
            yield f"    variant.{side}.push_back({c_braces([tensor, self._names[x.buffer], '{}'])});"

    def _declaration(self, buffer: Buffer, region: str, start: int) -> str:
        words = "_".join(re.findall(r"[A-Za-z0-9]+", buffer.name))[-48:].strip("_")
        storage_initial = buffer.storage.value[0]
        name = f"{storage_initial}{len(self._names)}_{words}"
        self._names[buffer] = name
        return f"constexpr Buffer {name}{c_braces([region, start, _type_name(buffer.dtype), buffer.size])};"

    def statement(self, call: Call) -> Iterator[str]:
        nodes = c_string(", ".join(call.nodes))
        on_host = call.op.api.on_host
        if on_host:
            line = f"    calls.add_host({nodes}, HOST({call.name.removeprefix('host.')})"
        else:
            line = f"    calls.add({nodes}, ACLNN({call.name})"
        for parameter, argument in call.op.arguments:
            text = self._argument(parameter, argument, on_host)
            text = f"/*{parameter.name}=*/{converted_weights.marked(text, call.op, parameter, self._module.chip)}"
            if parameter.role is not Role.READ and argument is not None:
                text += _result_marks(call, argument)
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
                container = "Ints" if are_static(argument) and not on_host else "Sizes"
                return container + c_list(argument)
            case "aclFloatArray*":
                return "Floats" + c_braces(f"float({c_number(item)})" for item in argument)
            case "aclScalar*":
                return f"{_scalar_maker(argument)}({c_number(argument)})"
            case "aclDataType":
                return _acl_type(argument)
            case "char*":
                return c_string(argument)
        return c_number(argument)

    def _view(self, x: Tensor) -> str:
        text = f"View({self._names[x.buffer]}, {c_list(x.shape)})"
        if not always_equal(x.offset, 0):
            text += f".at({c_number(x.offset)})"
        if not x.is_contiguous:
            text += f".strided({c_list(x.strides)})"
        if x.format != "ND":
            text += f".as(ACL_FORMAT_{x.format})"
        return text


def _frame(pixels: PixelInput) -> str:
    frame, (scales, offsets) = pixels.frame, pixels.scales_and_offsets
    mapping = [c_number(float(number)) for number in (*scales[::-1], *offsets[::-1])]
    return c_braces([c_string(frame.format), *frame.size[::-1], *frame.stored[::-1], *mapping])


def _result_marks(call: Call, y: Tensor) -> str:
    """Returns the methods that mark a view as a result of its call."""
    number = call.op.outputs.index(y)
    marks = ".written()" if number == 0 else f".written({number})"
    if isinstance(call.op, Measuring):
        marks += f".measured({call.op.measured_axis})"
    return marks


def _scalar_maker(number: float) -> str:
    """Returns the function of calls.h that makes an aclScalar of this number."""
    if isinstance(number, bool):
        return "boolean"
    if isinstance(number, float):
        return "real"
    return "natural" if number > INT64_MAX else "integer"


def _acl_type(dtype: DType) -> str:
    name, _ = ACL_TYPES[dtype]
    return name


def _type_name(dtype: DType) -> str:
    return f"k{short_name(dtype).capitalize()}"


def _npy_type(dtype: DType) -> str:
    return "|V2" if dtype == BF16 else dtype.str


def _definition(symbol: Symbol) -> str:
    if symbol.function:
        return f"{symbol.function}({', '.join(map(c_size, symbol.operands))})"
    return f"calls.variable({c_size(symbol.low)}, {c_size(symbol.high)})"
