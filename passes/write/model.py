"""Writes a graph as an ONNX model, after any pass.

All nodes are written in one opset. What the passes have not reached yet, such as the body of a Loop, has its
functions inlined and its old operators lifted on the way.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx2cann.errors import Error, printable
from onnx2cann.passes.graph import Graph, Node, Value, stored_elements
from onnx2cann.passes.read.load import MAX_MESSAGE_BYTES, ModelFile
from onnx2cann.passes.schema import NEWEST_OPSET, attribute_types, find_schema
from onnx2cann.passes.simplify.inline import inline, type_proto
from onnx2cann.passes.simplify.lift import LIFTED_OPSET, lift
from onnx2cann.passes.simplify.subgraph import Subgraph
from onnx2cann.passes.write.external import ExternalWeights
from onnx2cann.passes.write.names import UniqueNames
from onnx2cann.passes.write.standard import in_standard_form


def write_model(graph: Graph, source: ModelFile) -> onnx.ModelProto:
    """Returns the graph, which was imported from `source`, as a model with the user's node and tensor names.

    A node that stands for several has the name of the main one, and lists them all in its doc string.
    """
    return ModelWriter(_copied(graph), source, _lowest_opset(graph)).model()


def _copied(graph: Graph) -> Graph:
    """Returns a graph that can be changed freely. It shares the inputs and the constants."""
    copy = replace(graph.copy(), node_types=dict(graph.node_types))
    for value in (value for node in copy.nodes for value in node.outputs):
        value.data = None
    return copy


def _lowest_opset(graph: Graph) -> int:
    """Returns the first opset that has every operator in its lifted form, since runtimes lag behind the newest."""
    operators = {node.op for node in graph.nodes if find_schema(node.op, None)}
    for opset in range(max(graph.opsets.get("", 0), LIFTED_OPSET), NEWEST_OPSET):
        if all(find_schema(op, opset) for op in operators):
            return opset
    return NEWEST_OPSET


class ModelWriter:
    """It may change the graph. With `external`, large weights are left to that file."""

    def __init__(self, graph: Graph, source: ModelFile, opset: int, external: ExternalWeights | None = None) -> None:
        self._external = external
        self.origins: dict[str, tuple[str, ...]] = {}  # the user's nodes behind each that is written
        self._graph, self._source, self._weights = graph, source, source.weight_reader()
        self.opsets = graph.opsets | {"": opset}
        for function in graph.functions.values():
            self.opsets = {entry.domain: entry.version for entry in function.opset_import} | self.opsets
        self._tensor_names, self._node_names = UniqueNames([*graph.inputs, *graph.outputs]), UniqueNames(graph.inputs)
        self._names = {value: name for name, value in graph.inputs.items()}
        self._initializers: list[onnx.TensorProto] = []
        self._expansions: list[onnx.NodeProto] = []
        self._weight_bytes = 0

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        model = helper.make_model(
            self._main_graph(),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
            producer_name="onnx2cann",
            doc_string=self._source.proto.doc_string,
        )
        helper.set_model_props(model, self._graph.metadata)
        if not all(output.type.tensor_type.HasField("shape") for output in model.graph.output):
            model = onnx.shape_inference.infer_shapes(model)
        return model

    def _main_graph(self) -> onnx.GraphProto:
        graph, proto = self._graph, self._source.proto.graph
        nodes = self._nodes(graph, graph.outputs)
        declared = {info.name: info.type for info in (*proto.value_info, *proto.output)}
        inputs = [helper.make_value_info(name, type_proto(value)) for name, value in graph.inputs.items()]
        outputs = []
        for name, value in graph.outputs.items():
            type = declared.get(name, onnx.TypeProto()) if value.shape is None else type_proto(value)
            outputs.append(helper.make_value_info(name, type))
        return helper.make_graph([*self._expansions, *nodes], proto.name or "main", inputs, outputs, self._initializers)

    def _nodes(self, graph: Graph, outputs: Mapping[str, Value]) -> list[onnx.NodeProto]:
        """Returns the graph's nodes, which give `outputs` under those names."""
        nodes = list(self._standard_nodes(graph))
        computed = {value for node in nodes for value in node.outputs}
        for name, value in outputs.items():
            if value in computed:
                self._names.setdefault(value, name)
        names = self._name_nodes(graph, nodes)
        protos = [self._node(graph, node, names[node]) for node in nodes]
        for name, value in outputs.items():
            if self._name(value) != name:  # an input, a constant or another output
                protos.append(helper.make_node("Identity", [self._name(value)], [name], self._node_names.take(name)))
        return protos

    def _standard_nodes(self, graph: Graph) -> Iterator[Node]:
        pending = graph.nodes[::-1]
        while pending:
            node = pending.pop()
            if node.problem:
                cause = f"{graph.label}: node '{node.origins[-1]}' cannot be written: {node.problem}"
                raise Error(cause, "export the model again, or cut it before this node with --out-nodes")
            if node.op in graph.functions:
                pending += reversed(inline(graph, node, graph.functions[node.op], self._weights))
            elif not node.lifted:
                pending += reversed(lift(node))
            else:
                yield from in_standard_form(node, self.opsets[""])

    def _name_nodes(self, graph: Graph, nodes: Sequence[Node]) -> dict[Node, str]:
        """Of the nodes that come from one of the user's, the one with its operator keeps its name."""
        origins = {node: printable(graph.main_origin(node)).strip() or node.op for node in nodes}
        owners: dict[str, Node] = {}
        for node in sorted(nodes, key=lambda node: (node.op == graph.node_types.get(origins[node]), node.op != "Cast")):
            owners[origins[node]] = node
        names = {node: self._node_names.take(origin) for origin, node in owners.items()}
        for node in nodes:
            if node not in names:
                names[node] = self._node_names.take(f"{origins[node]}/{node.op}")
        return names

    def _node(self, graph: Graph, node: Node, name: str) -> onnx.NodeProto:
        domain, _, op = node.op.rpartition("::")
        own_inputs = node.inputs[: len(node.inputs) - len(node.captures)]
        inputs = ["" if value is None else self._name(value) for value in own_inputs]
        outputs = [self._name(value) if value.name else "" for value in node.outputs]
        self.origins[name] = node.origins
        proto = helper.make_node(op, inputs, outputs, name, ", ".join(node.origins), domain or None)
        proto.attribute.extend(self._attribute(graph, node, key, content) for key, content in node.attributes.items())
        return proto

    def _attribute(self, graph: Graph, node: Node, name: str, content: Any) -> onnx.AttributeProto:
        if isinstance(content, Graph):
            return helper.make_attribute(name, self._branch(content))
        if isinstance(content, Subgraph):
            content = content.proto
        if isinstance(content, onnx.GraphProto):
            return helper.make_attribute(name, self._subgraph(graph, node, content))
        if isinstance(content, np.ndarray):
            if not content.ndim and isinstance(unparsed := content.item(), onnx.AttributeProto):
                return unparsed
            return helper.make_attribute(name.removeprefix("sparse_"), numpy_helper.from_array(content))
        if content == ():  # an empty list does not show its type
            schema = find_schema(node.op, self.opsets[""])
            type = attribute_types(schema)[name] if schema else onnx.AttributeProto.INTS
            return onnx.AttributeProto(name=name, type=onnx.AttributeProto.AttributeType.Name(type))
        return helper.make_attribute(name, content)

    def _branch(self, graph: Graph) -> onnx.GraphProto:
        """Writes a graph that reads the values around it directly."""
        outputs = {self._tensor_names.take(value.name or "result"): value for value in graph.outputs.values()}
        infos = [helper.make_value_info(name, type_proto(value)) for name, value in outputs.items()]
        return helper.make_graph(self._nodes(graph, outputs), "branch", [], infos)

    def _subgraph(self, outer: Graph, owner: Node, proto: onnx.GraphProto) -> onnx.GraphProto:
        own = [Value(info.name) for info in proto.input]
        captured = owner.inputs[len(owner.inputs) - len(owner.captures) :]
        values = [*own, *(value or Value("") for value in captured)]
        graph = Subgraph(proto, owner, outer, self._weights, passes=()).graph(values)
        inputs = [helper.make_value_info(self._name(value), info.type) for value, info in zip(own, proto.input)]
        outputs = [helper.make_value_info(self._tensor_names.take(info.name), info.type) for info in proto.output]
        nodes = self._nodes(graph, {info.name: value for info, value in zip(outputs, graph.outputs.values())})
        return helper.make_graph(nodes, proto.name or "body", inputs, outputs)

    def _name(self, value: Value) -> str:
        """Returns the value's name in the model. A constant is written when it is first named."""
        if value not in self._names:
            self._names[value] = self._tensor_names.take(value.name or "constant")
            if value.data is not None:
                self._write_constant(self._names[value], value.data)
        return self._names[value]

    def _write_constant(self, name: str, data: np.ndarray[Any, Any]) -> None:
        stored = stored_elements(data)
        if self._external and stored.shape == data.shape and (tensor := self._external.tensor_for(name, data)):
            self._initializers.append(tensor)
            return
        self._weight_bytes += stored.nbytes if stored.shape == data.shape else 0
        if self._weight_bytes >= MAX_MESSAGE_BYTES:
            cause = f"{self._graph.label}: its weights are over the {MAX_MESSAGE_BYTES >> 30} GiB of one ONNX file"
            raise Error(cause, "cut the model with --out-nodes")
        if stored.shape == data.shape:
            self._initializers.append(numpy_helper.from_array(data, name))
            return
        parts = [Value.constant(f"{name}.stored", stored), Value.constant(f"{name}.shape", data.shape)]
        inputs = [self._name(part) for part in parts]
        self._expansions.append(helper.make_node("Expand", inputs, [name], self._node_names.take(f"{name}/Expand")))
