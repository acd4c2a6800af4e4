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
from onnx2cann.lowering.ir.sizes import high
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.roi_align import RoiAlign, RoiAlignV2
from onnx2cann.lowering.reference.roi_align import SPARE_SAMPLES
from onnx2cann.passes.traits import Traits

_ALIGNED = {"half_pixel": True, "output_half_pixel": False}
_COMBINE = {"avg": "Add", "max": "Max"}
_WHOLE_IN_F16 = 2048


class _Taps(NamedTuple):
    """Along one axis, the pixels that each bin reads and their weights, as (box, bin, tap)."""

    places: Tensor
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
    combine, bins = choose("mode", mode, _COMBINE), (output_height, output_width)
    if x.rank != 4 or 0 in x.shape[2:] or rois.shape[1:] != (4,) or batch_indices.rank != 1:
        raise Decline(f"the boxes {rois.type} and their images {batch_indices.type} do not fit {x.type}")
    if min(bins) < 1 or sampling_ratio < 0:
        raise Decline(f"it needs a positive size and no negative sampling_ratio, got {list(bins)} and {sampling_ratio}")
    batch_indices = conform(b, batch_indices, rois.shape[:1])
    wide = F64 if x.dtype == F64 else F32

    def in_one_call() -> Tensor:
        if mode == "max":
            raise Decline("aclnnRoiAlign takes the largest sample, and ONNX the largest weighted corner of one")
        # The kernel has one type for features, boxes and image numbers, so it must hold all three.
        dtype = F16 if x.dtype == rois.dtype == F16 and high(x.shape[0]) <= _WHOLE_IN_F16 else wide
        features, boxes = b.cast(x, dtype).channels_first(), b.cast(rois, dtype)
        if not aligned:
            images = b.cast(batch_indices, I32)
            return b.call(RoiAlign(features, boxes, images, mode, *bins, sampling_ratio, spatial_scale))
        boxes = b.lower("Concat", b.reshape(b.cast(batch_indices, dtype), (rois.shape[0], 1)), boxes, axis=1)
        return b.call(RoiAlignV2(features, boxes, *bins, spatial_scale, sampling_ratio, True))

    def from_gathers() -> Tensor:
        corners = b.lower("Mul", b.cast(rois, wide), spatial_scale)
        corners = b.lower("Sub", corners, 0.5) if aligned else corners
        starts = corners.slice(1, 0, 2)
        sizes = b.lower("Sub", corners.slice(1, 2, 4), starts)
        steps = b.lower("Div", sizes if aligned else b.lower("Max", sizes, 1.0), b.constant(bins[::-1], wide))
        columns, rows = (
            _taps(b, starts.slice(1, a, a + 1), steps.slice(1, a, a + 1), bins[1 - a], sampling_ratio, length, mode)
            for a, length in enumerate((x.shape[3], x.shape[2]))
        )
        return _pool(b, b.cast(x, wide), b.cast(batch_indices, I64), rows, columns, combine)

    return b.cast(b.first(in_one_call, from_gathers), x.dtype)


def _taps(b: Builder, start: Tensor, step: Tensor, bins: int, ratio: int, length: int, mode: str) -> _Taps:
    """`start` is where each box begins, and `step` the size of its bins. A sample off the map weighs nothing."""
    start, step = (b.reshape(t, (t.shape[0], 1, 1)) for t in (start, step))
    origins = b.lower("Add", start, b.lower("Mul", step, np.arange(bins, dtype=step.dtype)[:, None]))
    numbers = b.constant(np.arange(ratio or length + SPARE_SAMPLES), step.dtype)
    grid, counted = b.constant(ratio, step.dtype), None
    if not ratio:  # the boxes decide the number of samples, so take the most that can lie on the map
        wanted = b.lower("Ceil", step)
        grid = b.lower("Max", wanted, 1.0)
        spacing = b.lower("Div", b.lower("Max", step, 1.0), grid)
        before = b.lower("Floor", b.lower("Div", b.lower("Sub", -1.0, origins), spacing))
        numbers = b.lower("Add", b.lower("Max", b.lower("Sub", before, 2.0), 0.0), numbers)
        if mode == "max":  # to repeat the last sample is harmless, where a zero could win
            numbers = b.lower("Min", numbers, b.lower("Sub", grid, 1.0))
        counted = b.lower("Less", numbers, wanted)
    at = b.lower("Add", origins, b.lower("Div", b.lower("Mul", b.lower("Add", numbers, 0.5), step), grid))
    on_map = b.lower("And", b.lower("GreaterOrEqual", at, -1.0), b.lower("LessOrEqual", at, float(length)))
    on_map = b.lower("And", on_map, counted) if counted else on_map
    at = b.lower("Clip", b.lower("Where", on_map, at, 0.0), 0.0, length - 1.0)
    low = b.lower("Floor", at)
    places = b.lower("Concat", low, b.lower("Min", b.lower("Add", low, 1.0), length - 1.0), axis=2)
    share = b.cast(on_map, step.dtype)
    share = b.lower("Div", share, grid) if mode == "avg" else share
    upper = b.lower("Mul", b.lower("Sub", at, low), share)
    return _Taps(b.cast(places, I64), b.lower("Concat", b.lower("Sub", share, upper), upper, axis=2))


def _pool(b: Builder, x: Tensor, images: Tensor, rows: _Taps, columns: _Taps, combine: str) -> Tensor:
    """Rows first, then columns. No weight is negative, so the maximum separates as the sum does."""
    batch, channels, height, width = x.shape
    count, down, across, taps = *rows.places.shape[:2], *columns.places.shape[1:]
    pixels = b.contiguous(x.permute((0, 2, 3, 1)))
    lines = b.lower("Add", b.lower("Mul", b.reshape(images, (count, 1, 1)), height), rows.places)

    def combined(weights: Tensor, read: Callable[[int], Tensor]) -> Tensor:
        """One tap at a time, which bounds the memory."""
        total = b.lower("Mul", read(0), weights.slice(-1, 0, 1))
        for tap in range(1, weights.shape[-1]):
            total = b.lower(combine, total, b.lower("Mul", read(tap), weights.slice(-1, tap, tap + 1)))
        return total

    offsets = b.reshape(columns.places, (count, 1, across, taps))
    sparse = across * taps <= width  # whether to fetch single pixels rather than whole rows

    def read_row(tap: int) -> Tensor:
        line = lines.slice(2, tap, tap + 1)
        if not sparse:
            table = b.reshape(pixels, (batch * height, width, channels))
            return b.lower("Gather", table, b.reshape(line, (count, down)))
        places = b.lower("Add", b.lower("Mul", line, width), b.reshape(offsets, (count, 1, across * taps)))
        return b.lower("Gather", b.reshape(pixels, (batch * height * width, channels)), places)

    strips = combined(b.reshape(rows.weights, (count, down, 1, rows.weights.shape[2])), read_row)

    def read_column(tap: int) -> Tensor:
        if sparse:
            return strips.slice(2, tap, None, taps)
        places = offsets.slice(3, tap, tap + 1).broadcast_to((count, down, across, channels))
        return b.lower("GatherElements", strips, places, axis=2)

    return combined(b.reshape(columns.weights, offsets.shape), read_column).permute((0, 3, 1, 2))
