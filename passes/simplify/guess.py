"""Guesses the output types of a node that cannot be lowered, so that the nodes after it are checked too.

The guesses serve that report alone: a model with such a node never compiles.
"""

from contextlib import suppress

import numpy as np
import onnx

from onnx2cann.caching import cached_property
from onnx2cann.passes.graph import Node
from onnx2cann.passes.schema import find_schema
from onnx2cann.passes.simplify.inline import node_proto, type_proto


class TypeGuesser:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph

    @cached_property
    def _declared(self) -> dict[str, onnx.TypeProto]:
        return {info.name: info.type for info in (*self._graph.value_info, *self._graph.output)}

    def guess(self, node: Node) -> None:
        inferred = _inferred(node)
        for index, value in enumerate(node.outputs):
            for type in filter(None, (self._declared.get(value.name), inferred.get(f"output{index}"))):
                tensor = type.tensor_type
                static = tensor.HasField("shape") and all(dim.dim_value > 0 for dim in tensor.shape.dim)
                if static and tensor.elem_type in onnx.helper.get_all_tensor_dtypes():
                    value.dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
                    value.shape = tuple(dim.dim_value for dim in tensor.shape.dim)


def _inferred(node: Node) -> dict[str, onnx.TypeProto]:
    schema = find_schema(node.op, None)
    if schema and not node.problem and all(value.shape is not None for value in node.operands):
        with suppress(Exception):  # the node may well be invalid, and onnx has many ways to say so
            types = {f"input{index}": type_proto(value) for index, value in enumerate(node.inputs) if value}
            return onnx.shape_inference.infer_node_outputs(schema, node_proto(node), types)
    return {}
