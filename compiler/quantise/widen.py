"""Makes a float16 model compute in float32, which is what the quantisers of either spelling take."""

import onnx

from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.precision.modes import FLOAT16, FLOAT32
from onnx2cann.passes.simplify.subgraph import Subgraph


def widen_float16(graph: Graph) -> None:
    """Relu(Conv(x: f16)) -> Cast(Relu(Conv(Cast(x): f32))): f16. The inputs and the outputs keep their types."""
    nodes, wide = list[Node](), dict[Value, Value]()

    def cast(x: Value, y: Value) -> None:
        name = f"{x.name}/{y.dtype}"
        to = onnx.TensorProto.FLOAT16 if y.dtype == FLOAT16 else onnx.TensorProto.FLOAT
        nodes.append(Node("Cast", [x], [y], {"to": to}, (name,), lifted=True))
        graph.node_types[name] = "Cast"

    def widened(x: Value) -> Value:
        if x.dtype != FLOAT16:
            return x
        if x not in wide and x.data is not None:
            wide[x] = Value.constant(x.name, x.data.astype(FLOAT32))
        elif x not in wide:
            wide[x] = Value(f"{x.name}/widened", FLOAT32, x.shape)
            cast(x, wide[x])
        return wide[x]

    for node in graph.nodes:
        if not _follows_float16_inputs(node):
            nodes.append(node)
            continue
        node.inputs = [x and widened(x) for x in node.inputs]
        nodes.append(node)
        for position, y in enumerate(node.outputs):
            if y.dtype == FLOAT16:
                name = f"{y.name}/widened" if y in graph.outputs.values() else y.name
                node.outputs[position] = wide[y] = Value(name, FLOAT32, y.shape, producer=node)
                cast(wide[y], y)  # dead, unless an output or a node that stays as it is reads it
    graph.nodes = nodes
    graph.remove_dead_nodes()


def _follows_float16_inputs(node: Node) -> bool:
    """Whether the node has float16 inputs, and nothing but those decides the type of its results."""
    names_a_type = "to" in node.attributes or "dtype" in node.attributes
    has_subgraphs = any(isinstance(content, Subgraph) for content in node.attributes.values())
    is_constant = node.outputs[0].data is not None
    return any(x.dtype == FLOAT16 for x in node.operands) and not (names_a_type or has_subgraphs or is_constant)
