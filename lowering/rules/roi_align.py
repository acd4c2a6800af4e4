"""RoiAlign: one call to average, and gathers for ONNX's maximum, which no aclnn operator computes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.build.attributes import choose
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F16, F32, F64, I32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_empty, high, same_shape, static, static_sizes
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.roi_align import RoiAlign, RoiAlignV2
from onnx2cann.lowering.reference.roi_align import SPARE_SAMPLES
from onnx2cann.passes.traits import Traits

_ALIGNED = {"half_pixel": True, "output_half_pixel": False}
_COMBINING_OP = {"avg": "Add", "max": "Max"}
_LARGEST_EXACT_F16 = 2048  # float16 holds every whole number up to this


class _Taps(NamedTuple):
    """The pixels that each bin reads along one axis, and their weights. Both are [box, bin, tap]."""

    indices: Tensor
    weights: Tensor


@lowers("RoiAlign", traits=Traits(coordinate_inputs=(1,)))
def roi_align(
    b: Builder,
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    aligned = choose("coordinate_transformation_mode", coordinate_transformation_mode, _ALIGNED)
    combining_op = choose("mode", mode, _COMBINING_OP)
    bins = [output_height, output_width]
    if x.rank != 4 or always_empty(x.shape[2:]) or not same_shape(rois.shape[1:], (4,)) or batch_indices.rank != 1:
        raise Decline(f"the boxes {rois.type} and their images {batch_indices.type} do not fit {x.type}")
    if min(bins) < 1 or sampling_ratio < 0:
        raise Decline(f"it needs a positive size and no negative sampling_ratio, got {bins} and {sampling_ratio}")
    batch_indices = conform(b, batch_indices, rois.shape[:1])
    wide = F64 if x.dtype == F64 else F32

    def in_one_call() -> Tensor:
        if mode == "max":
            raise Decline("aclnnRoiAlign takes the largest sample, and ONNX the largest weighted corner of one")
        # The kernel has one type for features, boxes and image numbers, so it must hold all three.
        fits_f16 = x.dtype == F16 and rois.dtype == F16 and high(x.shape[0]) <= _LARGEST_EXACT_F16
        dtype = F16 if fits_f16 else wide
        features, boxes = b.cast(x, dtype).channels_first(), b.cast(rois, dtype)
        if not aligned:
            images = b.cast(batch_indices, I32)
            return b.call(
                RoiAlign(features, boxes, images, mode, output_height, output_width, sampling_ratio, spatial_scale)
            )
        images = b.reshape(b.cast(batch_indices, dtype), (rois.shape[0], 1))
        boxes = b.lower("Concat", images, boxes, axis=1)
        return b.call(
            RoiAlignV2(features, boxes, output_height, output_width, spatial_scale, sampling_ratio, aligned=True)
        )

    def from_gathers() -> Tensor:
        height, width = static_sizes(x.shape[2:])
        corners = b.lower("Mul", b.cast(rois, wide), spatial_scale)  # x1, y1, x2, y2
        if aligned:
            corners = b.lower("Sub", corners, 0.5)
        starts = corners.slice(1, 0, 2)
        box_sizes = b.lower("Sub", corners.slice(1, 2, 4), starts)
        if not aligned:
            box_sizes = b.lower("Max", box_sizes, 1.0)
        bin_sizes = b.lower("Div", box_sizes, b.constant([output_width, output_height], wide))
        columns = _taps(b, starts.slice(1, 0, 1), bin_sizes.slice(1, 0, 1), output_width, sampling_ratio, width, mode)
        rows = _taps(b, starts.slice(1, 1, 2), bin_sizes.slice(1, 1, 2), output_height, sampling_ratio, height, mode)
        return _pool(b, b.cast(x, wide), b.cast(batch_indices, I64), rows, columns, combining_op)

    return b.cast(b.first(in_one_call, from_gathers), x.dtype)


def _taps(b: Builder, start: Tensor, bin_size: Tensor, bins: int, sampling_ratio: int, length: int, mode: str) -> _Taps:
    """Returns the taps along an axis of `length` pixels, for boxes that begin at `start`.

    Each sample has two taps, the pixels on either side of it. A sample off the feature map weighs nothing.
    """
    boxes, dtype = start.shape[0], bin_size.dtype
    start, bin_size = b.reshape(start, (boxes, 1, 1)), b.reshape(bin_size, (boxes, 1, 1))
    bin_starts = b.lower("Add", start, b.lower("Mul", bin_size, np.arange(bins, dtype=dtype)[:, None]))
    if sampling_ratio > 0:
        samples_per_bin = b.constant(sampling_ratio, dtype)
        sample_numbers = b.constant(np.arange(sampling_ratio), dtype)
        in_bin = None
    else:  # the boxes decide the number of samples, so take the most that can lie on the map
        wanted = b.lower("Ceil", bin_size)
        samples_per_bin = b.lower("Max", wanted, 1.0)
        spacing = b.lower("Div", b.lower("Max", bin_size, 1.0), samples_per_bin)
        before_map = b.lower("Floor", b.lower("Div", b.lower("Sub", -1.0, bin_starts), spacing))
        first_number = b.lower("Max", b.lower("Sub", before_map, 2.0), 0.0)
        sample_numbers = b.lower("Add", first_number, b.constant(np.arange(length + SPARE_SAMPLES), dtype))
        if mode == "max":  # to repeat the last sample is harmless, where a zero could win
            sample_numbers = b.lower("Min", sample_numbers, b.lower("Sub", samples_per_bin, 1.0))
        in_bin = b.lower("Less", sample_numbers, wanted)

    offsets = b.lower("Div", b.lower("Mul", b.lower("Add", sample_numbers, 0.5), bin_size), samples_per_bin)
    positions = b.lower("Add", bin_starts, offsets)
    valid = b.lower("And", b.lower("GreaterOrEqual", positions, -1.0), b.lower("LessOrEqual", positions, float(length)))
    if in_bin is not None:
        valid = b.lower("And", valid, in_bin)

    last_pixel = length - 1.0
    positions = b.lower("Clip", b.lower("Where", valid, positions, 0.0), 0.0, last_pixel)
    lower_pixel = b.lower("Floor", positions)
    upper_pixel = b.lower("Min", b.lower("Add", lower_pixel, 1.0), last_pixel)
    pixels = b.lower("Concat", lower_pixel, upper_pixel, axis=2)

    sample_weight = b.cast(valid, dtype)
    if mode == "avg":
        sample_weight = b.lower("Div", sample_weight, samples_per_bin)
    upper_weight = b.lower("Mul", b.lower("Sub", positions, lower_pixel), sample_weight)
    indices = b.cast(pixels, I64)
    lower_weight = b.lower("Sub", sample_weight, upper_weight)
    return _Taps(indices, b.lower("Concat", lower_weight, upper_weight, axis=2))


def _pool(b: Builder, x: Tensor, images: Tensor, rows: _Taps, columns: _Taps, combining_op: str) -> Tensor:
    """Combines the rows' taps, then the columns'. No weight is negative, so a maximum separates as a sum does."""
    batch, channels, height, width = x.shape
    boxes, bins_down, row_taps = rows.indices.shape
    _, bins_across, column_taps = columns.indices.shape
    pixels = b.contiguous(x.permute((0, 2, 3, 1)))
    rows_in_batch = b.lower("Add", b.lower("Mul", b.reshape(images, (boxes, 1, 1)), height), rows.indices)
    column_indices = b.reshape(columns.indices, (boxes, 1, bins_across, column_taps))
    fetches_whole_rows = bins_across * column_taps > width  # otherwise single pixels are less to fetch

    def combined(weights: Tensor, read: Callable[[int], Tensor]) -> Tensor:
        """Weighs and combines one tap at a time, which bounds the memory."""
        total = b.lower("Mul", read(0), weights.slice(-1, 0, 1))
        for tap in range(1, static(weights.shape[-1])):
            total = b.lower(combining_op, total, b.lower("Mul", read(tap), weights.slice(-1, tap, tap + 1)))
        return total

    def read_row(tap: int) -> Tensor:
        row = rows_in_batch.slice(2, tap, tap + 1)
        if fetches_whole_rows:
            table = b.reshape(pixels, (batch * height, width, channels))
            return b.lower("Gather", table, b.reshape(row, (boxes, bins_down)))
        row_start = b.lower("Mul", row, width)
        indices = b.lower("Add", row_start, b.reshape(column_indices, (boxes, 1, bins_across * column_taps)))
        return b.lower("Gather", b.reshape(pixels, (batch * height * width, channels)), indices)

    pooled_rows = combined(b.reshape(rows.weights, (boxes, bins_down, 1, row_taps)), read_row)

    def read_column(tap: int) -> Tensor:
        if fetches_whole_rows:
            indices = column_indices.slice(3, tap, tap + 1).broadcast_to((boxes, bins_down, bins_across, channels))
            return b.lower("GatherElements", pooled_rows, indices, axis=2)
        return pooled_rows.slice(2, tap, None, step=static(column_taps))

    return combined(b.reshape(columns.weights, column_indices.shape), read_column).permute((0, 3, 1, 2))
