"""MaxPool and GlobalMaxPool."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.dtypes import I32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import same_shape, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.pooling import (
    IndexingPool,
    MaxPool,
    MaxPool2dWithIndices,
    MaxPool2dWithMask,
    MaxPool3dWithArgmax,
)
from onnx2cann.lowering.reference.pooling import Windows, pooled_shape
from onnx2cann.lowering.rules.pooling_windows import (
    evenly_padded,
    read_windows,
    reduce_gathered,
    require_data_in_every_window,
    spatial_axes,
    with_dimensions,
)
from onnx2cann.passes.fusions.unpooling import plane_starts
from onnx2cann.passes.traits import Selection, Traits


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
    axes = read_windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    require_data_in_every_window(axes)
    if outputs == 1:
        return _maxima(b, x, axes)
    y, indices = b.first(lambda: _with_indices(b, x, axes), lambda: _gathered_with_indices(b, x, axes))
    if storage_order:
        plane = static_sizes(x.shape[2:])
        column_major = np.arange(prod(plane)).reshape(plane[::-1]).T
        indices = b.lower("Gather", column_major.reshape(-1), indices)
    indices = b.cast(indices, I64)
    if prod(x.shape[:2]) > 1:  # aclnn counts within each plane, and ONNX over the whole tensor
        indices = b.lower("Add", indices, plane_starts(x.static_shape))
    return y, indices


@lowers("GlobalMaxPool")
def global_max_pool(b: Builder, x: Tensor) -> Tensor:
    return b.lower("ReduceMax", x, spatial_axes(x))


def _maxima(b: Builder, x: Tensor, axes: Sequence[Windows]) -> Tensor:
    """Pools for a node that wants no indices. A pool that computes them anyway serves where the plain one cannot."""

    def ignoring_mask() -> Tensor:
        y, _mask = _call_indexing_pool(b, x, axes, MaxPool2dWithMask)
        return y

    def ignoring_indices() -> Tensor:
        y, _indices = _with_indices(b, x, axes)
        return y

    return b.first(
        lambda: _call_plain_pool(b, x, axes),
        ignoring_mask,
        ignoring_indices,
        lambda: reduce_gathered(b, x, axes, "ReduceMax"),
    )


def _with_indices(b: Builder, x: Tensor, axes: Sequence[Windows]) -> tuple[Tensor, Tensor]:
    """Returns the maxima and their indices within each plane, from one call."""
    return b.first(
        lambda: _call_indexing_pool(b, x, axes, MaxPool2dWithIndices),
        lambda: _call_indexing_pool(b, x, axes, MaxPool3dWithArgmax),
    )


def _call_plain_pool(b: Builder, x: Tensor, axes: Sequence[Windows]) -> Tensor:
    images, image_axes = with_dimensions(b, x, axes, 2)
    op = MaxPool(
        images,
        kernel_shape=[windows.kernel for windows in image_axes],
        strides=[windows.stride for windows in image_axes],
        auto_pad=0,
        pads=[windows.before for windows in image_axes] + [windows.after for windows in image_axes],
        dilations=[windows.dilation for windows in image_axes],
        ceil_mode=any(windows.ceil for windows in image_axes),
    )
    return b.reshape(b.call(op), pooled_shape(x.shape, axes))


def _call_indexing_pool(
    b: Builder, x: Tensor, axes: Sequence[Windows], pool: type[IndexingPool]
) -> tuple[Tensor, Tensor]:
    """Returns the maxima, and the indices or the mask that the pool gives with them."""
    images, image_axes = with_dimensions(b, x, axes, pool.dimensions)
    candidates = evenly_padded(image_axes)
    if not candidates:
        raise Decline(f"{pool.plain_api.name} pads both sides alike")
    even_axes = candidates[0]
    op = pool(
        images,
        kernel_size=[windows.kernel for windows in even_axes],
        stride=[windows.stride for windows in even_axes],
        padding=[windows.before for windows in even_axes],
        dilation=[windows.dilation for windows in even_axes],
        ceil_mode=any(windows.ceil for windows in even_axes),
    )
    y, indices = b.call_all(op)
    shape = pooled_shape(x.shape, axes)
    if same_shape(indices.shape, y.shape):  # a mask has a shape of its own
        indices = b.reshape(indices, shape)
    return b.reshape(y, shape), indices


def _gathered_with_indices(b: Builder, x: Tensor, axes: Sequence[Windows]) -> tuple[Tensor, Tensor]:
    """Gathers each window through a table of indices. The lowest index that holds the window's maximum wins."""
    table: Array = np.zeros((1, 1), I64)  # a row for each tap, a column for each window
    for windows in axes:
        table = table[:, None, :, None] * windows.length + windows.taps_inside().T[:, None]
        table = table.reshape(len(table) * windows.kernel, -1)
    planes, plane_size = prod(x.shape[:2]), prod(x.shape[2:])
    taps = b.lower("Gather", b.reshape(x, (planes, plane_size)), table, axis=1)
    y = b.lower("ReduceMax", taps, [1])
    indices = b.constant(table, I32 if plane_size < 2**31 else I64)
    # A tap that is below the maximum gets an index past the plane, so that it cannot be the lowest.
    candidates = b.lower("Where", b.lower("Greater", y, taps), plane_size, indices)
    shape = pooled_shape(x.shape, axes)
    return b.reshape(y, shape), b.reshape(b.lower("ReduceMin", candidates, [1]), shape)
