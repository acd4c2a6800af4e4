"""Bounds on the work that a model can ask of importing, set above what real models need."""

from collections.abc import Iterable

import numpy as np
import onnx

from onnx2cann.errors import Error
from onnx2cann.passes.graph import Graph, Node
from onnx2cann.passes.read.parse import operator_key

MAX_NODES = 200_000
MAX_FUNCTION_DEPTH = 64
FOLDING_BYTES = 2**31  # beyond twice the model's own weights


def require_few_nodes(label: str, model: onnx.ModelProto) -> None:
    """Counts the nodes that inlining would give, without making them."""
    functions = {operator_key(f.domain, f.name, f.overload): f for f in model.functions}
    counts: dict[str, int] = {}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > MAX_FUNCTION_DEPTH:
            cause = f"{label}: its functions and subgraphs nest over {MAX_FUNCTION_DEPTH} deep"
            raise Error(cause, "check for a function that calls itself")
        total = 0
        for node in nodes:
            key = operator_key(node.domain, node.op_type, node.overload)
            if key in functions and key not in counts:
                counts[key] = count(functions[key].node, depth + 1)
            total += counts.get(key) or 1
            total += sum(count(attribute.g.node, depth + 1) for attribute in node.attribute if attribute.HasField("g"))
        return total

    if (total := count(model.graph.node, 0)) > MAX_NODES:
        raise Error(f"{label} has {total} nodes once inlined, over the limit of {MAX_NODES}", "compile it in parts")


class FoldingBudget:
    """Each folded constant is kept until importing ends, so many small nodes could fill any memory."""

    def __init__(self, graph: Graph) -> None:
        weights = {x: x.data.nbytes for node in graph.nodes for x in node.operands if x.data is not None}
        self._label, self._left = graph.label, FOLDING_BYTES + 2 * sum(weights.values())

    def charge(self, node: Node) -> None:
        sources = [value.data for value in node.operands if value.data is not None]
        for data in (value.data for value in node.outputs if value.data is not None):
            if 0 not in data.strides and not any(np.may_share_memory(data, source) for source in sources):
                self._left -= data.nbytes
        if self._left < 0:
            cause = f"{self._label}: by node '{node.origins[0]}', its computed constants pass {FOLDING_BYTES >> 30} GiB"
            raise Error(cause, "store those tensors as weights, or cut the model with --out-nodes")
