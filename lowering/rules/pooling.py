"""MaxPool, AveragePool, LpPool and their global forms.

What no aclnn pool takes (dilation, wide or uneven padding, any rank or type) gathers its windows and reduces them.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.dtypes import I32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.average_pooling import AvgPool2d, AvgPool3d, GlobalAveragePool
from onnx2cann.lowering.ops.pooling import (
    IndexingPool,
    MaxPool,
    MaxPool2dWithIndices,
    MaxPool2dWithMask,
    MaxPool3dWithArgmax,
)
from onnx2cann.lowering.reference.pooling import Windows, divisors, pooled_shape
from onnx2cann.lowering.rules.casts import without_halves
from onnx2cann.lowering.rules.constants import require_table_fits
from onnx2cann.passes.fusions.unpooling import plane_starts
from onnx2cann.passes.traits import Selection, Traits

Axes = Sequence[Windows]


@lowers("MaxPool", traits=Traits(optional_outputs=True, selection=Selection.IN_WINDOWS, ascend_types=("MaxPoolV3",)))
def max_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    outputs: int,
) -> Tensor | tuple[Tensor, Tensor]:
    axes = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    _require_data_in_every_window(axes)
    indexing = [partial(_indexing_pool, b, x, axes, op) for op in (MaxPool2dWithIndices, MaxPool3dWithArgmax)]
    if outputs == 1:
        return b.first(
            lambda: _plain_max_pool(b, x, axes),
            lambda: _indexing_pool(b, x, axes, MaxPool2dWithMask)[0],
            lambda: b.first(*indexing)[0],
            lambda: _reduce_gathered(b, x, axes, "ReduceMax"),
        )
    y, places = b.first(*indexing, lambda: _gathered_argmax(b, x, axes))
    if storage_order:
        column_major = np.arange(prod(x.shape[2:])).reshape(x.shape[:1:-1]).T
        places = b.lower("Gather", column_major.reshape(-1), places)
    indices = b.cast(places, I64)  # aclnn counts within each plane, and ONNX over the whole tensor
    return y, b.lower("Add", indices, plane_starts(x.shape)) if prod(x.shape[:2]) > 1 else indices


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
    axes = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if not count_include_pad:
        _require_data_in_every_window(axes)
    elif any(dilation > 1 for dilation in dilations) and any(w.divisors(True)[-1] < w.kernel for w in axes):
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
    axes = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    sums = _divided_sums(b, _powers(b, x, p), axes, np.array(1))
    return b.cast(b.lower("Pow", sums, 1 / p), x.dtype)


@lowers("GlobalAveragePool")
def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    axes = _spatial_axes(x)
    return b.first(lambda: b.call(GlobalAveragePool(x)), lambda: b.lower("ReduceMean", x, axes))


@lowers("GlobalMaxPool")
def global_max_pool(b: Builder, x: Tensor) -> Tensor:
    return b.lower("ReduceMax", x, _spatial_axes(x))


@lowers("GlobalLpPool")
def global_lp_pool(b: Builder, x: Tensor, *, p: int = 2) -> Tensor:
    sums = b.lower("ReduceSum", _powers(b, x, p), _spatial_axes(x))
    return b.cast(b.lower("Pow", sums, 1 / p), x.dtype)


def _spatial_axes(x: Tensor) -> list[int]:
    if x.rank < 3:
        raise Decline(f"a pool needs a batch, channels and at least one more axis, got {x.type}")
    return list(range(2, x.rank))


def _windows(x: Tensor, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil: int) -> Axes:
    rank = len(_spatial_axes(x))
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    for name, values in ("kernel_shape", kernel), ("strides", strides), ("dilations", dilations):
        if len(values) != rank or min(values) < 1:
            raise Decline(f"'{name}' needs {rank} values above 0 for {x.type}, got {list(values)}")
    if pads and (len(pads) != 2 * rank or min(pads) < 0):
        raise Decline(f"'pads' needs {2 * rank} values of 0 or more for {x.type}, got {list(pads)}")
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Decline(f"the auto_pad '{auto_pad}' is unknown")
    if auto_pad != "NOTSET" or not pads:  # exporters leave the pads that auto_pad stands for beside it
        pads = (0,) * 2 * rank
    axes = list(map(Windows, x.shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:], [bool(ceil)] * rank))
    if auto_pad.startswith("SAME"):
        axes = [_padded_to_same(windows, auto_pad) for windows in axes]
    for windows in axes:
        if windows.number < 1:
            raise Decline(f"a window of {windows.span} does not fit an axis of {windows.length} and its padding")
    return axes


def _padded_to_same(windows: Windows, auto_pad: str) -> Windows:
    total = (windows.length - 1) // windows.stride * windows.stride + windows.span - windows.length
    if total < -1:
        reason = f"{auto_pad} asks for a padding of {total} here, which runtimes read in different ways"
        raise Decline(reason, "export the model with explicit pads")
    before = (max(total, 0) + (auto_pad == "SAME_LOWER")) // 2
    return windows._replace(before=before, after=max(total, 0) - before)


def _require_data_in_every_window(axes: Axes) -> None:
    require_table_fits(8 * max((windows.number for windows in axes), default=0))  # with its temporaries
    if not all(windows.divisors(with_padding=False).all() for windows in axes):
        raise Decline("one of its windows holds nothing but padding, and so has no result")


def _with_dimensions(b: Builder, x: Tensor, axes: Axes, dimensions: int) -> tuple[Tensor, Axes]:
    """The same pool with leading axes of length 1, tagged for an aclnn pool of that many dimensions."""
    if len(axes) > dimensions:
        raise Decline(f"a {len(axes)}D pool is no {dimensions}D one")
    axes = [Windows(1)] * (dimensions - len(axes)) + list(axes)
    return b.reshape(x, (*x.shape[:2], *(windows.length for windows in axes))).channels_first(), axes


def _evenly_padded(axes: Axes) -> list[Axes]:
    """The ways to get these windows from equal padding on both sides. Rounding up can stand in for the rest."""
    ways = ([w._replace(after=w.before, ceil=ceil) for w in axes] for ceil in (False, True))
    return [way for way in ways if all(new.number == old.number for new, old in zip(way, axes))]


def _plain_max_pool(b: Builder, x: Tensor, axes: Axes) -> Tensor:
    planes, planar = _with_dimensions(b, x, axes, 2)
    _, kernel, strides, dilations, before, after, ceil = zip(*planar)
    y = b.call(MaxPool(planes, kernel, strides, 0, before + after, dilations, any(ceil)))
    return b.reshape(y, pooled_shape(x.shape, axes))


def _indexing_pool(b: Builder, x: Tensor, axes: Axes, op: type[IndexingPool]) -> tuple[Tensor, Tensor]:
    planes, lifted = _with_dimensions(b, x, axes, op.dimensions)
    if not (ways := _evenly_padded(lifted)):
        raise Decline(f"{op.plain_api.name} pads both sides alike")
    _, kernel, strides, dilations, pads, _, ceil = zip(*ways[0])
    y, places = b.call_all(op(planes, kernel, strides, pads, dilations, ceil[0]))
    shape = pooled_shape(x.shape, axes)
    return b.reshape(y, shape), b.reshape(places, shape) if places.shape == y.shape else places


def _reduce_gathered(b: Builder, x: Tensor, axes: Axes, reduction: str) -> Tensor:
    """One axis at a time. A tap in the padding reads another of its window again, which a maximum doesn't notice."""
    for axis, windows in enumerate(axes, 2):
        if windows.kernel == 1:
            x = x.slice(axis, 0, None, windows.stride)
            continue
        outer, inner = x.shape[:axis], x.shape[axis + 1 :]
        rows = b.reshape(x, (prod(outer), windows.length, prod(inner)))
        taps = b.lower("Gather", rows, windows.taps_inside().T, axis=1)
        x = b.reshape(b.lower(reduction, taps, [1]), (*outer, windows.number, *inner))
    return x


