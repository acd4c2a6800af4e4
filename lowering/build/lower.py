"""Lowers a whole graph to a routine, or reports every node that cannot be lowered."""

from collections.abc import Sequence

from onnx2cann.errors import Blocker, LoweringError
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.precision import Precision
from onnx2cann.lowering.build.rule import NeedsConstant
from onnx2cann.lowering.build.walk import Walk
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Storage, Tensor
from onnx2cann.lowering.routine import Routine
from onnx2cann.passes.graph import Graph, Value

_CUT = "change the node in the export, or cut the model before it with --out-nodes"


def lower_graph(graph: Graph, b: Builder, precision: Precision) -> Routine:
    walk = Walk(b, precision)
    blockers: dict[str, Blocker] = {}
    unchecked: set[str] = set()

    def block(name: str, op: str, operands: Sequence[Value], decline: Decline) -> None:
        reasons = tuple(dict.fromkeys(filter(None, map(str, decline.causes))))
        next_step = next((cause.help for cause in decline.causes if cause.help), _CUT)
        if cuts := ";".join(v.name for v in operands if v.data is None and v.producer and v.producer.sound):
            next_step = next_step.replace("--out-nodes", f'--out-nodes "{cuts}"')
        needed = {cause.tensor.buffer for cause in decline.causes if isinstance(cause, NeedsConstant)}
        deciding = graph.inputs_behind([v for v in operands if v in walk.tensors and walk.tensors[v].buffer in needed])
        types = ", ".join(value.type_text for value in operands)
        blockers.setdefault(name, Blocker(name, op, types, reasons, next_step, deciding))

    for node in graph.nodes:
        name = node.origins[0]
        try:
            if not walk.lower(node):
                unchecked.add(name)
        except Decline as decline:
            block(name, graph.node_types[name], node.operands, decline)

    inputs, outputs = {}, {}
    for name, value in graph.inputs.items():
        try:
            inputs[name] = _as_interface(walk.tensor(value), name, Storage.INPUT)
        except Decline as decline:
            if not blockers:
                block(name, "input", [value], decline)
    if not blockers:
        for name, value in graph.outputs.items():
            try:
                outputs[name] = _as_interface(_in_own_buffer(b, walk, value), name, Storage.OUTPUT)
            except Decline as decline:
                block(name, "output", [value], decline)
    if blockers:
        raise LoweringError(graph.label, b.chip.name, list(blockers.values()), len(unchecked - blockers.keys()))
    return Routine(inputs, outputs, list(b.calls))


def _in_own_buffer(b: Builder, walk: Walk, output: Value) -> Tensor:
    """An output that is an input, a weight, another output or a part of a buffer needs a copy."""
    b.begin(output.producer.origins if output.producer else ())
    tensor = walk.tensor(output, F32)
    return tensor if tensor.buffer.storage is Storage.ARENA and tensor.is_whole_buffer else b.copy_at_run_time(tensor)


def _as_interface(tensor: Tensor, name: str, storage: Storage) -> Tensor:
    tensor.buffer.name, tensor.buffer.storage = name, storage
    return tensor
