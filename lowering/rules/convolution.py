"""Conv and ConvTranspose.

A form that the chip refuses is restated in a simpler one, and every path ends in a 2D forward convolution:

    transposed -> transposed, then cropped -> forward, then a pixel shuffle
    1D, 3D and beyond -> 2D -> 2D after an explicit Pad -> 2D in strips
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import gcd, prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.convolution import MAX_PORTABLE_SIDE, Convolution
from onnx2cann.lowering.ops.cube import CubeMath
from onnx2cann.lowering.reference.convolution import Pads
from onnx2cann.passes.traits import Traits

MAX_STRIPS = 256


@dataclass(frozen=True)
class Layer:
    """A convolution without its input. Transposed, `pads` are cropped off the result, and a negative one extends it."""

    weight: Tensor
    bias: Tensor | None
    strides: Ints
    dilations: Ints
    pads: Pads
    groups: int

    @property
    def spans(self) -> list[int]:
        """How many elements the dilated kernel covers along each axis."""
        return [(k - 1) * dilation + 1 for k, dilation in zip(self.weight.shape[2:], self.dilations)]

    @property
    def unpadded(self) -> "Layer":
        return replace(self, pads=[(0, 0)] * len(self.pads))

    def spread(self, x: Tensor) -> list[int]:
        """The extent of the transposed result before it is cropped."""
        return [(n - 1) * stride + span for n, stride, span in zip(x.shape[2:], self.strides, self.spans)]

    def call(self, b: Builder, x: Tensor, output_padding: Ints | None = None) -> Tensor:
        """One aclnnConvolution, which is transposed if `output_padding` is given."""
        symmetric = all(before == after for before, after in self.pads)
        op = Convolution(
            x.channels_first(),
            self.weight.channels_first(),
            self.bias,
            self.strides,
            [pad for pair in self.pads for pad in (pair[:1] if symmetric else pair)],
            self.dilations,
            output_padding is not None,
            output_padding or [0] * len(self.pads),
            self.groups,
            CubeMath.choose(x.dtype, b.chip, b.hf32),
        )
        return b.call(op)


@lowers("Conv", traits=Traits(multiplies_matrices=True, ascend_types=("Conv2D", "Conv3D", "DepthwiseConv2D")))
@lowers(
    "ConvTranspose",
    traits=Traits(multiplies_matrices=True, ascend_types=("Conv2DTranspose", "Conv2DTransposeD", "Conv3DTranspose")),
)
def convolution(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    op_type: str,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    axes = x.rank - 2
    if axes < 1 or weight.rank != x.rank or weight.dtype != x.dtype or weight.size == 0:
        raise Decline(f"needs an input and a non-empty weight of one type and rank, 3 or more: {x.type}, {weight.type}")
    if kernel_shape and tuple(kernel_shape) != weight.shape[2:]:
        raise Decline(f"kernel_shape {list(kernel_shape)} is not that of the weight, {weight.type}")
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Decline(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, got '{auto_pad}'")
    if auto_pad != "NOTSET" and any(pads):
        raise Decline(f"pads {list(pads)} cannot be given together with auto_pad {auto_pad}")
    pads = _per_axis("pads", pads, 2 * axes, 0)
    strides, dilations = _per_axis("strides", strides, axes, 1), _per_axis("dilations", dilations, axes, 1)
    layer = Layer(weight, bias, strides, dilations, list(zip(pads[:axes], pads[axes:])), group)
    if op_type == "Conv":
        _require_channels(x, layer, weight.shape[1] * group, weight.shape[0])
        return _conv(b, x, layer, auto_pad)
    _require_channels(x, layer, weight.shape[0], weight.shape[1] * group)
    return _conv_transpose(b, x, layer, auto_pad, output_padding, output_shape)


def _conv(b: Builder, x: Tensor, layer: Layer, auto_pad: str) -> Tensor:
    if auto_pad.startswith("SAME"):
        totals = [max(span - 1 - (n - 1) % s, 0) for n, s, span in zip(x.shape[2:], layer.strides, layer.spans)]
        layer = replace(layer, pads=_halved(totals, auto_pad))
    if any(n + sum(pad) < span for n, pad, span in zip(x.shape[2:], layer.pads, layer.spans)):
        raise Decline(f"the kernel covers {layer.spans}, which is more than the padded input, {x.type}")
    return _forward(b, x, layer)


def _conv_transpose(
    b: Builder, x: Tensor, layer: Layer, auto_pad: str, output_padding: Ints, output_shape: Ints
) -> Tensor:
    """Restates every way of sizing the result as what is cropped off each end."""
    spread, axes = layer.spread(x), x.rank - 2
    full = [n + extra for n, extra in zip(spread, _per_axis("output_padding", output_padding, axes, 0))]
    if output_shape:
        if len(output_shape) == x.rank:  # some exporters include the batch and the channels
            output_shape = output_shape[2:]
        extent = _per_axis("output_shape", output_shape, axes, 1)
    elif auto_pad.startswith("SAME"):  # as in onnxruntime, a kernel shorter than the stride is not made up for
        extent = [min(n * stride, length) for n, stride, length in zip(x.shape[2:], layer.strides, full)]
    else:
        extent = [length - sum(pad) for length, pad in zip(full, layer.pads)]
    if min(*extent, *x.shape[2:]) < 1:
        raise Decline(f"{x.type} would give a result of extent {list(extent)}")
    if output_shape or auto_pad.startswith("SAME"):
        layer = replace(layer, pads=_halved([max(length - n, 0) for length, n in zip(full, extent)], auto_pad))
    layer = replace(layer, pads=[(start, end - start - n) for (start, _), end, n in zip(layer.pads, spread, extent)])
    return b.first(
        lambda: _transposed(b, x, layer),
        lambda: _cropped(b, x, layer, _transposed),
        lambda: _cropped(b, x, layer, _transposed_as_forward),
    )


def _per_axis(name: str, values: Ints, count: int, least: int) -> Ints:
    """The attribute, which defaults to its least value."""
    if values and (len(values) != count or min(values) < least):
        raise Decline(f"{name} must hold {count} values of {least} or more, got {list(values)}")
    return values or [least] * count


def _require_channels(x: Tensor, layer: Layer, inputs: int, outputs: int) -> None:
    if layer.groups < 1 or x.shape[1] != inputs or layer.weight.shape[0] % layer.groups:
        raise Decline(f"the weight {layer.weight.type} with group={layer.groups} does not fit the input {x.type}")
    if layer.bias and layer.bias.type != (x.dtype, (outputs,)):
        raise Decline(f"the bias must hold {outputs} values of the input's type, got {layer.bias.type}")


def _halved(totals: Ints, auto_pad: str) -> Pads:
    """Splits each total in two. An odd element goes to the end only under SAME_UPPER."""
    halves = [(total // 2, total - total // 2) for total in totals]
    return halves if auto_pad == "SAME_UPPER" else [(more, less) for less, more in halves]


def _forward(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    ways = [_line_as_image] if x.rank == 3 else [_padded, _in_strips if x.rank == 4 else _depth_as_channels]
    return b.first(partial(layer.call, b, x), *(partial(way, b, x, layer) for way in ways))


def _pad(b: Builder, x: Tensor, pads: Pads) -> Tensor:
    """Adds zeros to the first spatial axes."""
    if not any(map(any, pads)):
        return x
    before, after = zip((0, 0), (0, 0), *pads, *[(0, 0)] * (x.rank - 2 - len(pads)))
    return b.lower("Pad", x, before + after)


def _padded(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    return layer.unpadded.call(b, _pad(b, x, layer.pads))


def _in_strips(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Halves the result along the longer side until the input of each part is short enough."""
    x, layer = _pad(b, x, layer.pads), layer.unpadded
    axis = 2 if x.shape[2] > x.shape[3] else 3
    stride, span = layer.strides[axis - 2], layer.spans[axis - 2]
    half = ((x.shape[axis] - span) // stride + 1) // 2
    if x.shape[axis] <= MAX_PORTABLE_SIDE or span > MAX_PORTABLE_SIDE // 2 or half == 0:
        return layer.call(b, x)
    if prod(-(-side // MAX_PORTABLE_SIDE) for side in x.shape[2:]) > MAX_STRIPS:
        raise Decline(f"{x.type} would take over {MAX_STRIPS} strips", "use smaller input shapes")
    strips = x.slice(axis, 0, (half - 1) * stride + span), x.slice(axis, half * stride)
    return b.lower("Concat", *(_forward(b, strip, layer) for strip in strips), axis=axis)


def _line_as_image(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    x, weight = (b.reshape(t, (*t.shape[:2], 1, t.shape[2])) for t in (x, layer.weight))
    flat = Layer(weight, layer.bias, (1, *layer.strides), (1, *layer.dilations), [(0, 0), *layer.pads], layer.groups)
    y = _forward(b, x, flat)
    return b.reshape(y, (*y.shape[:2], y.shape[3]))


def _depth_as_channels(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Drops the first spatial axis: its positions join the batch, and the kernel's taps along it join the channels."""
    x = _pad(b, x, layer.pads[:1])
    (batch, channels, depth, *plane), (filters, per_group, taps, *kernel) = x.shape, layer.weight.shape
    stride, dilation = layer.strides[0], layer.dilations[0]
    positions = (depth - layer.spans[0]) // stride + 1
    seen = [x.slice(2, tap * dilation, None, stride).slice(2, 0, positions).move_axis(2, 1) for tap in range(taps)]
    stacked = b.lower("Concat", *(b.reshape(t, (batch * positions, channels, prod(plane))) for t in seen), axis=2)
    weight = b.reshape(layer.weight, (filters, per_group * taps, *kernel))
    flat = Layer(weight, layer.bias, layer.strides[1:], layer.dilations[1:], layer.pads[1:], layer.groups)
    y = _forward(b, b.reshape(stacked, (batch * positions, channels * taps, *plane)), flat)
    return b.reshape(y, (batch, positions, *y.shape[1:])).move_axis(1, 2)


def _transposed(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """One call, whose padding is symmetric wherever output padding can make up the difference."""
    extras = [
        before - after if 0 <= before - after < max(steps) else max(-after, 0)
        for (before, after), *steps in zip(layer.pads, layer.strides, layer.dilations)
    ]
    pads = [(before, after + extra) for (before, after), extra in zip(layer.pads, extras)]
    return replace(layer, pads=pads).call(b, x, extras)


def _cropped(b: Builder, x: Tensor, layer: Layer, spread: Callable[[Builder, Tensor, Layer], Tensor]) -> Tensor:
    """Computes the whole result and takes a view. A longer one comes from zeros after the input, so it has the bias."""
    longer = _pad(b, x, [(0, max(-(after // stride), 0)) for (_, after), stride in zip(layer.pads, layer.strides)])
    y = spread(b, longer, layer.unpadded)
    for axis, ((before, after), length) in enumerate(zip(layer.pads, layer.spread(x)), start=2):
        y = y.slice(axis, before, length - after)
    return y


def _transposed_as_forward(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """The outputs at one position modulo the stride, a phase, are a forward convolution with some of the taps.

    So one convolution computes every phase as channels of its own, and a pixel shuffle interleaves them. No
    zeros are put between the inputs. The result may run past the end of the uncropped one.
    """
    (channels, per_group, *kernel), groups, phases = layer.weight.shape, layer.groups, prod(layer.strides)
    taps, dilations = _taps_by_phase(kernel, layer.strides, layer.dilations)
    weight = _pad(b, b.reshape(layer.weight, (channels, per_group, prod(kernel))), [(0, 1)])
    weight = b.lower("Gather", weight, taps.reshape(-1), axis=2)
    weight = b.reshape(weight, (groups, channels // groups, per_group * phases, taps[0].size)).move_axis(2, 1)
    weight = b.reshape(weight, (groups * per_group * phases, channels // groups, *taps.shape[1:]))
    bias = layer.bias
    if bias:
        bias = b.reshape(bias.broadcast_to((phases, bias.size)).move_axis(0, 1), (bias.size * phases,))
    pads = [((k - 1) * dilation,) * 2 for k, dilation in zip(taps.shape[1:], dilations)]
    y = _forward(b, x, Layer(weight, bias, [1] * len(kernel), dilations, pads, groups))

    batch, extent, axes = x.shape[0], y.shape[2:], len(kernel)
    y = b.reshape(y, (batch * groups * per_group, *layer.strides, *extent))
    y = y.permute([0, *(axis for phase in range(1, axes + 1) for axis in (phase + axes, phase))])
    return b.reshape(y, (batch, groups * per_group, *(n * stride for n, stride in zip(extent, layer.strides))))


def _taps_by_phase(kernel: Ints, strides: Ints, dilations: Ints) -> tuple[Array, list[int]]:
    """Each phase's forward kernel as flat indices of taps, one past the last for a zero; and their dilation."""
    shifts, phases = zip(*(divmod(np.arange(k) * d, s) for k, s, d in zip(kernel, strides, dilations)))
    steps = [gcd(*shift) or 1 for shift in shifts]
    places = [(shift[-1] - shift) // step for shift, step in zip(shifts, steps)]
    sizes = [place[0] + 1 for place in places]
    taps = np.full((*strides, *sizes), prod(kernel))
    taps[*np.ix_(*phases), *np.ix_(*places)] = np.arange(prod(kernel)).reshape(kernel)
    return taps.reshape(-1, *sizes), steps
