"""Replaces a use of a function, the model's or ONNX's, by its body, and a decided If by its branch."""

from collections.abc import Sequence
from typing import Any

import onnx

from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.read.parse import NodeParser, opset_versions
from onnx2cann.passes.read.weights import WeightReader
from onnx2cann.passes.schema import NEWEST_OPSET, find_schema


def inline(graph: Graph, node: Node, function: onnx.FunctionProto, weights: WeightReader) -> list[Node]:
    """Returns the body's nodes, which keep the use's origins, and an Identity that defines each of its outputs."""
    if len(node.inputs) > len(function.input):
        node.problem = f"the function takes {len(function.input)} inputs, not {len(node.inputs)}"
        return [node]
    opsets = graph.opsets | opset_versions(function.opset_import)
    defaults = NodeParser(graph.label, weights, opsets).attributes(function.attribute_proto)
    parser = NodeParser(graph.label, weights, opsets, defaults | node.attributes)
    scope: dict[str, Any] = {name: node.input(index) for index, name in enumerate(function.input)}
    return _spliced(node, parser, function.node, scope, function.output)


def taken_branch(graph: Graph, node: Node, weights: WeightReader) -> list[Node] | None:
    """Returns the nodes that an If runs, provided that its condition is constant."""
    if node.op != "If" or (condition := node.constant(0)) is None or condition.size != 1:
        return None
    branch = node.attributes["then_branch" if condition.item() else "else_branch"]
    scope: dict[str, Any] = dict(zip(node.captures, node.inputs[1:]))
    scope.update((tensor.name, Value.constant(tensor.name, weights.read(tensor))) for tensor in branch.initializer)
    parser = NodeParser(graph.label, weights, graph.opsets | {"": node.opset or NEWEST_OPSET}, node.arguments)
    return _spliced(node, parser, branch.node, scope, [output.name for output in branch.output])


def _spliced(
    node: Node, parser: NodeParser, protos: Sequence[onnx.NodeProto], scope: dict[str, Any], results: Sequence[str]
) -> list[Node]:
    body = parser.parse(protos, [node.origins] * len(protos), scope, f"{node.outputs[0].name}/")
    for position, output in enumerate(node.outputs):
        name = results[position] if position < len(results) else "an output"
        if scope.get(name) is None:
            body.append(Node(node.op, [], [output], {}, node.origins, problem=f"its body does not compute '{name}'"))
        else:
            body.append(Node("Identity", [scope[name]], [output], {}, node.origins))
    return body


def _schema_with_function(op: str, opset: int | None) -> Any:
    """Returns the schema of the model's own opset if that has a body, as the meaning may have changed later."""
    schemas: list[Any] = [find_schema(op, opset), find_schema(op, None)]
    for schema in schemas:
        if schema and (schema.has_function or schema.has_context_dependent_function):
            return schema
    return None


def has_standard_function(op: str) -> bool:
    return _schema_with_function(op, None) is not None


def standard_function(node: Node) -> onnx.FunctionProto | None:
    """Returns the body by which ONNX defines the operator of a lifted node, for its input types."""
    if (schema := _schema_with_function(node.op, node.opset)) is None:
        return None
    if versions := [v for v in schema.function_opset_versions if v <= NEWEST_OPSET]:
        body = schema.get_function_with_opset_version(max(versions))
    elif versions := [v for v in schema.context_dependent_function_opset_versions if v <= NEWEST_OPSET]:
        types = [type_proto(value).SerializeToString() for value in node.inputs]
        try:
            body = schema.get_context_dependent_function_with_opset_version(
                max(versions), node_proto(node).SerializeToString(), types
            )
        except (RuntimeError, ValueError, TypeError, onnx.shape_inference.InferenceError):
            return None
    else:
        return None
    function = onnx.FunctionProto.FromString(body)
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return function if function.node else None


def node_proto(node: Node) -> onnx.NodeProto:
    inputs = ["" if value is None else f"input{index}" for index, value in enumerate(node.inputs)]
    outputs = [f"output{index}" if value.name else "" for index, value in enumerate(node.outputs)]
    return onnx.helper.make_node(node.op, inputs, outputs, **node.attributes)


def type_proto(value: Value | None) -> onnx.TypeProto:
    if value is None or value.dtype is None or value.shape is None:
        return onnx.TypeProto()
    shape = [length if isinstance(length, int) else None for length in value.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(value.dtype), shape)
