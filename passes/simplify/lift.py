"""Restates a node of an older opset in the newest one's terms, so that rules know a single meaning."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnx2cann.passes.graph import Node, Shape, Value

_MOST_CHANNELS = 2**24  # of a GroupNormalization whose parameters must be spread over them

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
LIFTED_OPSET = 21  # from this one on, a lifted node is valid as it stands
RENAMED = {"Scatter": "ScatterElements", "Upsample": "Resize"}

Lift = Callable[[Node], list[Node]]


class _Change(NamedTuple):
    opset: float  # the first that has today's meaning
    restate: Lift


_CHANGES: dict[str, _Change] = {}


def lift(node: Node) -> list[Node]:
    """Returns the node, or nodes that mean the same. Known input types make for fewer nodes."""
    opset, node.lifted = node.opset, True
    if opset is None:
        return [node]
    if node.op == "Clip" and opset < 11:  # an absent bound meant float32's largest number, not infinity
        node.attributes = {"min": -_LARGEST, "max": _LARGEST} | node.attributes
    casts = _move_attributes_to_inputs(node)
    change = _CHANGES.get(node.op)
    node.op = RENAMED.get(node.op, node.op)
    if change and opset < change.opset:
        return [*casts, *change.restate(node)]
    return [*casts, node]


def _move_attributes_to_inputs(node: Node) -> list[Node]:
    """Returns the casts that the new inputs need, if they take the type of data whose type is unknown."""
    casts = []
    for position, name in enumerate(_MOVED_TO_INPUTS.get(node.op, ()), start=1):
        if name not in node.attributes:
            continue
        x, data = node.operands[0], np.array(node.attributes.pop(name))
        if name in ("ratio", "scales"):
            value = Value.constant(name, data.astype(np.float32))
        elif name not in ("min", "max", "value"):
            value = Value.constant(name, np.atleast_1d(data).astype(np.int64))
        elif x.dtype is None:
            value = Value(name)
            casts.append(Node("CastLike", [Value.constant(name, data), x], [value], {}, node.origins))
        else:
            with np.errstate(over="ignore"):  # the default bounds are float32's
                value = Value.constant(name, data.astype(x.dtype))
        node.inputs += [None] * (position - len(node.inputs))
        node.inputs.append(value)
    return casts


def _before(opset: float, *ops: str) -> Callable[[Lift], Lift]:
    def register(function: Lift) -> Lift:
        _CHANGES.update(dict.fromkeys(ops, _Change(opset, function)))
        return function

    return register


@_before(13, "Softmax", "LogSoftmax", "Hardmax")
def _flatten_trailing_axes(node: Node) -> list[Node]:
    """These operators worked on all axes from `axis` on, taken as one."""
    x, y = node.operands[0], node.outputs[0]
    axis = node.attributes.setdefault("axis", 1)
    if x.shape is not None and not _has_longer_axes_after(x.shape, axis):
        return [node]
    flat, result, lengths = (Value(f"{y.name}.{part}") for part in ("rows", "flat", "shape"))
    return [
        Node("Flatten", [x], [flat], {"axis": axis}, node.origins),
        Node(node.op, [flat], [result], {"axis": -1}, node.origins),
        Node("Shape", [x], [lengths], {}, node.origins),
        Node("Reshape", [result, lengths], [y], {"allowzero": 1}, node.origins),
    ]


def _has_longer_axes_after(shape: Shape, axis: int) -> bool:
    if not -len(shape) <= axis < len(shape):
        return False  # the rule reports the axis
    return any(not isinstance(length, int) or length != 1 for length in shape[axis:][1:])


@_before(math.inf, "Upsample")
@_before(11, "Resize")
def _name_the_resize_modes(node: Node) -> list[Node]:
    """Coordinates were asymmetric; the nearest pixel was the floor to enlarge and the ceiling to shrink."""
    node.inputs.insert(1, None)
    node.attributes.update(coordinate_transformation_mode="asymmetric", nearest_mode="simple")
    if node.attributes.get("mode") == "bilinear":
        node.attributes["mode"] = "linear"
    return [node]


@_before(20, "DFT")
def _pass_the_axis_as_an_input(node: Node) -> list[Node]:
    node.inputs = [node.input(0), node.input(1), Value.constant("axis", np.int64(node.attributes.pop("axis", 1)))]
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
    if any(value.name for value in node.outputs[1:]):
        node.attributes["training_mode"] = 1
    else:
        del node.outputs[1:]
    if not node.attributes.pop("spatial", 1):
        node.problem = "spatial=0, statistics per element, is not supported"
        node.repair = "MXNet writes it for an ordinary BatchNormalization: set the attribute 'spatial' to 1"
    return [node]


@_before(21, "GroupNormalization")
def _spread_parameters_over_channels(node: Node) -> list[Node]:
    """Scale and bias held one value a group."""
    x, *parameters = node.operands
    groups = node.attributes["num_groups"]
    channels = x.shape[1] if x.shape and x.rank > 1 else None
    if not isinstance(channels, int) or groups < 1:
        node.problem = "GroupNormalization needs a group, and a number of channels that is known at compile time"
        return [node]
    if channels > _MOST_CHANNELS:
        node.problem = f"it has {channels} channels, over the limit of {_MOST_CHANNELS}"
        return [node]
    group_of_channel = Value.constant("group_of_channel", np.arange(channels) * groups // channels)
    spread = [Value(f"{value.name}.channels") for value in parameters]
    node.inputs[1:] = spread
    gathers = [Node("Gather", [old, group_of_channel], [new], {}, node.origins) for old, new in zip(parameters, spread)]
    return [*gathers, node]
