"""Folds into a convolution the padding and scaling before it, and the scaling and shifting after it."""

from typing import NamedTuple

import numpy as np

from onnx2cann.passes.fusions.rewrite import Rewriter, rewrites
from onnx2cann.passes.graph import Array, Node, Value

# Weights scaled by more than this, up or down, could leave the range of float16, in which some chips multiply.
MAX_FACTOR = 256


class _Affine(NamedTuple):
    """`x * factor + shift`, with one constant for each channel."""

    x: Value
    factor: Array
    shift: Array


@rewrites("Conv")
def fold_pad_into_conv(rw: Rewriter, conv: Node) -> None:
    """Conv(Pad(x, p), w, pads=q) -> Conv(x, w, pads=p + q), if the Pad only adds zeros to spatial axes."""
    pad = rw.producer(conv.inputs[0], "Pad")
    if pad is None or conv.attributes.get("auto_pad", "NOTSET").startswith("SAME"):
        return
    if pad.attributes.get("mode", "constant") != "constant" or any(value.data is None for value in pad.operands[1:]):
        return
    amounts, fill, axes = (pad.constant(index) for index in (1, 2, 3))
    pads = np.zeros((2, pad.outputs[0].rank), int)
    pads[:, slice(None) if axes is None else axes] = np.reshape(np.asarray(amounts), (2, -1))
    if (fill is not None and fill.any()) or pads[:, :2].any() or pads.min() < 0:
        return
    total = pads[:, 2:].ravel() + (conv.attributes.get("pads") or 0)
    attributes = conv.attributes | {"auto_pad": "NOTSET", "pads": tuple(total.tolist())}
    rw.replace(conv, "Conv", [pad.inputs[0], *conv.inputs[1:]], [pad], **attributes)


@rewrites("Conv", "ConvTranspose")
def fold_input_scale_into_conv(rw: Rewriter, conv: Node) -> None:
    """Conv(x * c, w) -> Conv(x, w * c), c per channel. Unlike a shift, a scale leaves the padding zero."""
    scaling = rw.producer(conv.inputs[0], "Mul") or rw.producer(conv.inputs[0], "Div")
    if scaling and _has_constant_weights(conv) and (affine := _as_affine(scaling)):
        weight = _scaled_weight(conv, affine.factor, of_inputs=True)
        if np.isfinite(weight).all():
            inputs = [affine.x, Value.constant(f"{conv.outputs[0].name}.weight", weight), *conv.inputs[2:]]
            rw.replace(conv, conv.op, inputs, [scaling], **conv.attributes)


@rewrites("BatchNormalization")
def fold_batch_norm_into_conv(rw: Rewriter, node: Node) -> None:
    """BatchNormalization(Conv(x, w, b)) -> Conv(x, w * s, (b - mean) * s + shift), s = scale / sqrt(var + epsilon)."""
    conv = _convolution_of(rw, node.inputs[0])
    statistics = [value.data.astype(float) for value in node.operands[1:] if value.data is not None]
    if conv and len(statistics) == 4 and not node.attributes.get("training_mode"):
        scale, shift, mean, variance = statistics
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
            _fold_affine(rw, node, conv, factor, shift - mean * factor)


@rewrites("Add", "Sub", "Mul", "Div")
def fold_channel_constant_into_conv(rw: Rewriter, node: Node) -> None:
    """Conv(x, w, b) + c -> Conv(x, w, b + c) and Conv(x, w, b) * c -> Conv(x, w * c, b * c), c per channel."""
    conv = _convolution_of(rw, node.inputs[0]) or _convolution_of(rw, node.inputs[1])
    if conv and (affine := _as_affine(node)):
        _fold_affine(rw, node, conv, affine.factor, affine.shift)


def _has_constant_weights(conv: Node) -> bool:
    return all(operand.data is not None for operand in conv.operands[1:])


def _convolution_of(rw: Rewriter, value: Value | None) -> Node | None:
    """Returns the convolution that computes `value` for one reader, from a constant weight and bias."""
    conv = rw.producer(value, "Conv") or rw.producer(value, "ConvTranspose")
    return conv if conv and _has_constant_weights(conv) else None


def _as_affine(node: Node) -> _Affine | None:
    """Returns an Add, Sub, Mul or Div as a scale and a shift of each channel, if that is what it does."""
    swapped = node.operands[0].data is not None
    x, constant = node.operands[::-1] if swapped else node.operands
    if constant.data is None or x.shape is None or len(x.shape) < 3 or (swapped and node.op == "Div"):
        return None
    if not isinstance(channels := x.shape[1], int):
        return None
    per_channel = (1, channels, *[1] * (x.rank - 2))
    if np.broadcast_shapes(constant.data.shape, per_channel) != per_channel:
        return None
    values = np.broadcast_to(constant.data, per_channel).ravel().astype(float)
    if node.op in ("Mul", "Div"):
        if not np.all((abs(values) >= 1 / MAX_FACTOR) & (abs(values) <= MAX_FACTOR)):
            return None
        return _Affine(x, values if node.op == "Mul" else 1 / values, np.zeros_like(values))
    ones = np.ones_like(values)
    if node.op == "Sub":
        return _Affine(x, -ones, values) if swapped else _Affine(x, ones, -values)
    return _Affine(x, ones, values)


def _fold_affine(rw: Rewriter, node: Node, conv: Node, factor: Array, shift: Array) -> None:
    """Restates `node`, which is `conv * factor + shift`, as one convolution, unless the new weights overflow."""
    x, weight = conv.operands[:2]
    name = node.outputs[0].name
    if (factor != 1).any():
        weight = Value.constant(f"{name}.weight", _scaled_weight(conv, factor, of_inputs=False))
    with np.errstate(all="ignore"):
        if (bias := conv.constant(2)) is not None:
            shift = bias.astype(float) * factor + shift
        biases = [Value.constant(f"{name}.bias", shift.astype(x.dtype))] if shift.any() else []
    if all(value.data is not None and np.isfinite(value.data).all() for value in (weight, *biases)):
        rw.replace(node, conv.op, [x, weight, *biases], [conv], **conv.attributes)


def _scaled_weight(conv: Node, factor: Array, *, of_inputs: bool) -> Array:
    """Returns the weight times a factor for each input channel, or for each output channel."""
    weight, groups = np.asarray(conv.constant(1)), conv.attributes.get("group", 1)
    along_first_axis = of_inputs == (conv.op == "ConvTranspose")
    factor = factor.reshape((groups, -1, 1, 1) if along_first_axis else (groups, 1, -1, 1))
    with np.errstate(all="ignore"):
        scaled = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1) * factor
        return np.asarray(scaled, weight.dtype).reshape(weight.shape)
