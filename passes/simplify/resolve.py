"""One forward walk that lifts, inlines, infers types, folds constants and merges duplicates.

Each of these feeds the others (a folded Shape fixes a Reshape, whose type picks a function body), so they
share a walk. What an operator means is not known here: it comes from the caller's `Evaluate`.
"""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import onnx

from onnx2cann.errors import Error
from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.graph import Graph, Node, Value, merged_origins
from onnx2cann.passes.read.limits import MAX_FUNCTION_DEPTH, FoldingBudget
from onnx2cann.passes.read.weights import WeightReader
from onnx2cann.passes.simplify.foreign.restate import RESTATEMENTS, restate
from onnx2cann.passes.simplify.inline import inline, standard_function, taken_branch
from onnx2cann.passes.simplify.lift import lift
from onnx2cann.passes.simplify.subgraph import Subgraph

# Sets the type of each output of a node, and its data if that is constant. Returns whether it could, or
# None if it does not know the operator.
Evaluate = Callable[[Node], bool | None]

_SMALL_CONSTANT = 64  # elements; larger constants are told apart by identity, not content
_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def resolve(
    graph: Graph,
    evaluate: Evaluate,
    guess_types: Callable[[Node], None],
    weights: WeightReader,
    subgraph_passes: Callable[[Graph], Graph],
) -> None:
    """Leaves typed nodes that need run-time data. One that cannot be evaluated stays, to be reported later.

    The subgraphs of an If or a Loop go through `subgraph_passes` whenever its rule asks for them.
    """
    for node in graph.nodes:  # every node that is not dead gets another fate below
        for name in graph.distinct_origins(node):
            graph.fates.setdefault(name, Fate(Reason.DEAD))
    graph.remove_dead_nodes()
    same_as: dict[Value, Value] = {}
    seen: dict[Hashable, Node] = {}
    pending = [(node, 0) for node in reversed(graph.nodes)]
    budget, graph.nodes = FoldingBudget(graph), []

    def replace_by(nodes: list[Node], depth: int) -> None:
        if depth > MAX_FUNCTION_DEPTH:
            raise Error(f"{graph.label}: its functions nest over {MAX_FUNCTION_DEPTH} deep", "flatten the model")
        pending.extend((node, depth) for node in reversed(nodes))

    def with_subgraphs(node: Node) -> Node:
        if node.op in ("If", "Loop"):
            for name, proto in node.attributes.items():
                node.attributes[name] = Subgraph(proto, node, graph, weights, (subgraph_passes,))
        return node

    def keep_unsound(node: Node) -> None:
        node.sound = False
        guess_types(node)
        graph.nodes.append(node)

    while pending:
        node, depth = pending.pop()
        node.inputs = [value and same_as.get(value, value) for value in node.inputs]
        if node.problem:
            keep_unsound(node)
        elif node.op in graph.functions:
            replace_by(inline(graph, node, graph.functions[node.op], weights), depth + 1)
        elif (branch := taken_branch(graph, node, weights)) is not None:
            replace_by(branch, depth + 1)
        elif node.op == "Constant" and _define_constant(node):
            graph.record_fate(node, Reason.CONSTANT)
        elif node.op == "Identity" and node.operands:
            _forward(node.operands[0], node.outputs[0], same_as)
            _record_identity(graph, node)
        elif any(value.shape is None for value in node.operands):
            keep_unsound(node)
        elif not node.lifted:
            replace_by(lift(node), depth)
        elif (twin := seen.get(key := _identity(node))) is not None:
            _record_duplicate(graph, node, twin)
            twin.origins = merged_origins([twin, node])
            same_as.update(zip(node.outputs, (same_as.get(value, value) for value in twin.outputs)))
        elif evaluated := evaluate(with_subgraphs(node)):
            seen[key] = node
            budget.charge(node)
            if any(value.data is None for value in node.outputs):
                graph.nodes.append(node)
            else:
                graph.record_fate(node, Reason.CONSTANT)
        elif evaluated is None and node.op in RESTATEMENTS:
            replace_by(restate(node), depth)
        elif evaluated is None and (function := standard_function(node)):
            replace_by(inline(graph, node, function, weights), depth + 1)
        else:
            keep_unsound(node)
    graph.outputs = {name: same_as.get(value, value) for name, value in graph.outputs.items()}
    for node in graph.nodes:  # `record_survivors` corrects this for those that stay
        graph.record_fate(node, Reason.UNUSED)
    graph.remove_dead_nodes()


def _record_identity(graph: Graph, node: Node) -> None:
    source = node.operands[0]
    if source.data is not None:
        graph.record_fate(node, Reason.CONSTANT)
    elif source.producer is None or node.origins[-1] not in source.producer.origins:  # else it ends an inlined body
        graph.record_fate(node, Reason.IDENTITY, source.name)


def _record_duplicate(graph: Graph, node: Node, twin: Node) -> None:
    if all(value.data is not None for value in twin.outputs):
        graph.record_fate(node, Reason.CONSTANT)
    elif node.origins[-1] not in twin.origins:
        graph.record_fate(node, Reason.DUPLICATE, twin.origins[len(graph.owners)])


def _forward(source: Value, copy: Value, same_as: dict[Value, Value]) -> None:
    same_as[copy] = source
    if source.name.startswith(f"{copy.name}/"):  # a function's result takes the name that the user knows
        source.name = copy.name


def _define_constant(node: Node) -> bool:
    if len(node.attributes) != 1:
        node.problem = "a Constant needs exactly one attribute"
        return False
    [(kind, content)] = node.attributes.items()
    data = np.asarray(content, _CONSTANT_TYPES.get(kind))
    value = node.outputs[0]
    value.dtype, value.shape, value.data, value.producer = data.dtype, data.shape, data, None
    return True


def _identity(node: Node) -> Hashable:
    """Returns a key that is equal for nodes that compute the same."""
    inputs = tuple(
        _content(value.data) if value and value.data is not None and value.data.size <= _SMALL_CONSTANT else value
        for value in node.inputs
    )
    key = node.op, inputs, _named_contents(node.attributes), tuple(bool(y.name) for y in node.outputs)
    if any(isinstance(content, onnx.GraphProto) for content in node.attributes.values()):
        # A subgraph is not parsed yet, so its meaning still depends on what surrounds it.
        return key, _named_contents(node.arguments), node.captures, node.opset
    return key


def _named_contents(contents: Mapping[str, object]) -> Hashable:
    return frozenset((name, _content(content)) for name, content in contents.items())


def _content(content: object) -> Hashable:
    if isinstance(content, np.ndarray):
        return content.dtype, content.shape, content.tobytes()
    return content.SerializeToString() if isinstance(content, onnx.GraphProto) else repr(content)
