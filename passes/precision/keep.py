"""Finds the nodes that the lines of a keep list name."""

from collections.abc import Iterable, Mapping, Sequence

from onnx2cann.errors import Error, did_you_mean
from onnx2cann.passes.graph import Graph


def kept_nodes(graph: Graph, lines: Iterable[str], by_ascend_type: Mapping[str, Sequence[str]]) -> frozenset[str]:
    """Returns the nodes' names. An `OpType::` line takes an ONNX operator, or one of ATC's in `by_ascend_type`."""
    names = set()
    for line in lines:
        if line.startswith("OpType::"):
            kind = line.removeprefix("OpType::").strip()
            operators = by_ascend_type.get(kind, [kind])
            matching = {name for name, op in graph.node_types.items() if op in operators}
            if not matching and kind not in by_ascend_type:
                cause = f"--keep-dtype: {graph.label} has no node of type '{kind}'"
                raise Error(cause, did_you_mean(kind, graph.node_types.values()))
            names |= matching
        elif line in graph.node_types:
            names.add(line)
        else:
            raise Error(f"--keep-dtype: {graph.label} has no node '{line}'", did_you_mean(line, graph.node_types))
    return frozenset(names)
