"""What importing asks of the rules: the types of results, constants, and which inputs decide a size."""

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.build.registry import rules_for
from onnx2cann.lowering.build.walk import apply_rules, set_from_tensor, tensor_for
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from onnx2cann.passes.graph import Graph, Node


def evaluate(node: Node, max_dim: int) -> bool | None:
    """Types a node's outputs, and folds them if they are constant, by lowering it with no chip's limits.

    Returns whether it could, or None if no rule takes the operator.
    """
    if not rules_for(node.op):
        return None
    b = Builder(DEFAULT_CHIP, LoweringOptions(checked=False, max_dim=max_dim))
    b.begin(node.origins)
    try:
        tensors = {value: tensor_for(value) for value in node.operands}
        for value, tensor in tensors.items():
            if value.sizes is not None:
                b.sizes.track(tensor, value.sizes)
        results = apply_rules(b, node, [tensors[value] if value else None for value in node.inputs])
    except Decline:
        return False
    for value, tensor in tensors.items():
        value.sizes = b.sizes.tracked(tensor)
    for value, tensor in zip(node.outputs, results):
        set_from_tensor(value, tensor, b)
    return True


def inputs_behind_sizes(graph: Graph) -> tuple[str, ...]:
    """Returns the inputs of the graph whose data decides a size."""
    sizes = []
    for node in graph.nodes:
        positions = {position for rule in rules_for(node.op) for position in rule.size_inputs}
        sizes += [value for position in positions if (value := node.input(position))]
    return graph.inputs_behind(sizes)
