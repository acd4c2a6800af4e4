"""What importing asks of the rules: the types of results, constants, and which inputs decide a size."""

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.build.precision import Precision
from onnx2cann.lowering.build.registry import rules_for
from onnx2cann.lowering.build.walk import apply_rules, set_from_tensor, tensor_for
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from onnx2cann.passes.graph import Graph, Node


def evaluate(node: Node, max_dim: int) -> bool | None:
    """Types a node's outputs, and folds them if they are constant, by lowering it with no chip's limits."""
    if not rules_for(node.op):
        return None
    b = Builder(DEFAULT_CHIP, LoweringOptions(checked=False, max_dim=max_dim))
    try:
        tensors = {value: tensor_for(value) for value in node.operands}
        for value, tensor in tensors.items():
            if value.sizes is not None:
                b.sizes.track(tensor, value.sizes)
        results = apply_rules(b, node, [tensors[value] if value else None for value in node.inputs], Precision())
    except Decline:
        return False
    for value, tensor in tensors.items():
        value.sizes = b.sizes.tracked(tensor)
    for value, tensor in zip(node.outputs, results):
        set_from_tensor(value, tensor, b)
    return True


def inputs_behind_sizes(graph: Graph) -> tuple[str, ...]:
    """The inputs of the graph whose data decides a size."""
    places = ((node, position, value) for node in graph.nodes for position, value in enumerate(node.inputs) if value)
    return graph.inputs_behind([v for n, i, v in places if any(i in rule.size_inputs for rule in rules_for(n.op))])
