"""The sets of layers that are worth keeping in float32.

Keeping more is not always better: where the cube has no float32, a kept product still rounds its factors, and only
moves the casts. So there are sets of several kinds, and none stands for the sets that it contains.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnx2cann.passes.graph import Graph, Node
from onnx2cann.passes.precision.policy import float32_nodes
from onnx2cann.passes.traits import Selection

Layer = tuple[str, ...]  # the ONNX nodes that were fused into one


class Candidate(NamedTuple):
    description: str
    layers: frozenset[Layer]


def deciding_pool_indices(graph: Graph) -> list[Node]:
    """Returns the pools whose indices are used, and all that they read."""
    pools = [n for n in graph.nodes if graph.traits_of(n.op).selection is Selection.IN_WINDOWS and n.outputs[1:]]
    return _with_ancestors(graph, pools)


def candidates(graph: Graph, own_errors: Mapping[Layer, float]) -> Iterator[Candidate]:
    """Yields the likeliest first."""
    ranked = sorted(dict.fromkeys(node.origins for node in graph.nodes), key=lambda layer: -own_errors.get(layer, 0))
    counts = [2**power for power in range(len(ranked).bit_length())]

    def worst(count: int) -> Candidate:
        return Candidate("those with the largest errors", frozenset(ranked[:count]))

    def of(description: str, nodes: list[Node] | set[Node]) -> Candidate:
        return Candidate(description, frozenset(node.origins for node in nodes))

    yield from map(worst, counts[:3])
    yield of("those that decide the pool indices", deciding_pool_indices(graph))
    yield of("those that mixed precision keeps", float32_nodes(graph, "mixed", frozenset()))
    yield from map(worst, counts[3:])
    yield of("all but the matrix products", [n for n in graph.nodes if not graph.traits_of(n.op).multiplies_matrices])
    yield of("all", graph.nodes)
    yield from by_operator(graph, ranked)
    for parts in (2, 4, 8):
        length = -(-len(graph.nodes) // parts)
        for part in reversed(range(parts)):
            yield of(f"part {part + 1} of {parts} of the graph", graph.nodes[part * length : (part + 1) * length])


def by_operator(graph: Graph, ranked: list[Layer]) -> Iterator[Candidate]:
    """Yields what each `OpType::` line would keep."""
    layers: dict[str, set[Layer]] = {}
    for layer in ranked:
        for node in layer:
            layers.setdefault(graph.node_types[node], set()).add(layer)
    for operator, own in layers.items():
        if not graph.traits_of(operator).moves_data:
            yield Candidate(f"every {operator}", frozenset(own))


def _with_ancestors(graph: Graph, nodes: list[Node]) -> list[Node]:
    found = set(nodes)
    for node in reversed(graph.nodes):
        if node in found:
            found.update(value.producer for value in node.operands if value.producer)
    return [node for node in graph.nodes if node in found]
