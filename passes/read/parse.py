"""Builds the graph from ONNX's protobuf messages: names become links and the nodes are sorted."""

import heapq
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto

from onnx2cann.errors import Error
from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.module_paths import module_path
from onnx2cann.passes.read.weights import WeightReader
from onnx2cann.passes.schema import NEWEST_OPSET, schema_problem
from onnx2cann.passes.traits import Traits

_EXPORT_AGAIN = "the file is malformed; export the model again"


def parse_model(
    model: ModelFile,
    weights: WeightReader,
    inputs: Mapping[str, Value],
    outputs: Sequence[str],
    traits_of: Callable[[str], Traits],
) -> Graph:
    """Returns the model's graph, between the given inputs and the tensors named as outputs."""
    source, label = model.proto.graph, model.label
    opsets = opset_versions(model.proto.opset_import)
    if opsets.get("", 0) > NEWEST_OPSET:
        raise Error(
            f"{label} uses opset {opsets['']}, and the newest known is {NEWEST_OPSET}",
            f"export it with opset {NEWEST_OPSET} or lower",
        )
    scope = {tensor.name: Value.constant(tensor.name, weights.read(tensor)) for tensor in source.initializer}
    for sparse in source.sparse_initializer:
        scope[sparse.values.name] = Value.constant(sparse.values.name, weights.read_sparse(sparse))
    scope.update(inputs)
    names = node_names(source.node)
    nodes = NodeParser(label, weights, opsets).parse(source.node, [(name,) for name in names], scope)
    for name in outputs:
        if name not in scope:
            raise Error(f"{label}: nothing computes the output '{name}'", _EXPORT_AGAIN)
    return Graph(
        label=label,
        inputs={name: value for name, value in inputs.items() if value.data is None and value.shape is not None},
        outputs={name: scope[name] for name in outputs},
        nodes=nodes,
        opsets=opsets,
        functions={operator_key(f.domain, f.name, f.overload): f for f in model.proto.functions},
        node_types={name: node.op_type for name, node in zip(names, source.node)},
        metadata={entry.key: entry.value for entry in model.proto.metadata_props},
        traits_of=traits_of,
        module_paths={name: path for name, node in zip(names, source.node) if (path := module_path(node))},
        fates=dict.fromkeys(_cut_off_nodes(source, names, outputs), Fate(Reason.CUT_OFF)),
    )


def _cut_off_nodes(graph: onnx.GraphProto, names: Sequence[str], outputs: Sequence[str]) -> list[str]:
    """Returns the nodes that the model's own outputs need, and the chosen ones do not."""
    declared = [output.name for output in graph.output]
    if declared == list(outputs):
        return []
    before, after = names_behind(graph, declared) - {""}, names_behind(graph, outputs) - {""}
    nodes = zip(names, graph.node)
    return [name for name, node in nodes if not before.isdisjoint(node.output) and after.isdisjoint(node.output)]


def opset_versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


def operator_key(domain: str, name: str, overload: str = "") -> str:
    key = name if domain in ("", "ai.onnx") else f"{domain}::{name}"
    return f"{key}:{overload}" if overload else key


def node_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """Returns a unique name for each node; one without a name of its own is called after its type and position."""
    taken = {node.name for node in nodes} | {""}
    seen = {""}
    names = []
    for position, node in enumerate(nodes):
        name = node.name
        if name in seen:
            name = f"{name or node.op_type}_{position}"
            while name in taken:
                name += "_"
            taken.add(name)
        seen.add(name)
        names.append(name)
    return names


