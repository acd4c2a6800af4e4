"""Folds into a convolution the padding, scaling and channel order before it, and the scaling and shifting after it."""

from typing import Any, NamedTuple

import numpy as np

from onnx2cann.passes.fusions import fold_limits as limits
from onnx2cann.passes.fusions.rewrite import Rewriter, rewrites
from onnx2cann.passes.graph import Array, Node, Value

MAX_FACTOR = 256  # a Mul or Div that scales by more, up or down, is never folded
_FLOAT16 = np.dtype(np.float16)  # the narrowest range in which a convolution may compute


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


@rewrites("Conv")
def fold_channel_order_into_conv(rw: Rewriter, conv: Node) -> None:
    """Conv(Gather(x, order, axis=1), w) -> Conv(x, w[:, argsort(order)]), if the Gather only reorders the channels."""
    gather = rw.producer(conv.inputs[0], "Gather")
    if gather is None or gather.attributes.get("axis") != 1 or conv.attributes.get("group", 1) != 1:
        return
    x, order, weight = gather.operands[0], gather.constant(1), conv.constant(1)
    if order is None or weight is None or order.ndim != 1 or not x.has_shape_of(gather.outputs[0]):
        return
    if sorted(order.tolist()) == list(range(len(order))):
        reordered = Value.constant(f"{conv.outputs[0].name}.weight", weight[:, np.argsort(order)])
        rw.replace(conv, "Conv", [x, reordered, *conv.inputs[2:]], [gather], **conv.attributes)


@rewrites("Conv", "ConvTranspose")
def fold_input_scale_into_conv(rw: Rewriter, conv: Node) -> None:
    """Conv(x * c, w) -> Conv(x, w * c), c per channel. Unlike a shift, a scale leaves the padding zero."""
    scaling = rw.producer(conv.inputs[0], "Mul") or rw.producer(conv.inputs[0], "Div")
    if not (scaling and _has_constant_weights(conv) and (affine := _as_affine(scaling))):
        return
    dtype = _arithmetic_fold_type(rw, conv, scaling, affine, of_inputs=True)
    weight = _scaled_weight(conv, affine.factor, of_inputs=True)
    if dtype is not None and limits.fits(weight, dtype):
        inputs = [affine.x, Value.constant(f"{conv.outputs[0].name}.weight", weight), *conv.inputs[2:]]
        rw.replace(conv, conv.op, inputs, [scaling], **conv.attributes)
        conv.stretch *= limits.stretch_of(affine.factor)


@rewrites("BatchNormalization")
def fold_batch_norm_into_conv(rw: Rewriter, node: Node) -> None:
    """BatchNormalization(Conv(x, w, b)) -> Conv(x, w * s, (b - mean) * s + shift), s = scale / sqrt(var + epsilon)."""
    conv = _convolution_of(rw, node.inputs[0])
    statistics = [value.data.astype(float) for value in node.operands[1:] if value.data is not None]
    if not conv or len(statistics) != 4 or node.attributes.get("training_mode"):
        return
    scale, shift, mean, variance = statistics
    filters = _channel_weights(conv, of_inputs=False)
    peaks = filters.max(axis=1).astype(float)
    epsilon = node.attributes.get("epsilon", 1e-5)
    with np.errstate(all="ignore"):
        deviation = np.sqrt(variance + epsilon)
        factor = scale / deviation
        centring = (_bias(conv) - mean) * factor  # the products must cancel it, and lose that many digits
        if not (abs(centring) <= limits.USUAL_NORM_SHIFT).all():
            return
        dtype = _fold_type(rw, conv, node, is_mild=limits.is_usual_norm(filters, factor, shift, variance, epsilon))
        if dtype is None:
            return
        # Training switches channels off by a scale near 0, so a scale counts only if it shrinks them all.
        if limits.underflows(peaks, peaks / deviation * abs(scale).max(), dtype):
            return
        _fold_affine(rw, node, conv, _Affine(node.operands[0], factor, shift - mean * factor), dtype, conv.stretch)


