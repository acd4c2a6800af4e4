"""A program as boxes and arrows, in an order in which every arrow points forward."""

from dataclasses import dataclass, field

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.view.flow import Flow
from onnx2cann.compiler.view.text import chain_text, time_text
from onnx2cann.errors import printable
from onnx2cann.lowering.declare.l0 import Step
from onnx2cann.lowering.declare.run_time import defined_sizes, run_time_sizes
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.ir.sizes import Symbol, symbols_of
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import Bookkeeping
from onnx2cann.lowering.routine import Call

_LONGEST_NAME = 34


@dataclass
class Box:
    kind: str  # a unit, or "port" for an input or an output
    lines: list[str]
    sources: dict[int, bool] = field(default_factory=dict)  # the boxes that it reads, and whether they give indices


def diagram(module: Module, level: str = "aclnn") -> list[Box]:
    """The inputs, then a box for each call or each L0 step, then the outputs."""
    routine, flow = module.routine, Flow()
    boxes: list[Box] = []
    box_of: dict[tuple[Call | str, Tensor] | Step | Symbol, int] = {}

    def add(kind: str, lines: list[str], *inputs: Tensor | Step) -> int:
        sources: dict[int, bool] = {}
        for x in inputs:
            for origin in [x] if isinstance(x, Step) else flow.read(x):
                sources[box_of[origin]] = sources.get(box_of[origin], True) and x.type.dtype.kind == "i"
        boxes.append(Box(kind, [printable(line) for line in lines if line], sources))
        return len(boxes) - 1

    for name, x in routine.inputs.items():
        box_of[name, x] = add("port", [_shortened(name), str(x.type)])
        flow.write(name, x)
    for call, depth in zip(routine.calls, routine.depths()):
        cost, origin = estimate(call.op, module.chip), _shortened(module.main_node(call))
        if level == "l0" and cost.steps:
            for part in cost.steps:
                step, only_written = part.step, set(call.op.outputs) - set(call.op.inputs)
                reads = [x for x in step.inputs if x not in only_written]
                time = f", est. {time_text(part.seconds)}" if part.seconds else ""
                box_of[step] = add(step.unit, [step.name, origin, f"{step.type}{time}"], *reads)
            ends = [box_of[part.step] for part in cost.steps if part.step.name == "ViewCopy"]
        else:
            result = call.op.outputs[0].type if call.op.outputs else ", ".join(map(str, run_time_sizes(call.op)[:4]))
            place = "on the host" if call.op.api.on_host else f"est. {time_text(cost.seconds)}"
            size = f"{result}, {place}" if result else place
            chain = chain_text([part.step for part in cost.steps])
            add(cost.unit, [call.name, origin, size, chain], *call.op.inputs)
            ends = []
        if not call.op.inputs:  # a size flows like a tensor
            setters = (box_of[symbol] for symbol in symbols_of(run_time_sizes(call.op)) if symbol in box_of)
            boxes[-1].sources.update(dict.fromkeys(setters, True))
        if len(boxes) > 1 and not boxes[-1].sources and (isinstance(call.op, Bookkeeping) or depth):
            boxes[-1].sources[len(boxes) - 2] = True  # its place in the order is all that ties it to the rest
        box_of.update(dict.fromkeys(symbols_of(defined_sizes(call.op)), len(boxes) - 1))
        for index, y in enumerate(call.op.outputs):
            box_of[call, y] = ends[index] if len(ends) == len(call.op.outputs) else len(boxes) - 1
            flow.write(call, y)
    for name, y in routine.outputs.items():
        add("port", [_shortened(name), str(y.type)], y)
    return boxes


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"
