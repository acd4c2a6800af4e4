"""Lowers a whole graph to a routine, or reports every node that cannot be lowered."""

from collections.abc import Sequence

from onnx2cann.errors import Blocker, LoweringError
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.rule import NeedsConstant
from onnx2cann.lowering.build.walk import Walk
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Storage, Tensor
from onnx2cann.lowering.routine import Routine
from onnx2cann.passes.graph import Graph, Value

_CUT = "change the node in the export, or cut the model before it with --out-nodes"


def lower_graph(graph: Graph, b: Builder) -> Routine:
    walk = Walk(b)
    blockers: dict[str, Blocker] = {}
    unchecked: set[str] = set()

    def block(name: str, op: str, operands: Sequence[Value], decline: Decline) -> None:
        if name not in blockers:
            blockers[name] = _blocker(graph, walk, name, op, operands, decline)

    for node in graph.nodes:
        try:
            if not walk.lower(node):
                unchecked.add(node.origins[0])
        except Decline as decline:
            block(node.origins[0], graph.node_types[node.origins[0]], node.operands, decline)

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


def _blocker(graph: Graph, walk: Walk, name: str, op: str, operands: Sequence[Value], decline: Decline) -> Blocker:
    """Describes the node by the tensors of the user's model, not by those that the precision pass made of them."""
    originals = [value.original or value for value in operands]
    reasons = tuple(dict.fromkeys(filter(None, map(str, decline.causes))))
    next_step = with_place_to_cut(next((cause.help for cause in decline.causes if cause.help), _CUT), originals)
    not_constant = {cause.tensor.buffer for cause in decline.causes if isinstance(cause, NeedsConstant)}
    deciding = [value for value in operands if value in walk.tensors and walk.tensors[value].buffer in not_constant]
    types = ", ".join(value.type_text for value in originals)
    return Blocker(name, op, types, reasons, next_step, graph.inputs_behind(deciding))


def with_place_to_cut(next_step: str, operands: Sequence[Value]) -> str:
    cuts = [value.name for value in operands if value.data is None and value.producer and value.producer.sound]
    return next_step.replace("--out-nodes", f'--out-nodes "{";".join(cuts)}"') if cuts else next_step


def _in_own_buffer(b: Builder, walk: Walk, output: Value) -> Tensor:
    """An output that is an input, a weight, another output or a part of a buffer needs a copy."""
    b.begin(output.producer.origins if output.producer else ())
    tensor = walk.tensor(output)
    if tensor.buffer.storage is Storage.ARENA and tensor.is_whole_buffer:
        return tensor
    return b.copy_at_run_time(tensor)


def _as_interface(tensor: Tensor, name: str, storage: Storage) -> Tensor:
    tensor.buffer.name, tensor.buffer.storage = name, storage
    return tensor