@rewrites("Add", "Sub", "Mul", "Div")
def fold_channel_constant_into_conv(rw: Rewriter, node: Node) -> None:
    """Conv(x, w, b) + c -> Conv(x, w, b + c) and Conv(x, w, b) * c -> Conv(x, w * c, b * c), c per channel."""
    conv = _convolution_of(rw, node.inputs[0]) or _convolution_of(rw, node.inputs[1])
    if not (conv and (affine := _as_affine(node))):
        return
    dtype = _arithmetic_fold_type(rw, conv, node, affine, of_inputs=False)
    if dtype is not None:
        _fold_affine(rw, node, conv, affine, dtype, conv.stretch * limits.stretch_of(affine.factor))


def _fold_type(rw: Rewriter, conv: Node, other: Node, *, is_mild: bool) -> np.dtype[Any] | None:
    """Returns the type that the weights must fit once `other` is folded into `conv`, or None if it has to stay."""
    dtype = rw.compute_type(conv)
    if dtype is None:
        return _FLOAT16 if is_mild else None
    other_dtype = rw.compute_type(other)
    return dtype if is_mild or (other_dtype is not None and other_dtype == dtype) else None


def _arithmetic_fold_type(
    rw: Rewriter, conv: Node, other: Node, affine: _Affine, *, of_inputs: bool
) -> np.dtype[Any] | None:
    if not (abs(affine.shift) <= limits.LARGEST_PLAIN_BIAS).all():
        return None
    growth = 1 / affine.factor if of_inputs else affine.factor
    is_mild = limits.is_mild(conv.stretch * limits.stretch_of(affine.factor), growth, affine.shift)
    dtype = _fold_type(rw, conv, other, is_mild=is_mild)
    peaks = _channel_weights(conv, of_inputs=of_inputs).max(axis=1).astype(float)
    if dtype is None or limits.underflows(peaks, peaks * abs(affine.factor), dtype):
        return None
    return dtype


def _bias(conv: Node) -> Array:
    bias = conv.constant(2)
    return np.zeros(1) if bias is None else bias.astype(float)


def _has_constant_weights(conv: Node) -> bool:
    return all(operand.data is not None for operand in conv.operands[1:])


def _convolution_of(rw: Rewriter, value: Value | None) -> Node | None:
    """Returns the convolution that computes `value` for one reader, from a constant weight and a plain bias."""
    conv = rw.producer(value, "Conv") or rw.producer(value, "ConvTranspose")
    if not conv or not _has_constant_weights(conv):
        return None
    return conv if (abs(_bias(conv)) <= limits.LARGEST_PLAIN_BIAS).all() else None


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


def _fold_affine(rw: Rewriter, node: Node, conv: Node, affine: _Affine, dtype: np.dtype[Any], stretch: float) -> None:
    """Restates `node`, which is `affine` of `conv`, as one convolution, unless the new weights overflow `dtype`."""
    x, weight = conv.operands[:2]
    name = node.outputs[0].name
    if (affine.factor != 1).any():
        weight = Value.constant(f"{name}.weight", _scaled_weight(conv, affine.factor, of_inputs=False))
    with np.errstate(all="ignore"):
        bias = _bias(conv) * affine.factor + affine.shift
        biases = [Value.constant(f"{name}.bias", bias.astype(x.dtype))] if bias.any() else []
    if all(value.data is not None and limits.fits(value.data, dtype) for value in (weight, *biases)):
        rw.replace(node, conv.op, [x, weight, *biases], [conv], **conv.attributes)
        node.stretch = stretch


def _channel_weights(conv: Node, *, of_inputs: bool) -> Array:
    """Returns the magnitudes of the weights, with a row for each input channel, or for each output channel."""
    weight, groups = abs(np.asarray(conv.constant(1))), conv.attributes.get("group", 1)
    if of_inputs == (conv.op == "ConvTranspose"):
        return np.reshape(weight, (len(weight), -1))
    by_group = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    return np.reshape(by_group.swapaxes(1, 2), (groups * weight.shape[1], -1))


def _scaled_weight(conv: Node, factor: Array, *, of_inputs: bool) -> Array:
    """Returns the weight times a factor for each input channel, or for each output channel."""
    weight, groups = np.asarray(conv.constant(1)), conv.attributes.get("group", 1)
    along_first_axis = of_inputs == (conv.op == "ConvTranspose")
    factor = factor.reshape((groups, -1, 1, 1) if along_first_axis else (groups, 1, -1, 1))
    with np.errstate(all="ignore"):
        scaled = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1) * factor
        return np.asarray(scaled, weight.dtype).reshape(weight.shape)
