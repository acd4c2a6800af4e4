"""Joins the models that were written for each of several input shapes into one with free dimensions.

They must have the same nodes. A constant that differs, such as a table of anchors, is chosen by the input's shape,
which is fixed within each of ATC's gears.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx2cann.errors import UnsupportedError
from onnx2cann.passes.graph import Array
from onnx2cann.passes.read.parse import names_read
from onnx2cann.passes.write.names import UniqueNames


def join_gears(label: str, models: Sequence[onnx.ModelProto]) -> int:
    """Changes the first model into the joined one. Returns how many constants are chosen by the shape."""
    graph, graphs = models[0].graph, [model.graph for model in models]
    _expand_alike(graphs)
    weights = [{tensor.name: tensor for tensor in own.initializer} for own in graphs]
    chooser = _Chooser(graphs)
    for position in range(max(len(own.node) for own in graphs)):
        nodes = [own.node[min(position, len(own.node) - 1)] for own in graphs]
        if any(_form(node, own) != _form(nodes[0], weights[0]) for node, own in zip(nodes, weights)):
            cause = f"{label}: node '{nodes[0].name}' takes another form for each of these shapes"
            raise UnsupportedError(cause, "export each shape by itself, with --input-shape")
        for index, name in enumerate(nodes[0].input):
            if name in weights[0]:
                arrays = [numpy_helper.to_array(own[node.input[index]]) for node, own in zip(nodes, weights)]
                if any(x.shape != arrays[0].shape or x.tobytes() != arrays[0].tobytes() for x in arrays):
                    nodes[0].input[index] = chooser.stand_in(nodes[0], index, arrays)
    nodes = [*chooser.nodes, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    read = {name for node in nodes for name in names_read(node)}
    kept = [tensor for tensor in graph.initializer if tensor.name in read]
    del graph.initializer[:]
    graph.initializer.extend([*kept, *chooser.constants])
    for infos in zip(*([*own.input, *own.output] for own in graphs)):
        for axis, dims in enumerate(zip(*(info.type.tensor_type.shape.dim for info in infos))):
            if len({dim.dim_value for dim in dims}) > 1:
                dims[0].dim_param = f"{infos[0].name}_{axis}"
    return chooser.chosen


def _expand_alike(graphs: Sequence[onnx.GraphProto]) -> None:
    """A repeated constant is written as an Expand, except where its length is 1. Then every gear stores it whole."""
    shared = set.intersection(*({node.output[0] for node in own.node if node.op_type == "Expand"} for own in graphs))
    for graph in graphs:
        weights = {tensor.name: tensor for tensor in graph.initializer}
        for node in list(graph.node):
            if node.op_type == "Expand" and node.output[0] not in shared and weights.keys() >= set(node.input):
                stored, shape = (numpy_helper.to_array(weights[name]) for name in node.input)
                graph.initializer.append(numpy_helper.from_array(np.broadcast_to(stored, shape), node.output[0]))
                graph.node.remove(node)


def _form(node: onnx.NodeProto, weights: dict[str, onnx.TensorProto]) -> list[Any]:
    return [node.op_type, node.output, node.attribute, [name in weights or name for name in node.input]]


class _Chooser:
    def __init__(self, graphs: Sequence[onnx.GraphProto]) -> None:
        graph = graphs[0]
        taken = [name for node in graph.node for name in (node.name, *node.input, *node.output)]
        self._names, self._input_names = UniqueNames(taken), [info.name for info in graph.input]
        self._shapes = [[d.dim_value for info in own.input for d in info.type.tensor_type.shape.dim] for own in graphs]
        self._gear = ""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.chosen = 0

    def stand_in(self, reader: onnx.NodeProto, index: int, arrays: Sequence[Array]) -> str:
        """Returns the name of a tensor that is each of the arrays in its own gear."""
        if (reader.op_type, index) == ("Reshape", 1):
            differs = (np.array(arrays) != arrays[0]).any(0)
            if (differs | (arrays[0] == -1)).sum() == 1 and np.all(arrays):
                del reader.attribute[:]  # allowzero excludes -1
                return self._constant(np.where(differs, -1, arrays[0]))
        self.chosen += 1
        if len({x.shape for x in arrays}) == 1:
            return self._of_this_gear(np.array(arrays))
        ends = np.cumsum([[x.size] for x in arrays], 0)
        starts = np.vstack([[0], ends[:-1]])
        elements = self._constant(np.concatenate([x.ravel() for x in arrays]))
        flat = self._node("Slice", elements, self._of_this_gear(starts), self._of_this_gear(ends))
        return self._node("Reshape", flat, self._of_this_gear(np.array([x.shape for x in arrays], np.int64)))

    def _of_this_gear(self, table: Array) -> str:
        if not self._gear:
            lengths = self._node("Concat", *(self._node("Shape", name) for name in self._input_names), axis=0)
            is_equal = self._node("Equal", lengths, self._constant(np.array(self._shapes, np.int64)))
            matches = self._node("Cast", is_equal, to=onnx.TensorProto.INT32)
            counts = self._node("ReduceSum", matches, self._constant(np.array([1])), keepdims=0)
            self._gear = self._node("ArgMax", counts, axis=0, keepdims=0)
        return self._node("Gather", self._constant(table), self._gear, axis=0)

    def _node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = self._names.take(f"gear/{op}")
        result = self._names.take(f"{name}_output")
        self.nodes.append(helper.make_node(op, inputs, [result], name, **attributes))
        return result

    def _constant(self, data: Array) -> str:
        self.constants.append(numpy_helper.from_array(data, self._names.take("gear/constant")))
        return str(self.constants[-1].name)
