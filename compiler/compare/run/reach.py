"""How far onnxruntime can follow a model that holds operators from outside ONNX."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx

from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind, names_read, node_names, operator_key
from onnx2cann.passes.schema import find_schema


class Reach(NamedTuple):
    outputs: list[str]  # those that onnxruntime can compute, and the inputs of the nodes that it lacks
    lacking: list[str]  # those nodes, as messages name them


def reach_of(model: ModelFile, outputs: Sequence[str]) -> Reach:
    graph = model.proto.graph
    unknown = unknown_nodes(model)
    needed = names_behind(graph, outputs) - {""} if unknown else set()
    unknown = {name: node for name, node in unknown.items() if not needed.isdisjoint(node.output)}
    if not unknown:
        return Reach(list(outputs), [])
    beyond, before = {name for node in unknown.values() for name in node.output if name}, -1
    while len(beyond) > before:  # the nodes need not be sorted
        before = len(beyond)
        for node in graph.node:
            if not beyond.isdisjoint(names_read(node)):
                beyond.update(filter(None, node.output))
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output if name} - beyond
    wanted = [*outputs, *(name for node in unknown.values() for name in names_read(node))]
    lacking = [f"{node.op_type} '{name}'" for name, node in unknown.items()]
    return Reach([name for name in dict.fromkeys(wanted) if name in computed], lacking)


def unknown_nodes(model: ModelFile) -> dict[str, onnx.NodeProto]:
    """Returns, by name, the nodes whose operators are neither ONNX's nor onnxruntime's own."""
    functions = {operator_key(f.domain, f.name, f.overload) for f in model.proto.functions}

    def is_known(node: onnx.NodeProto) -> bool:
        key = operator_key(node.domain, node.op_type, node.overload)
        inner = (child for attribute in node.attribute for child in attribute.g.node)
        has_kernel = key in functions or node.domain.startswith("com.microsoft") or find_schema(key, None)
        return bool(has_kernel) and all(map(is_known, inner))

    nodes = model.proto.graph.node
    return {name: node for name, node in zip(node_names(nodes), nodes) if not is_known(node)}
