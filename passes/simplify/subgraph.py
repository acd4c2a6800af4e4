"""The branches of an If and the body of a Loop, which are imported only once their inputs' types are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import onnx

from onnx2cann.errors import Error
from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.read.parse import NodeParser, names_read, node_names
from onnx2cann.passes.read.weights import WeightReader
from onnx2cann.passes.schema import NEWEST_OPSET

MAX_NESTING = 6


@dataclass(frozen=True, eq=False)
class Subgraph:
    proto: onnx.GraphProto
    owner: Node
    outer: Graph
    weights: WeightReader
    passes: tuple[Callable[[Graph], Graph], ...]  # those that follow parsing

    def graph(self, values: Sequence[Value]) -> Graph:
        """Imports the subgraph for these values: its own inputs, followed by those that its owner captures."""
        proto, owner, outer = self.proto, self.owner, self.outer
        place = f"{outer.label}: node '{owner.origins[-1]}'"
        if outer.depth >= MAX_NESTING:
            raise Error(f"{place} nests If and Loop over {MAX_NESTING} deep", "flatten the model's control flow")
        own = [item.name for item in proto.input]
        if len(own) + len(owner.captures) != len(values):
            raise ValueError(f"its subgraph takes {len(own)} inputs, not {len(values) - len(owner.captures)}")
        inputs = dict(zip(owner.captures, values[len(own) :])) | dict(zip(own, values))
        weights = {item.name: Value.constant(item.name, self.weights.read(item)) for item in proto.initializer}
        scope = inputs | weights | dict(zip(own, values))
        names = [f"{owner.origins[-1]}/{name.lstrip('/')}" for name in node_names(proto.node)]
        outer.node_types.update(zip(names, (node.op_type for node in proto.node)))
        opsets = outer.opsets | {"": owner.opset or NEWEST_OPSET}
        parser = NodeParser(outer.label, self.weights, opsets, owner.arguments)
        origins = [(*owner.origins, name) for name in names]
        nodes = parser.parse(proto.node, origins, scope, f"{owner.outputs[0].name}/")
        outputs = {str(position): scope[item.name] for position, item in enumerate(proto.output)}
        graph = replace(outer, inputs=inputs, outputs=outputs, nodes=nodes, opsets=opsets, depth=outer.depth + 1)
        graph.owners = owner.origins
        for apply in self.passes:
            graph = apply(graph)
        return graph

    def followed_by(self, further_pass: Callable[[Graph], Graph]) -> "Subgraph":
        return replace(self, passes=(*self.passes, further_pass))

    @property
    def input_ranks(self) -> list[int]:
        """The ranks that its inputs declare, and 0 where they declare none."""
        return [len(item.type.tensor_type.shape.dim) for item in self.proto.input]

    @property
    def has_subgraphs(self) -> bool:
        return any(attribute.HasField("g") for node in self.proto.node for attribute in node.attribute)

    def only_appends(self, input: int, output: int) -> bool:
        """Whether all that is done with that input is to make that output, by adding rows to its end."""
        old, new = self.proto.input[input].name, self.proto.output[output].name
        reads = [name for node in self.proto.node for name in names_read(node)] + [y.name for y in self.proto.output]
        joins = (node for node in self.proto.node if node.op_type == "Concat" and list(node.output) == [new])
        adds_rows = any(node.input[0] == old and [a.i for a in node.attribute] == [0] for node in joins)
        return adds_rows and reads.count(old) == reads.count(new) == 1
