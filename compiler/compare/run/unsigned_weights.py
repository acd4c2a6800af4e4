"""Keeps onnxruntime's integer products exact.

On x86 processors without VNNI, its products of uint8 and int8 saturate in 16 bits. Those of uint8 and uint8 do not.
"""

import copy
from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper

from onnx2cann.passes.read.load import ModelFile

# Among each operator's inputs: the activation's zero point if it can be int8, the weight, and its zero point.
_POSITIONS = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (2, 3, 5)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 1, 3)),
    "MatMulIntegerToFloat": (4, 1, 5),
    "DynamicQuantizeMatMul": (None, 1, 3),
}


def with_unsigned_weights(model: ModelFile) -> ModelFile:
    """Returns the model, or a copy in which such weights and their zero points are 128 higher."""
    graph = model.proto.graph
    signed = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT8}
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    types |= {node.output[-1]: onnx.TensorProto.UINT8 for node in graph.node if node.op_type == "DynamicQuantizeLinear"}

    def mixes_signs(node: onnx.NodeProto) -> bool:
        if node.op_type not in _POSITIONS:
            return False
        activation, weight, zero = _POSITIONS[node.op_type]
        if len(node.input) <= zero or not {node.input[weight], node.input[zero]} <= signed.keys():
            return False
        return activation is None or types.get(node.input[activation]) == onnx.TensorProto.UINT8

    if not any(map(mixes_signs, graph.node)):
        return model
    proto, reader, shifted = copy.deepcopy(model.proto), model.weight_reader(), {}
    for node in filter(mixes_signs, proto.graph.node):
        for position in _POSITIONS[node.op_type][1:]:
            name = node.input[position]
            node.input[position] = f"{name}.unsigned"
            shifted[node.input[position]] = reader.read(signed[name]).view(np.uint8) ^ np.uint8(128)
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(data), name) for name, data in shifted.items())
    return replace(model, proto=proto)
