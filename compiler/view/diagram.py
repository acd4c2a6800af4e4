"""A program as boxes and arrows, in an order in which every arrow points forward."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.view.flow import Flow, Write
from onnx2cann.compiler.view.text import chain_text, time_text
from onnx2cann.errors import printable
from onnx2cann.lowering.declare.l0 import Step
from onnx2cann.lowering.declare.run_time import defined_sizes, run_time_sizes
from onnx2cann.lowering.estimate.cost import CallCost, estimate_calls
from onnx2cann.lowering.ir.sizes import Symbol, symbols_of
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import Bookkeeping
from onnx2cann.lowering.routine import Call

_LONGEST_NAME = 34
_MOST_SIZES = 4  # shown in the box of a call that has no result


@dataclass
class Box:
    kind: str  # a unit, "host", or "port" for an input or an output
    lines: list[str]
    sources: dict[int, bool] = field(default_factory=dict)  # the boxes that it reads, and whether they give indices
    chain: str = ""  # the last of `lines`, for a call that is nothing but a chain of L0 steps


def diagram(module: Module, level: str = "aclnn", variant: Variant | None = None) -> list[Box]:
    """Returns a box for each input, then for each call or each L0 step, then for each output."""
    routine = variant.routine if variant else module.routine
    drawing = _Drawing(module, level)
    for name, x in routine.inputs.items():
        drawing.add_input(name, x)
    for call, cost, depth in zip(routine.calls, estimate_calls(routine, module.chip), routine.depths()):
        drawing.add_call(call, cost, is_nested=depth > 0)
    for name, y in routine.outputs.items():
        drawing.add_output(name, y)
    return drawing.boxes


class _Drawing:
    def __init__(self, module: Module, level: str) -> None:
        self.boxes: list[Box] = []
        self._module, self._level = module, level
        self._flow = Flow()
        self._producers: dict[Write | Step | Symbol, int] = {}  # the box that each value comes from

    def add_input(self, name: str, x: Tensor) -> None:
        self._producers[Write(name, x)] = self._add_box("port", [_shortened(name), str(x.type)], [])
        self._flow.write(name, x)

    def add_output(self, name: str, y: Tensor) -> None:
        self._add_box("port", [_shortened(name), str(y.type)], [y])

    def add_call(self, call: Call, cost: CallCost, is_nested: bool) -> None:
        self._flow.follow_control(call)
        name = self._module.main_node(call)
        path = self._module.module_paths.get(name)
        node = _shortened(path[-1] if path else name)
        if self._level == "l0" and cost.steps:
            writers = self._add_steps(call, cost, node)
        else:
            self._add_whole_call(call, cost, node)
            writers = []
        last = len(self.boxes) - 1
        self._add_control_arrows(call, last, is_nested)
        for symbol in symbols_of(defined_sizes(call.op)):
            self._producers[symbol] = last
        outputs = call.op.outputs
        if len(writers) != len(outputs):
            writers = [last] * len(outputs)
        for y, writer in zip(outputs, writers):
            self._producers[Write(call, y)] = writer
            self._flow.write(call, y)

    def _add_steps(self, call: Call, cost: CallCost, node: str) -> list[int]:
        """Adds a box for each L0 step, and returns the boxes that write the call's results."""
        only_written = set(call.op.outputs) - set(call.op.inputs)
        writers = []
        for step_cost in cost.steps:
            step = step_cost.step
            result = str(step.type)
            if step_cost.seconds:
                result += f", est. {time_text(step_cost.seconds)}"
            inputs = [x for x in step.inputs if x not in only_written]
            self._producers[step] = self._add_box(step.unit, [step.name, node, result], inputs)
            if step.name == "ViewCopy":
                writers.append(self._producers[step])
        return writers

    def _add_whole_call(self, call: Call, cost: CallCost, node: str) -> None:
        if call.op.outputs:
            result = str(call.op.outputs[0].type)
        else:
            result = ", ".join(map(str, run_time_sizes(call.op)[:_MOST_SIZES]))
        time = "on the host" if call.op.api.on_host else f"est. {time_text(cost.seconds)}"
        if cost.runs != 1:
            time += f" for {cost.runs} runs"
        summary = f"{result}, {time}" if result else time
        chain = chain_text([step_cost.step for step_cost in cost.steps])
        kind = "host" if call.op.api.on_host else cost.unit
        number = self._add_box(kind, [call.name, node, summary, chain], call.op.inputs)
        self.boxes[number].chain = chain

    def _add_control_arrows(self, call: Call, number: int, is_nested: bool) -> None:
        """Ties a box that reads no tensor to the boxes that set its sizes, or else to the box before it."""
        sources = self.boxes[number].sources
        if not call.op.inputs:
            for symbol in symbols_of(run_time_sizes(call.op)):
                if symbol in self._producers:
                    sources[self._producers[symbol]] = True
        order_matters = isinstance(call.op, Bookkeeping) or is_nested
        if order_matters and not sources and number > 0:
            sources[number - 1] = True

    def _add_box(self, kind: str, lines: list[str], inputs: Sequence[Tensor | Step]) -> int:
        """Adds a box and returns its number. An arrow carries indices if all that it carries is integers."""
        sources: dict[int, bool] = {}
        for x in inputs:
            is_integer = x.type.dtype.kind == "i"
            values: Sequence[Write | Step] = [x] if isinstance(x, Step) else self._flow.read(x)
            for value in values:
                source = self._producers[value]
                sources[source] = is_integer and sources.get(source, True)
        self.boxes.append(Box(kind, [printable(line) for line in lines if line], sources))
        return len(self.boxes) - 1


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    kept = _LONGEST_NAME - len("...")
    return f"...{name[-kept:]}"
