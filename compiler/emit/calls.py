"""Writes calls.cpp, which states the model."""

from collections.abc import Iterator
from textwrap import dedent, wrap

from onnx2cann.compiler.emit import converted_weights
from onnx2cann.compiler.emit.literals import c_braces, c_comment, c_list, c_number, c_size, c_string
from onnx2cann.compiler.emit.operators import used_apis
from onnx2cann.compiler.emit.statements import LINE_WIDTH, Statements, npy_type, type_definitions
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import padded
from onnx2cann.compiler.store.layout import padding, weight_offsets
from onnx2cann.lowering.ir.sizes import Symbol
from onnx2cann.lowering.ir.tensor import Storage, Tensor
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import CHIPS
from onnx2cann.passes.pictures.pixel_input import PixelInput


def calls_source(module: Module, weights_digest: str, weights_crc: int) -> str:
    return "\n".join(_Writer(module).lines(weights_digest, weights_crc)) + "\n"


def call_statements(module: Module) -> dict[Call, str]:
    """Returns the C++ of each call, as calls.cpp has it."""
    writer = _Writer(module)
    list(writer.lines("", 0))  # names the buffers
    calls = (call for variant in module.variants for call in variant.routine.calls)
    return {call: dedent("\n".join(writer.statement(call))) for call in calls}


def runtime_headers(module: Module) -> list[str]:
    """Returns the project's headers that the model needs for its host steps, run-time sizes and weights."""
    headers = {api.header for api in used_apis(module) if api.on_host}
    if converted_weights.are_used(module):
        headers.add(converted_weights.HEADER)
    if any(variant.routine.symbols() for variant in module.variants):
        headers.add("sizes.h")
    return sorted(headers)


def can_be_captured(module: Module) -> bool:
    """Whether every run makes the same launches, with no wait between them, on a chip that can replay them."""
    apis = used_apis(module)
    is_static = not any(api.on_host for api in apis) and not any(v.routine.symbols() for v in module.variants)
    return module.chip.captures_streams and bool(apis) and is_static


class _Writer(Statements):
    def __init__(self, module: Module) -> None:
        super().__init__(module.chip)
        self._module = module
        self._weight_starts, self._weight_bytes = weight_offsets(module.weights)
        self._interface_bytes = 0

    def lines(self, weights_digest: str, weights_crc: int) -> Iterator[str]:
        module = self._module
        routines = [variant.routine for variant in module.variants]
        yield c_comment(f"The model as aclnn calls for {module.chip.name} ({module.precision}). Written by onnx2cann.")
        yield '#include "calls.h"\n\n#include <cmath>\n'
        for header in ["operators.h", *runtime_headers(module)]:
            yield f'#include "{header}"'
        yield "\nnamespace o2c {\nnamespace {\n"
        yield from type_definitions(buffer.dtype for routine in routines for buffer in routine.buffers())
        yield "\n// A buffer is {region, first byte, type, elements}."
        for buffer, start in self._weight_starts.items():
            yield self.declaration(buffer, "kWeights", start)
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
        yield from wrap(f"{family},", LINE_WIDTH, initial_indent=" " * 8, subsequent_indent=" " * 9)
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
        if can_be_captured(self._module):
            yield "    variant.make_replay = make_replay;"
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
                yield self.declaration(buffer, "kArena", variant.plan.offsets[buffer])
            elif buffer.storage is not Storage.WEIGHT:
                yield self.declaration(buffer, "kInterface", interface_end)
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
            yield f"    calls.outputs.push_back({self.view(y)});"

    def _ports(self, side: str, tensors: dict[str, Tensor]) -> Iterator[str]:
        """Describes the inputs or the outputs for model.h, with each run-time size at its bound."""
        for index, (name, x) in enumerate(tensors.items()):
            bound = x.type.bound
            if x.rank > 0:
                shape = f"{side}_shape{index}"
                yield f"    static const int64_t {shape}[] = {c_list(bound.shape)};"
            else:
                shape = "nullptr"
            dtype, descr = c_string(x.dtype.name), c_string(npy_type(x.dtype))
            tensor = c_braces([c_string(name), dtype, descr, x.rank, shape, x.type.largest_nbytes])
            yield f"    variant.{side}.push_back({c_braces([tensor, self._names[x.buffer], '{}'])});"


def _frame(pixels: PixelInput) -> str:
    frame, (scales, offsets) = pixels.frame, pixels.scales_and_offsets
    mapping = [c_number(float(number)) for number in (*scales[::-1], *offsets[::-1])]
    return c_braces([c_string(frame.format), *frame.size[::-1], *frame.stored[::-1], *mapping])


def _definition(symbol: Symbol) -> str:
    if symbol.function:
        return f"{symbol.function}({', '.join(map(c_size, symbol.operands))})"
    return f"variable(calls, {c_size(symbol.low)}, {c_size(symbol.high)})"
