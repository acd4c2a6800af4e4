"""Decides which nodes of a float32 graph stay in float32."""

from collections.abc import Iterable

import numpy as np

from onnx2cann.passes.graph import Array, Graph, Node, Value
from onnx2cann.passes.precision.modes import FLOAT32

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))


def float32_nodes(graph: Graph, mode: str, kept: frozenset[str]) -> set[Node]:
    """Returns the nodes that a reduced mode leaves alone. `kept` names those that the user asks for."""
    products = {node for node in graph.nodes if graph.traits_of(node.op).multiplies_matrices}
    movers = {node for node in graph.nodes if graph.traits_of(node.op).moves_data}
    full = {node for node in graph.nodes if not kept.isdisjoint(node.origins)}
    full |= _computed_from_indices(graph, products) | _computing_indices(graph, products)
    if mode == "mixed":
        full |= {node for node in graph.nodes if graph.traits_of(node.op).needs_float32}
        full |= _after_the_last_product(graph, products) - movers
    for node in graph.nodes:  # merely moving a value must not undo the keeping of it
        if node in movers and not full.isdisjoint(_producers(node.operands)):
            full.add(node)
    return _with_fewest_casts(graph, products, full) if mode == "mixed" else full


def _floats(values: Iterable[Value]) -> list[Value]:
    """Returns those values that are float32 and computed at run time."""
    return [value for value in values if value.data is None and value.dtype is not None and value.dtype == FLOAT32]


def _producers(values: Iterable[Value]) -> list[Node]:
    return [value.producer for value in _floats(values) if value.producer]


def _computed_from_indices(graph: Graph, products: set[Node]) -> set[Node]:
    """Returns the nodes that work on indices held as floats, up to the next matrix product."""
    found: set[Node] = set()
    for node in graph.nodes:
        if node not in products and (_gives_indices(graph, node) or not found.isdisjoint(_producers(node.operands))):
            found.add(node)
    return found


def _gives_indices(graph: Graph, node: Node) -> bool:
    traits = graph.traits_of(node.op)
    if traits.converts_type and node.operands:
        return node.operands[0].dtype in _INDEX_TYPES
    return traits.indexes_table and _holds_whole_numbers(node.constant(0))


def _holds_whole_numbers(table: Array | None) -> bool:
    return table is not None and table.dtype == FLOAT32 and bool((table == table.round()).all())


def _computing_indices(graph: Graph, products: set[Node]) -> set[Node]:
    """Returns the nodes whose floats become integers or coordinates, back to the last matrix product."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in products:
            continue
        traits, result_type = graph.traits_of(node.op), node.outputs[0].dtype
        gives_integers = traits.converts_type and result_type is not None and result_type.kind in "iu"
        if node in found or gives_integers:
            found.update(_producers(node.operands))
        else:
            found.update(_producers(filter(None, map(node.input, traits.coordinate_inputs))))
    return found - products


def _after_the_last_product(graph: Graph, products: set[Node]) -> set[Node]:
    """Returns the nodes of a head that decodes boxes or scores: little work, on values of very different sizes."""
    before = set(products)
    for node in reversed(graph.nodes):
        if node in before:
            before.update(value.producer for value in node.operands if value.producer)
    return set(graph.nodes) - before


def _with_fewest_casts(graph: Graph, products: set[Node], full: set[Node]) -> set[Node]:
    """Adds to `full` by a minimum cut between it and the matrix products, in which each tensor costs one cast."""
    import networkx

    def vertex(node: Node) -> object:
        if node in full:
            return "full"
        return "half" if node in products else node

    interface = _floats([*graph.inputs.values(), *graph.outputs.values()])
    users: dict[Value, list[object]] = {value: ["full"] for value in interface}
    for node in graph.nodes:
        for value in _floats([*node.operands, *node.outputs]):
            users.setdefault(value, []).append(vertex(node))
    network = networkx.DiGraph()
    network.add_nodes_from(["half", "full"])
    for value, vertices in users.items():
        entrance, way_out = (value, "in"), (value, "out")
        network.add_edge(entrance, way_out, capacity=1)
        for user in vertices:
            network.add_edge(user, entrance)
            network.add_edge(way_out, user)
    _, (_, full_side) = networkx.minimum_cut(network, "half", "full")
    return full | {node for node in full_side if isinstance(node, Node)}
