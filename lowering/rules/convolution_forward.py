"""A forward convolution as aclnn calls.

A form that the chip refuses is restated in a simpler one, and every path ends in a 2D convolution:

    1D, 3D and beyond -> 2D -> 2D after an explicit Pad -> 2D in strips
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import NamedTuple

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal, static, static_sizes
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.convolution import MAX_PORTABLE_SIDE, Convolution
from onnx2cann.lowering.ops.cube import CubeMath

MAX_STRIPS = 256


class Padding(NamedTuple):
    """The padding at the two ends of one axis."""

    before: Size
    after: Size

    @property
    def total(self) -> Size:
        return self.before + self.after


NO_PADDING = Padding(0, 0)


@dataclass(frozen=True)
class Layer:
    """A convolution without its input.

    A transposed convolution crops `pads` off its result, so a negative pad extends the result.
    """

    weight: Tensor
    bias: Tensor | None
    strides: Ints
    dilations: Ints
    pads: Sequence[Padding]
    groups: int

    @property
    def spans(self) -> list[Size]:
        """The number of elements that the dilated kernel covers along each axis."""
        return [(taps - 1) * dilation + 1 for taps, dilation in zip(self.weight.shape[2:], self.dilations)]

    @property
    def unpadded(self) -> "Layer":
        return replace(self, pads=[NO_PADDING] * len(self.pads))

    def call(self, b: Builder, x: Tensor, output_padding: Sequence[Size] | None = None) -> Tensor:
        """Makes one call of aclnnConvolution, which is transposed if `output_padding` is given."""
        if all(always_equal(pad.before, pad.after) for pad in self.pads):
            padding = [pad.before for pad in self.pads]
        else:
            padding = [side for pad in self.pads for side in (pad.before, pad.after)]
        op = Convolution(
            x.channels_first(),
            self.weight.channels_first(),
            self.bias,
            stride=self.strides,
            padding=padding,
            dilation=self.dilations,
            transposed=output_padding is not None,
            output_padding=static_sizes(output_padding or [0] * len(self.pads)),
            groups=self.groups,
            cube_math_type=CubeMath.choose(x.dtype, b.chip, b.hf32),
        )
        return b.call(op)


def forward_convolution(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Convolves in one call if the chip takes it, and otherwise in the first simpler form that it takes."""
    if x.rank == 3:
        fallbacks = [_1d_as_2d]
    elif x.rank == 4:
        fallbacks = [_after_explicit_pad, _in_strips]
    else:
        fallbacks = [_after_explicit_pad, _depth_as_channels]
    return b.first(partial(layer.call, b, x), *(partial(fallback, b, x, layer) for fallback in fallbacks))


def pad_with_zeros(b: Builder, x: Tensor, pads: Sequence[Padding]) -> Tensor:
    """Pads the first spatial axes of `x`, one for each entry of `pads`."""
    if all(always_equal(pad.before, 0) and always_equal(pad.after, 0) for pad in pads):
        return x
    every_axis = [NO_PADDING] * x.rank
    every_axis[2 : 2 + len(pads)] = pads
    return b.lower("Pad", x, [pad.before for pad in every_axis] + [pad.after for pad in every_axis])


def _after_explicit_pad(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    return layer.unpadded.call(b, pad_with_zeros(b, x, layer.pads))


def _in_strips(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Halves the result along the longer side until the input of each part is short enough."""
    x = pad_with_zeros(b, x, layer.pads)
    layer = layer.unpadded
    height, width = x.shape[2:]
    axis = 2 if height > width else 3
    length, stride, span = x.shape[axis], layer.strides[axis - 2], layer.spans[axis - 2]
    positions = (length - span) // stride + 1
    half = positions // 2
    if length <= MAX_PORTABLE_SIDE or span > MAX_PORTABLE_SIDE // 2 or always_equal(half, 0):
        return layer.call(b, x)
    if prod(-(-side // MAX_PORTABLE_SIDE) for side in (height, width)) > MAX_STRIPS:
        raise Decline(f"{x.type} would take over {MAX_STRIPS} strips", "use smaller input shapes")
    first = forward_convolution(b, x.slice(axis, 0, (half - 1) * stride + span), layer)
    second = forward_convolution(b, x.slice(axis, half * stride), layer)
    return b.lower("Concat", first, second, axis=axis)


def _1d_as_2d(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Convolves a line as an image of height 1."""
    batch, channels, length = x.shape
    filters, channels_per_group, taps = layer.weight.shape
    image = b.reshape(x, (batch, channels, 1, length))
    layer_2d = replace(
        layer,
        weight=b.reshape(layer.weight, (filters, channels_per_group, 1, taps)),
        strides=(1, *layer.strides),
        dilations=(1, *layer.dilations),
        pads=[NO_PADDING, *layer.pads],
    )
    y = forward_convolution(b, image, layer_2d)
    return b.reshape(y, (batch, filters, y.shape[-1]))


def _depth_as_channels(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Drops the first spatial axis: its positions join the batch, and the kernel's taps along it join the channels."""
    x = pad_with_zeros(b, x, layer.pads[:1])
    batch, channels, depth, *plane = x.shape
    filters, channels_per_group, taps, *kernel = layer.weight.shape
    stride, dilation = layer.strides[0], layer.dilations[0]
    positions = (depth - layer.spans[0]) // stride + 1

    def read_by(tap: int) -> Tensor:
        planes = x.slice(2, tap * dilation, None, stride).slice(2, 0, positions)
        return b.reshape(planes.move_axis(2, 1), (batch * positions, channels, prod(plane)))

    stacked = b.lower("Concat", *map(read_by, range(static(taps))), axis=2)
    without_depth = replace(
        layer,
        weight=b.reshape(layer.weight, (filters, channels_per_group * taps, *kernel)),
        strides=layer.strides[1:],
        dilations=layer.dilations[1:],
        pads=layer.pads[1:],
    )
    y = forward_convolution(b, b.reshape(stacked, (batch * positions, channels * taps, *plane)), without_depth)
    return b.reshape(y, (batch, positions, *y.shape[1:])).move_axis(1, 2)
