"""Records the fate of the nodes that are left to the lowering rules, in case their rule needs no call."""

from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.graph import Graph, Node, Value, main_origin


def record_survivors(graph: Graph) -> None:
    for node in graph.nodes:
        origins = graph.distinct_origins(node)
        main = main_origin(origins, graph.node_types, graph.traits_of)
        graph.fates.update(dict.fromkeys(origins, Fate(Reason.FOLDED, main)))
        graph.fates[main] = _fate_without_call(node)


def _fate_without_call(node: Node) -> Fate:
    """A rule that makes no call can only return nothing, sizes, or the memory of an input."""
    if all(map(_is_empty, node.outputs)):
        return Fate(Reason.EMPTY)
    if all(value.sizes is not None for value in node.outputs):
        return Fate(Reason.SIZES)
    tensors = [value for value in node.operands if value.data is None and value.sizes is None and not _is_empty(value)]
    return Fate(Reason.VIEW, tensors[0].name if len(tensors) == 1 else "")


def _is_empty(value: Value) -> bool:
    return any(isinstance(length, int) and length == 0 for length in value.shape or ())
