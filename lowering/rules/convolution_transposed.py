"""A transposed convolution as aclnn calls.

A form that the chip refuses is restated in a simpler one:

    transposed -> transposed, then cropped -> forward, then a pixel shuffle
"""

from collections.abc import Callable
from dataclasses import replace
from math import gcd, prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.sizes import Size, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.rules.convolution_forward import Layer, Padding, forward_convolution, pad_with_zeros


def transposed_convolution(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Convolves in one call if the chip takes it, and otherwise in the first simpler form that it takes."""
    return b.first(
        lambda: _in_one_call(b, x, layer),
        lambda: _cropped(b, x, layer, _in_one_call),
        lambda: _cropped(b, x, layer, _as_forward_and_pixel_shuffle),
    )


def uncropped_lengths(x: Tensor, layer: Layer) -> list[Size]:
    """Returns the spatial lengths of the result before the pads are cropped off it."""
    return [(length - 1) * stride + span for length, stride, span in zip(x.shape[2:], layer.strides, layer.spans)]


def _in_one_call(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Makes one call, whose padding is symmetric wherever output padding can make up the difference."""
    pads, output_padding = [], []
    for pad, stride, dilation in zip(layer.pads, layer.strides, layer.dilations):
        extra = pad.before - pad.after
        if not 0 <= extra < max(stride, dilation):
            extra = max(-pad.after, 0)
        pads.append(Padding(pad.before, pad.after + extra))
        output_padding.append(extra)
    return replace(layer, pads=pads).call(b, x, output_padding)


def _cropped(b: Builder, x: Tensor, layer: Layer, convolve: Callable[[Builder, Tensor, Layer], Tensor]) -> Tensor:
    """Computes the uncropped result with `convolve`, and takes a view of it.

    Where a negative pad extends the result, zeros are added after the input, so that the extension holds the bias.
    """
    zeros = [Padding(0, max(-(pad.after // stride), 0)) for pad, stride in zip(layer.pads, layer.strides)]
    y = convolve(b, pad_with_zeros(b, x, zeros), layer.unpadded)
    for axis, (pad, length) in enumerate(zip(layer.pads, uncropped_lengths(x, layer)), start=2):
        y = y.slice(axis, pad.before, length - pad.after)
    return y


def _as_forward_and_pixel_shuffle(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Computes the result with a forward convolution, without putting zeros between the inputs.

    A phase is the set of outputs at one position modulo the stride, and is a forward convolution with some of the
    taps. So one convolution computes every phase as channels of its own, and a pixel shuffle interleaves them. The
    result may run past the end of the uncropped one.
    """
    phases = forward_convolution(b, x, _layer_of_phases(b, layer))
    batch, _, *lengths = phases.shape
    filters = layer.groups * layer.weight.shape[1]
    y = b.reshape(phases, (batch * filters, *layer.strides, *lengths))
    order = [0]
    for phase_axis in range(1, len(lengths) + 1):
        position_axis = phase_axis + len(lengths)
        order += [position_axis, phase_axis]
    interleaved = [length * stride for length, stride in zip(lengths, layer.strides)]
    return b.reshape(y.permute(order), (batch, filters, *interleaved))


def _layer_of_phases(b: Builder, layer: Layer) -> Layer:
    """Returns the forward convolution that has an output channel for each filter and phase of a transposed one."""
    channels, filters_per_group = layer.weight.shape[:2]
    kernel = static_sizes(layer.weight.shape[2:])
    groups, phases = layer.groups, prod(layer.strides)
    taps, dilations = _taps_by_phase(kernel, layer.strides, layer.dilations)
    phase_kernel = taps.shape[1:]

    weight = b.reshape(layer.weight, (channels, filters_per_group, prod(kernel)))
    weight = pad_with_zeros(b, weight, [Padding(0, 1)])
    weight = b.lower("Gather", weight, taps.reshape(-1), axis=2)
    weight = b.reshape(weight, (groups, channels // groups, filters_per_group * phases, prod(phase_kernel)))
    weight = b.reshape(weight.move_axis(2, 1), (groups * filters_per_group * phases, channels // groups, *phase_kernel))

    bias = layer.bias
    if bias is not None:
        repeated = bias.broadcast_to((phases, bias.size)).move_axis(0, 1)
        bias = b.reshape(repeated, (bias.size * phases,))

    reaches = [(length - 1) * dilation for length, dilation in zip(phase_kernel, dilations)]
    pads = [Padding(reach, reach) for reach in reaches]
    return Layer(weight, bias, strides=[1] * len(kernel), dilations=dilations, pads=pads, groups=groups)


def _taps_by_phase(kernel: Ints, strides: Ints, dilations: Ints) -> tuple[Array, list[int]]:
    """Returns the forward kernel of each phase, and the dilations of those kernels.

    An entry is the flat index of a tap of the transposed kernel. The index one past the last tap stands for a zero.
    """
    phases, positions, phase_kernel, phase_dilations = [], [], [], []
    for length, stride, dilation in zip(kernel, strides, dilations):
        shifts, phase_of_tap = divmod(np.arange(length) * dilation, stride)
        step = gcd(*shifts) or 1
        position_of_tap = (shifts.max() - shifts) // step  # a forward kernel runs the other way
        phases.append(phase_of_tap)
        positions.append(position_of_tap)
        phase_kernel.append(position_of_tap.max() + 1)
        phase_dilations.append(step)
    taps = np.full((*strides, *phase_kernel), prod(kernel))
    taps[*np.ix_(*phases), *np.ix_(*positions)] = np.arange(prod(kernel)).reshape(kernel)
    return taps.reshape(-1, *phase_kernel), phase_dilations
