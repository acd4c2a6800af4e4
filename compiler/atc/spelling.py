"""Spells a lifted node in opset 17, with its defaults written out. What that opset cannot say is left as it is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx2cann.compiler.atc.plugins import OPSET
from onnx2cann.passes.graph import Node, Value
from onnx2cann.passes.schema import find_schema

# Attributes that came later, with the value at which they change nothing.
_NEWER = {"antialias": 0, "keep_aspect_ratio_policy": "stretch", "noop_with_empty_axes": 0, "ceil_mode": 0}
_ONLY_FOR_FLOAT8 = ("saturate", "round_mode")


def in_opset_17(node: Node) -> Node:
    """Returns a copy, which takes over the node's outputs."""
    node = replace(node, inputs=list(node.inputs), attributes={k: _plain(v) for k, v in node.attributes.items()})
    while node.inputs and node.inputs[-1] is None:
        node.inputs.pop()
    if node.op.startswith("Reduce") and node.op != "ReduceSum":
        _reduction(node)
    elif node.op in _SPELLINGS:
        _SPELLINGS[node.op](node)
    if (schema := find_schema(node.op, OPSET)) is None:
        return node
    for name, value in list(node.attributes.items()):
        is_idle = name in _ONLY_FOR_FLOAT8 or value == _NEWER.get(name) or (name == "dilations" and set(value) <= {1})
        if name not in schema.attributes and is_idle:
            del node.attributes[name]
    for name, attribute in schema.attributes.items():
        if attribute.default_value.name and name not in node.attributes and name != "activations":
            node.attributes[name] = _plain(onnx.helper.get_attribute_value(attribute.default_value))
    return node


def _plain(value: Any) -> Any:
    """Rules pass lists, truth values and NumPy's numbers, where a parsed node has tuples and Python's."""
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | np.bool_):
        return int(value)
    return value.item() if isinstance(value, np.generic) else value


def _reduction(node: Node) -> None:
    if (axes := node.constant(1)) is not None:
        del node.inputs[1:]
        if axes.size:
            node.attributes["axes"] = tuple(axes.ravel().tolist())
            node.attributes.pop("noop_with_empty_axes", None)


def _windows(node: Node) -> None:
    axes = node.operands[0].rank - 2
    attributes = node.attributes = {name: value for name, value in node.attributes.items() if value != ()}
    if node.op.startswith("Conv") and (shape := node.operands[1].static_shape):
        attributes.setdefault("kernel_shape", shape[2:])
    attributes.setdefault("strides", (1,) * axes)
    attributes.setdefault("dilations", (1,) * axes)
    if attributes.get("auto_pad", "NOTSET") != "NOTSET":
        attributes.pop("pads", None)
    elif "output_shape" not in attributes:
        attributes.setdefault("pads", (0,) * 2 * axes)


def _split(node: Node) -> None:
    axis = node.attributes.get("axis", 0)
    lengths = [y.shape[axis] if y.shape else None for y in node.outputs]
    if all(isinstance(length, int) for length in lengths):
        node.inputs[1:] = [Value.constant("split", np.array(lengths, np.int64))]
        node.attributes.pop("num_outputs", None)


def _pad(node: Node) -> None:
    pads, axes = node.constant(1), node.constant(3)
    if pads is not None and axes is not None:
        every = np.zeros((2, node.operands[0].rank), np.int64)
        every[:, axes] = pads.reshape(2, -1)
        node.inputs[1:] = [Value.constant("pads", every.ravel()), *filter(None, [node.inputs[2]])]


def _transpose(node: Node) -> None:
    if not node.attributes.get("perm"):
        node.attributes["perm"] = tuple(reversed(range(node.operands[0].rank)))


def _cast_like(node: Node) -> None:
    dtype = node.operands[1].dtype
    assert dtype is not None
    node.op, node.attributes = "Cast", {"to": onnx.helper.np_dtype_to_tensor_dtype(dtype)}
    del node.inputs[1:]


def _grid_sample(node: Node) -> None:
    mode = node.attributes.get("mode", "linear")
    node.attributes["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)


_SPELLINGS: dict[str, Callable[[Node], None]] = {
    **dict.fromkeys(("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"), _windows),
    "CastLike": _cast_like,
    "GridSample": _grid_sample,
    "Pad": _pad,
    "Split": _split,
    "Transpose": _transpose,
}
