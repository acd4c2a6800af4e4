"""Pooling each box of a feature map into a fixed grid of bins, with torchvision's meaning."""

import math

import numpy as np

from onnx2cann.lowering.ir.tensor import Array

# An adaptive grid has about one sample a pixel, so however large a bin is, a run of its samples this much longer
# than the axis holds all that lie on the map, and one beyond each edge that the bin crosses.
SPARE_SAMPLES = 6
_SAMPLED_AT_ONCE = 2**18  # samples, which bounds the tables of their positions and weights
_GATHERED_AT_ONCE = 2**17  # elements, to stay in the cache


def roi_align(
    x: Array, boxes: Array, images: Array, bins: tuple[int, int], ratio: int, scale: float, aligned: bool, mode: str
) -> Array:
    """Returns the mean or the largest of each bin's bilinear samples. `boxes` is (K, 4), as x1, y1, x2, y2."""
    _, channels, height, width = x.shape
    # From here on, the last axis of an array about boxes is (vertical, horizontal).
    corners = boxes[:, [1, 0, 3, 2]] * boxes.dtype.type(scale) - (0.5 if aligned else 0)
    starts, sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
    if not aligned:
        sizes = np.maximum(sizes, 1)
    bin_sizes = sizes / np.array(bins, boxes.dtype)
    grids = np.full_like(bin_sizes, ratio) if ratio else np.ceil(bin_sizes)  # the samples of a bin
    sampled = np.flatnonzero(((grids > 0) & np.isfinite(bin_sizes)).all(axis=1))
    computed = grids[sampled]  # the samples of a bin that are really computed
    if not ratio:
        computed = np.minimum(computed, np.add((height, width), SPARE_SAMPLES))
    pixels = np.ascontiguousarray(np.moveaxis(x, 1, -1)).reshape(-1, channels)

    def pool(chosen: Array, counts: Array) -> Array:
        """Pools the boxes numbered `chosen`, for each of whose bins `counts` samples are computed."""

        def taps_along(axis: int, length: int) -> tuple[Array, Array]:
            start, bin_size, grid = starts[chosen, axis], bin_sizes[chosen, axis], grids[chosen, axis]
            return _taps(start, bin_size, grid, bins[axis], int(counts[axis]), length)

        rows, row_weights = taps_along(0, height)
        columns, column_weights = taps_along(1, width)
        row_starts = (images[chosen, None, None, None] * height + rows) * width
        # Both become (box, bin row, bin column, sample row, sample column, upper or lower, left or right).
        places = row_starts[:, :, None, :, None, :, None] + columns[:, None, :, None, :, None, :]
        weights = row_weights[:, :, None, :, None, :, None] * column_weights[:, None, :, None, :, None, :]
        bin_count = len(chosen) * math.prod(bins)
        if mode == "avg":  # one weighted sum for the whole bin
            weights /= grids[chosen].prod(axis=1).reshape(-1, 1, 1, 1, 1, 1, 1)
            shape = (bin_count, 1, -1)
        else:  # a weighted sum of four pixels for each sample
            shape = (bin_count, -1, 4)
        return _largest_sums(pixels, places.reshape(shape), weights.reshape(shape)).reshape(len(chosen), *bins, -1)

    pooled = np.zeros((len(boxes), *bins, channels), x.dtype)
    for counts in np.unique(computed, axis=0):
        alike = sampled[(computed == counts).all(axis=1)]
        samples = int(len(alike) * counts.prod() * np.prod(bins))
        for chosen in np.array_split(alike, min(len(alike), 1 + samples // _SAMPLED_AT_ONCE)):
            pooled[chosen] = pool(chosen, counts)
    return np.moveaxis(pooled, -1, 1)


def _taps(start: Array, bin_size: Array, grid: Array, bins: int, count: int, length: int) -> tuple[Array, Array]:
    """Returns the two pixels of each sample along one axis, and their weights, both as (box, bin, sample, 2)."""
    start, bin_size, grid = start[:, None, None], bin_size[:, None, None], grid[:, None, None]
    origins = start + np.arange(bins, dtype=bin_size.dtype)[:, None] * bin_size
    # Where only `count` of a bin's samples are computed, they begin just before the map.
    before_map = np.floor((-1 - origins) * grid / bin_size) - 2
    skipped = np.where(grid > count, np.clip(before_map, 0, grid - count), 0)
    at = origins + (skipped + np.arange(count, dtype=bin_size.dtype) + 0.5) * bin_size / grid
    on_map = (at >= -1) & (at <= length)
    at = np.where(on_map, at, 0).clip(0, length - 1)
    low = np.floor(at)
    places = np.stack([low, np.minimum(low + 1, length - 1)], axis=-1).astype(np.intp)
    weights = np.stack([1 - (at - low), at - low], axis=-1)
    return places, np.where(on_map[..., None], weights, 0)


def _largest_sums(pixels: Array, places: Array, weights: Array) -> Array:
    """Returns each bin's largest weighted sum of rows of `pixels`. `places` and `weights` are (bin, sum, term)."""
    out = np.empty((len(places), pixels.shape[1]), pixels.dtype)
    bins_at_once = max(_GATHERED_AT_ONCE // (places[0].size * pixels.shape[1]), 1)
    for first in range(0, len(places), bins_at_once):
        part = slice(first, first + bins_at_once)
        sums = weights[part, :, None] @ pixels.take(places[part], axis=0)
        sums.max(axis=(1, 2), out=out[part])
    return out
