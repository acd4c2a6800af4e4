"""Restates a node of an older opset in the newest one's terms, so that rules know a single meaning."""

import math
from collections.abc import Callable

import numpy as np

from onnx2cann.passes.graph import Node, Value

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

# Attributes that later became inputs, in the order of those inputs.
_MOVED_TO_INPUTS = {
    "Clip": ("min", "max"),
    "Dropout": ("ratio",),
    "Pad": ("pads", "value"),
    "Slice": ("starts", "ends", "axes"),
    "Split": ("split",),
    "Squeeze": ("axes",),
    "TopK": ("k",),
    "Unsqueeze": ("axes",),
    "Upsample": ("scales",),
    **{f"Reduce{kind}": ("axes",) for kind in _REDUCTIONS},
}

_LARGEST = float(np.finfo(np.float32).max)
RENAMED = {"Scatter": "ScatterElements", "Upsample": "Resize"}

Lift = Callable[[Node], list[Node]]
_LIFTS: dict[str, tuple[float, Lift]] = {}


def lift(node: Node) -> list[Node]:
    """The node, or nodes that mean the same. The types of its inputs must be known."""
    opset, node.lifted = node.opset, True
    if opset is None:
        return [node]
    if node.op == "Clip" and opset < 11:  # an absent bound meant float32's largest number, not infinity
        node.attributes = {"min": -_LARGEST, "max": _LARGEST} | node.attributes
    _move_attributes_to_inputs(node)
    changed_in, restate = _LIFTS.get(node.op, (0, None))
    node.op = RENAMED.get(node.op, node.op)
    return restate(node) if restate and opset < changed_in else [node]


def _move_attributes_to_inputs(node: Node) -> None:
    for index, name in enumerate(_MOVED_TO_INPUTS.get(node.op, ()), start=1):
        if name in node.attributes:
            data = np.array(node.attributes.pop(name))
            if name in ("min", "max", "value"):
                with np.errstate(over="ignore"):  # the default bounds are float32's
                    data = data.astype(node.operands[0].dtype)
            else:
                data = data.astype(np.float32 if name in ("ratio", "scales") else np.int64)
            node.inputs += [None] * (index - len(node.inputs))
            node.inputs.append(Value.constant(name, data.reshape(1) if name == "k" else data))


def _before(opset: float, *ops: str) -> Callable[[Lift], Lift]:
    def register(function: Lift) -> Lift:
        _LIFTS.update(dict.fromkeys(ops, (opset, function)))
        return function

    return register


@_before(13, "Softmax", "LogSoftmax", "Hardmax")
def _flatten_trailing_axes(node: Node) -> list[Node]:
    """These worked on all axes from `axis` on, taken as one."""
    x, y = node.operands[0], node.outputs[0]
    shape = x.shape or ()
    axis = node.attributes.setdefault("axis", 1)
    if not -len(shape) <= axis < len(shape) or math.prod(shape[axis:]) == shape[axis]:
        return [node]
    flat, result, lengths = (Value(f"{y.name}.{part}") for part in ("rows", "flat", "shape"))
    return [
        Node("Flatten", [x], [flat], {"axis": axis}, node.origins),
        Node(node.op, [flat], [result], {"axis": -1}, node.origins),
        Node("Shape", [x], [lengths], {}, node.origins),
        Node("Reshape", [result, lengths], [y], {"allowzero": 1}, node.origins),
    ]


@_before(math.inf, "Upsample")
@_before(11, "Resize")
def _name_the_resize_modes(node: Node) -> list[Node]:
    """Coordinates were asymmetric; the nearest pixel was the floor to enlarge and the ceiling to shrink."""
    node.inputs.insert(1, None)
    node.attributes.update(coordinate_transformation_mode="asymmetric", nearest_mode="simple")
    if node.attributes.get("mode") == "bilinear":
        node.attributes["mode"] = "linear"
    return [node]


@_before(20, "GridSample")
def _rename_sampling_modes(node: Node) -> list[Node]:
    mode = node.attributes.get("mode", "bilinear")
    node.attributes["mode"] = {"bilinear": "linear", "bicubic": "cubic"}.get(mode, mode)
    return [node]


@_before(16, "RoiAlign")
def _name_the_box_coordinates(node: Node) -> list[Node]:
    node.attributes.setdefault("coordinate_transformation_mode", "output_half_pixel")
    return [node]


@_before(10, "Dropout")
def _give_the_mask_the_type_of_the_data(node: Node) -> list[Node]:
    if len(node.outputs) < 2:
        return [node]
    flags = Value(f"{node.outputs[1].name}.flags")
    cast = Node("CastLike", [flags, node.operands[0]], [node.outputs[1]], {}, node.origins)
    return [Node("Dropout", node.inputs, [node.outputs[0], flags], {}, node.origins), cast]


@_before(14, "BatchNormalization")
def _name_the_training_mode(node: Node) -> list[Node]:
    """Extra outputs asked for training, and `spatial=0` for statistics per element."""
    node.outputs[1:] = node.outputs[1:] if any(value.name for value in node.outputs[1:]) else []
    if len(node.outputs) > 1:
        node.attributes["training_mode"] = 1
    if not node.attributes.pop("spatial", 1):
        node.problem = "spatial=0, statistics per element, is not supported"
    return [node]


@_before(21, "GroupNormalization")
def _spread_parameters_over_channels(node: Node) -> list[Node]:
    """Scale and bias held one value a group."""
    x, *parameters = node.operands
    groups = node.attributes["num_groups"]
    if x.shape is None or len(x.shape) < 2 or groups < 1:
        return [node]
    group_of_channel = Value.constant("group_of_channel", np.arange(x.shape[1]) * groups // x.shape[1])
    spread = [Value(f"{value.name}.channels") for value in parameters]
    node.inputs[1:] = spread
    gathers = [Node("Gather", [old, group_of_channel], [new], {}, node.origins) for old, new in zip(parameters, spread)]
    return [*gathers, node]