class NodeParser:
    """Parses the nodes of the main graph, or of one use of a function with that use's `arguments`."""

    def __init__(
        self,
        label: str,
        weights: WeightReader,
        opsets: Mapping[str, int],
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        self._label, self._weights, self._opsets = label, weights, opsets
        self._arguments = arguments or {}

    def parse(
        self,
        protos: Sequence[onnx.NodeProto],
        origins: Sequence[tuple[str, ...]],
        scope: dict[str, Any],
        prefix: str = "",
    ) -> list[Node]:
        """Adds the nodes' outputs to `scope`, in which an omitted function input maps to None."""
        for proto, origin in zip(protos, origins):
            for name in filter(None, proto.output):
                if name in scope:
                    cause = f"{self._label}: node '{origin[0]}' defines the tensor '{name}' a second time"
                    raise Error(cause, _EXPORT_AGAIN)
                scope[name] = Value(prefix + name)
        return self._sorted([self._node(proto, origin, scope) for proto, origin in zip(protos, origins)])

    def _node(self, proto: onnx.NodeProto, origins: tuple[str, ...], scope: Mapping[str, Any]) -> Node:
        try:
            inputs = [scope[name] if name else None for name in proto.input]
        except KeyError as name:
            cause = f"{self._label}: node '{origins[0]}' reads the tensor {name}, which nothing defines"
            raise Error(cause, _EXPORT_AGAIN) from None
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = [scope[name] if name else Value("") for name in proto.output]
        op = operator_key(proto.domain, proto.op_type, proto.overload)
        opset = self._opsets.get("" if proto.domain == "ai.onnx" else proto.domain)
        node = Node(op, inputs, outputs, self.attributes(proto.attribute), origins, opset)
        node.problem = schema_problem(node, proto.attribute)
        if subgraphs := [value for value in node.attributes.values() if isinstance(value, onnx.GraphProto)]:
            node.arguments = dict(self._arguments)
            free_names = dict.fromkeys(name for graph in subgraphs for name in _free_names(graph))
            node.captures = tuple(name for name in free_names if name in scope)
            node.inputs += [scope[name] for name in node.captures]
        return node

    def attributes(self, protos: Iterable[AttributeProto]) -> dict[str, Any]:
        attributes = {}
        for proto in protos:
            if not proto.ref_attr_name:
                attributes[proto.name] = self._attribute(proto)
            elif proto.ref_attr_name in self._arguments:
                attributes[proto.name] = self._arguments[proto.ref_attr_name]
        return attributes

    def _attribute(self, proto: AttributeProto) -> Any:
        match proto.type:
            case AttributeProto.INT:
                return proto.i
            case AttributeProto.INTS:
                return tuple(proto.ints)
            case AttributeProto.FLOAT:
                return proto.f
            case AttributeProto.FLOATS:
                return tuple(proto.floats)
            case AttributeProto.STRING:
                return proto.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(text.decode(errors="replace") for text in proto.strings)
            case AttributeProto.TENSOR:
                return self._weights.read(proto.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._weights.read_sparse(proto.sparse_tensor)
            case AttributeProto.GRAPH:
                return proto.g
        return np.array(proto, object)  # no operator that is lowered takes any other kind

    def _sorted(self, nodes: list[Node]) -> list[Node]:
        """Sorts by dependency, and keeps the file's order wherever that is valid."""
        position = {node: index for index, node in enumerate(nodes)}
        readers: list[list[int]] = [[] for _ in nodes]
        waiting = [0] * len(nodes)
        for index, node in enumerate(nodes):
            for value in node.operands:
                if value.producer in position:
                    readers[position[value.producer]].append(index)
                    waiting[index] += 1
        ready = [index for index, count in enumerate(waiting) if not count]
        ordered = []
        while ready:
            index = heapq.heappop(ready)
            ordered.append(nodes[index])
            for reader in readers[index]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready, reader)
        if len(ordered) < len(nodes):
            stuck = next(node for node, count in zip(nodes, waiting) if count)
            raise Error(f"{self._label}: node '{stuck.origins[0]}' is on or behind a cycle", _EXPORT_AGAIN)
        return ordered


def names_read(node: onnx.NodeProto) -> list[str]:
    """Returns the node's inputs, and the tensors that its subgraphs capture."""
    names = list(node.input)
    for attribute in node.attribute:
        if attribute.HasField("g"):
            names += _free_names(attribute.g)
    return names


def names_behind(graph: onnx.GraphProto, names: Iterable[str], barred: Container[str] = ()) -> set[str]:
    """Returns these tensors and all that they are computed from, by paths that avoid the `barred` ones."""
    producers = {name: node for node in graph.node for name in node.output if name}
    reached, pending = set[str](), list(names)
    while pending:
        name = pending.pop()
        if name not in reached and name not in barred:
            reached.add(name)
            if name in producers:
                pending += names_read(producers[name])
    return reached


def _free_names(graph: onnx.GraphProto) -> list[str]:
    """Returns the names that a subgraph reads from the graphs around it."""
    read = [output.name for output in graph.output]
    defined = {item.name for items in (graph.input, graph.initializer) for item in items}
    for node in graph.node:
        read += names_read(node)
        defined.update(node.output)
    return [name for name in read if name not in defined]
