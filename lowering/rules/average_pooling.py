"""AveragePool, LpPool and their global forms: the pools that add up each window."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.average_pooling import AvgPool2d, AvgPool3d, GlobalAveragePool
from onnx2cann.lowering.reference.pooling import Windows, divisors, pooled_shape
from onnx2cann.lowering.rules.casts import without_halves
from onnx2cann.lowering.rules.pooling_windows import (
    evenly_padded,
    read_windows,
    reduce_gathered,
    require_data_in_every_window,
    spatial_axes,
    with_dimensions,
)


@lowers("AveragePool")
def average_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    axes = read_windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if not count_include_pad:
        require_data_in_every_window(axes)
    elif any(dilation > 1 for dilation in dilations) and any(map(_overhangs_padding, axes)):
        reason = "ONNX's tests and onnxruntime disagree on the divisor of a dilated window that overhangs its padding"
        raise Decline(reason, "export the model with explicit pads in place of ceil_mode")
    return _divided_sums(b, x, axes, divisors(axes, bool(count_include_pad)))


@lowers("LpPool")
def lp_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    p: int = 2,
) -> Tensor:
    axes = read_windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    sums = _divided_sums(b, _powers(b, x, p), axes, np.array(1))
    return b.cast(b.lower("Pow", sums, 1 / p), x.dtype)


@lowers("GlobalAveragePool")
def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    axes = spatial_axes(x)
    return b.first(lambda: b.call(GlobalAveragePool(x)), lambda: b.lower("ReduceMean", x, axes))


@lowers("GlobalLpPool")
def global_lp_pool(b: Builder, x: Tensor, *, p: int = 2) -> Tensor:
    sums = b.lower("ReduceSum", _powers(b, x, p), spatial_axes(x))
    return b.cast(b.lower("Pow", sums, 1 / p), x.dtype)


def _overhangs_padding(windows: Windows) -> bool:
    """Whether the last window reaches past the end of the padding."""
    return bool(windows.divisors(with_padding=True)[-1] < windows.kernel)


def _divided_sums(b: Builder, x: Tensor, axes: Sequence[Windows], divisor: Array) -> Tensor:
    """Returns the sum of each window divided by `divisor`, which broadcasts over the pooled plane."""
    return b.first(lambda: _in_one_call(b, x, axes, divisor), lambda: _after_explicit_pad(b, x, axes, divisor))


def _after_explicit_pad(b: Builder, x: Tensor, axes: Sequence[Windows], divisor: Array) -> Tensor:
    """Pads with zeros until every window is whole, takes the means, and scales them to the wanted divisor."""
    before = [windows.before for windows in axes]
    after = []
    for windows in axes:
        end_of_last_window = (windows.number - 1) * windows.stride + windows.span - windows.before
        after.append(max(end_of_last_window - windows.length, 0))
    if any(before) or any(after):
        x = b.lower("Pad", x, [0, 0, *before, 0, 0, *after])
    padded_axes = [
        Windows(windows.before + windows.length + extra, windows.kernel, windows.stride, windows.dilation)
        for windows, extra in zip(axes, after)
    ]
    taps = np.array(prod(windows.kernel for windows in axes))
    means = b.first(
        lambda: _in_one_call(b, x, padded_axes, taps), lambda: reduce_gathered(b, x, padded_axes, "ReduceMean")
    )
    if (divisor == taps).all():
        return means
    return b.lower("Mul", means, b.constant(taps / divisor, x.dtype))


def _in_one_call(b: Builder, x: Tensor, axes: Sequence[Windows], divisor: Array) -> Tensor:
    """Looks for settings under which an aclnn average pool has these windows and divisors, and calls it."""
    if any(windows.dilation > 1 and windows.kernel > 1 for windows in axes):
        raise Decline("no aclnn average pool has a dilation")
    for even_axes, count_include_pad in product(evenly_padded(axes), (True, False)):
        if (divisors(even_axes, count_include_pad) == divisor).all():
            call = partial(_call_pool, b, x, even_axes, count_include_pad)
            y = b.first(partial(call, dimensions=2), partial(call, dimensions=3))
            return b.reshape(y, pooled_shape(x.shape, axes))
    raise Decline("no aclnn average pool has these windows and divisors")


def _call_pool(b: Builder, x: Tensor, axes: Sequence[Windows], count_include_pad: bool, dimensions: int) -> Tensor:
    x, axes = with_dimensions(b, x, axes, dimensions)
    kernel = [windows.kernel for windows in axes]
    strides = [windows.stride for windows in axes]
    pads = [windows.before for windows in axes]
    ceil_mode = any(windows.ceil for windows in axes)
    if dimensions == 2:
        return b.call(
            AvgPool2d(x, kernel, strides, pads, ceil_mode, count_include_pad, divisor_override=0, cube_math_type=0)
        )
    x = x.with_format("ND")
    return b.call(AvgPool3d(x, kernel, strides, pads, ceil_mode, count_include_pad, divisor_override=0))


def _powers(b: Builder, x: Tensor, p: int) -> Tensor:
    """Returns |x| ** p, in a type in which the powers of half-precision values do not overflow."""
    if p < 1:
        raise Decline(f"'p' must be 1 or more, got {p}")
    x = without_halves(b, x)
    if p % 2 == 1:
        x = b.lower("Abs", x)
    return b.lower("Pow", x, float(p))
