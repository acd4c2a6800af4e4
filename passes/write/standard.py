"""Restates what only our own rules understand, so that a node is valid ONNX."""

from dataclasses import replace

import numpy as np
import onnx
from onnx.defs import OpSchema

from onnx2cann.passes.graph import Node, Value
from onnx2cann.passes.precision.modes import BFLOAT16, FLOAT16, FLOAT32
from onnx2cann.passes.schema import allowed_types, find_schema, type_variables

_HALF_TYPES = {FLOAT16: "tensor(float16)", BFLOAT16: "tensor(bfloat16)"}


def in_standard_form(node: Node, opset: int) -> list[Node]:
    """Returns valid nodes that mean the same as a lifted node. They may take over the node's outputs."""
    schema = find_schema(node.op, opset)
    if schema and not _takes_its_half_types(node, schema):
        return _through_float32(node, opset)
    if node.op == "Resize" and node.attributes.get("nearest_mode") == "simple":
        return _with_standard_rounding(node)
    if node.op == "Split" and node.input(1) is None and opset >= 18:
        node.attributes.setdefault("num_outputs", len(node.outputs))
    return [node]


def _takes_its_half_types(node: Node, schema: OpSchema) -> bool:
    """The precision pass also narrows operators, and single inputs of them, where ONNX has no such form."""
    variables = type_variables(schema)
    typed = [(variables.of_input(i), x.dtype) for i, x in enumerate(node.inputs) if x and x.dtype is not None]
    for variable, dtype in typed:
        if dtype in _HALF_TYPES:
            is_allowed = _HALF_TYPES[dtype] in allowed_types(schema).get(variable, ())
            if not is_allowed or (variable, FLOAT32) in typed:
                return False
    return True


def _through_float32(node: Node, opset: int) -> list[Node]:
    """Computes in float32 and rounds once, as the chip does."""
    before, after = [], []
    for position, x in enumerate(node.inputs):
        if x and x.dtype in _HALF_TYPES:
            wide = node.inputs[position] = Value(f"{x.name}.f32", FLOAT32, x.shape)
            before.append(_cast(x, wide, node))
    for position, y in enumerate(node.outputs):
        if y.dtype in _HALF_TYPES:
            wide = node.outputs[position] = Value(f"{y.name}.f32", FLOAT32, y.shape)
            after.append(_cast(wide, y, node))
    return [*before, *in_standard_form(node, opset), *after]


def _cast(x: Value, y: Value, near: Node) -> Node:
    assert y.dtype is not None
    return Node("Cast", [x], [y], {"to": onnx.helper.np_dtype_to_tensor_dtype(y.dtype)}, near.origins)


def _with_standard_rounding(node: Node) -> list[Node]:
    """Before opset 11, Resize took the floor where it enlarged and the ceiling where it shrank."""
    x, scales = node.operands
    known = scales.data
    if node.attributes.get("mode", "nearest") != "nearest" or (known is not None and (known >= 1).all()):
        node.attributes["nearest_mode"] = "floor"
        return [node]
    name, one = node.outputs[0].name, Value.constant("one", np.float32(1))
    smaller, larger, shrunk = Value(f"{name}.smaller"), Value(f"{name}.larger"), Value(f"{name}.shrunk")
    return [
        Node("Min", [scales, one], [smaller], {}, node.origins),
        Node("Max", [scales, one], [larger], {}, node.origins),
        Node("Resize", [x, None, smaller], [shrunk], node.attributes | {"nearest_mode": "ceil"}, node.origins),
        replace(node, inputs=[shrunk, None, larger], attributes=node.attributes | {"nearest_mode": "floor"}),
    ]