def _gathered_argmax(b: Builder, x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """Gathers each window through a table of places. Its index is the lowest place that holds its maximum."""
    table: Array = np.zeros((1, 1), I64)  # a row for each tap, a column for each window
    for windows in axes:
        table = table[:, None, :, None] * windows.length + windows.taps_inside().T[:, None]
        table = table.reshape(table.shape[0] * windows.kernel, -1)
    plane, shape = prod(x.shape[2:]), pooled_shape(x.shape, axes)
    taps = b.lower("Gather", b.reshape(x, (prod(x.shape[:2]), plane)), table, axis=1)
    y = b.lower("ReduceMax", taps, [1])
    places = b.constant(table, I32 if plane < 2**31 else I64)
    winners = b.lower("Where", b.lower("Greater", y, taps), plane, places)
    return b.reshape(y, shape), b.reshape(b.lower("ReduceMin", winners, [1]), shape)


def _divided_sums(b: Builder, x: Tensor, axes: Axes, wanted: Array) -> Tensor:
    """The sum of each window, divided by `wanted`, which broadcasts over the pooled plane."""

    def after_padding() -> Tensor:
        after = [max((w.number - 1) * w.stride + w.span - w.before - w.length, 0) for w in axes]
        pads = [0, 0, *(w.before for w in axes), 0, 0, *after]
        padded = b.lower("Pad", x, pads) if any(pads) else x
        full = [Windows(length, w.kernel, w.stride, w.dilation) for length, w in zip(padded.shape[2:], axes)]
        taps = np.array(prod(w.kernel for w in axes))
        means = b.first(
            lambda: _average_pool(b, padded, full, taps), lambda: _reduce_gathered(b, padded, full, "ReduceMean")
        )
        return means if (wanted == taps).all() else b.lower("Mul", means, b.constant(taps / wanted, x.dtype))

    return b.first(lambda: _average_pool(b, x, axes, wanted), after_padding)


def _average_pool(b: Builder, x: Tensor, axes: Axes, wanted: Array) -> Tensor:
    if any(windows.dilation > 1 and windows.kernel > 1 for windows in axes):
        raise Decline("no aclnn average pool has a dilation")
    for even, with_padding in product(_evenly_padded(axes), (True, False)):
        if (divisors(even, with_padding) == wanted).all():
            break
    else:
        raise Decline("no aclnn average pool has these windows and divisors")

    def call(dimensions: int) -> Tensor:
        planes, lifted = _with_dimensions(b, x, even, dimensions)
        _, kernel, strides, _, pads, _, ceil = zip(*lifted)
        if dimensions == 2:
            return b.call(AvgPool2d(planes, kernel, strides, pads, any(ceil), with_padding, 0, 0))
        return b.call(AvgPool3d(planes.with_format("ND"), kernel, strides, pads, any(ceil), with_padding, 0))

    return b.reshape(b.first(lambda: call(2), lambda: call(3)), pooled_shape(x.shape, axes))


def _powers(b: Builder, x: Tensor, p: int) -> Tensor:
    """|x| ** p, in a type in which the powers of half-precision values do not overflow."""
    if p < 1:
        raise Decline(f"'p' must be 1 or more, got {p}")
    x = without_halves(b, x)
    return b.lower("Pow", b.lower("Abs", x) if p % 2 else x, float(p))
