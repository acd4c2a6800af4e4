"""LayerNormalization and GroupNormalization as exporters spell them out for opsets that lack them."""

import math

import numpy as np

from onnx2cann.passes.fusions.rewrite import Rewriter, in_both_orders, rewrites
from onnx2cann.passes.graph import Node, Value


@rewrites("Div")
def fuse_layer_norm(rw: Rewriter, node: Node) -> None:
    """Div(d, Sqrt(Add(ReduceMean(d^2), eps))), where d = Sub(x, ReduceMean(x)) -> LayerNormalization(x, 1)."""
    centred, deviation = node.operands
    if not (
        (sub := rw.producer(centred, "Sub", shared=True))
        and (mean := rw.producer(sub.inputs[1], "ReduceMean"))
        and (x := mean.operands[0]) is sub.inputs[0]
        and (axis := _first_of_trailing_axes(mean)) is not None
        and (root := rw.producer(deviation, "Sqrt"))
        and (add := rw.producer(root.inputs[0], "Add"))
        and node.outputs[0].has_shape_of(x)
    ):
        return
    for spread, epsilon in in_both_orders(add):
        if (
            (variance := rw.producer(spread, "ReduceMean"))
            and _first_of_trailing_axes(variance) == axis
            and (square := _square_of(rw, variance.inputs[0], centred))
            and (number := _number(epsilon)) is not None
        ):
            one = Value.constant("one", np.ones(1, x.dtype))
            absorbed = [mean, sub, square, variance, add, root]
            return rw.replace(node, "LayerNormalization", [x, one], absorbed, axis=axis, epsilon=number)


@rewrites("Reshape")
def fuse_group_norm(rw: Rewriter, node: Node) -> None:
    """Reshape(InstanceNormalization(Reshape(x, [N, G, -1])), Shape(x)) -> GroupNormalization(x)."""
    norm = rw.producer(node.inputs[0], "InstanceNormalization")
    if not norm or not (split := rw.producer(norm.inputs[0], "Reshape")):
        return
    x = split.operands[0]
    shape, grouped = x.static_shape, split.outputs[0].static_shape
    if not shape or not grouped or len(shape) < 2 or 0 in shape or not node.outputs[0].has_shape_of(x):
        return
    batch, channels, groups = shape[0], shape[1], grouped[1]
    if grouped[0] != batch or channels % groups:
        return
    per_group = [(value.name, value.data) for value in norm.operands[1:] if value.data is not None]
    if len(per_group) == 2:
        per_channel = [Value.constant(name, data.repeat(channels // groups)) for name, data in per_group]
        attributes = {**norm.attributes, "num_groups": groups}
        rw.replace(node, "GroupNormalization", [x, *per_channel], [split, norm], **attributes)


@rewrites("Mul", "Add")
def fuse_affine_into_norm(rw: Rewriter, node: Node) -> None:
    """Mul(Norm(x, 1, 0), c) -> Norm(x, c, 0), and Add(Norm(x, s, 0), c) -> Norm(x, s, c)."""
    for y, constant in in_both_orders(node):
        norm = rw.producer(y, "LayerNormalization") or rw.producer(y, "GroupNormalization")
        if not norm or len(norm.outputs) > 1 or not node.outputs[0].has_shape_of(y):
            continue
        x, scale, bias = (norm.input(index) for index in range(3))
        if (bias is None or _is_all(bias, 0)) and (parameter := _as_parameter(norm, constant)):
            if node.op == "Add":
                return rw.replace(node, norm.op, [x, scale, parameter], [norm], **norm.attributes)
            if _is_all(scale, 1):
                return rw.replace(node, norm.op, [x, parameter, bias], [norm], **norm.attributes)


def _first_of_trailing_axes(reduction: Node) -> int | None:
    """Returns the first axis of a reduction that covers every axis from there on, and keeps them."""
    axes, rank = reduction.constant(1), reduction.operands[0].rank
    if axes is None or not axes.size or not reduction.attributes.get("keepdims", 1):
        return None
    covered = {int(axis) % rank for axis in axes.flat}
    return min(covered) if min(covered) + len(covered) == rank else None


def _square_of(rw: Rewriter, square: Value | None, x: Value) -> Node | None:
    if product := rw.producer(square, "Mul"):
        return product if product.inputs == [x, x] else None
    power = rw.producer(square, "Pow")
    return power if power and power.inputs[0] is x and _number(power.operands[1]) == 2 else None


def _as_parameter(norm: Node, constant: Value) -> Value | None:
    """Returns the constant in the shape of the norm's scale, if it varies only along the axes that the scale does."""
    shape = norm.outputs[0].static_shape
    if constant.data is None or not shape:
        return None
    axes = slice(1, 2) if norm.op == "GroupNormalization" else slice(norm.attributes.get("axis", -1), None)
    own = ((1,) * (len(shape) - constant.data.ndim) + constant.data.shape)[axes]
    if math.prod(own) != constant.data.size:
        return None
    return Value.constant(constant.name, np.broadcast_to(constant.data.reshape(own), shape[axes]))


def _number(value: Value) -> float | None:
    return float(value.data.item()) if value.data is not None and value.data.size == 1 else None


def _is_all(value: Value | None, number: int) -> bool:
    return value is not None and value.data is not None and bool((value.data == number).all())
