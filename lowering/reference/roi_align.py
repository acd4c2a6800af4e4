"""Pooling each box of a feature map into a fixed grid of bins, with torchvision's meaning."""

import numpy as np

from onnx2cann.lowering.ir.tensor import Array

# An adaptive grid has about one sample a pixel, so however large a bin is, a run of its samples this much longer
# than the axis holds all that lie on the map, and one beyond each edge that the bin crosses.
SPARE_SAMPLES = 6
_GATHERED_AT_ONCE = 2**17  # elements, to stay in the cache


def roi_align(
    x: Array, boxes: Array, images: Array, bins: tuple[int, int], ratio: int, scale: float, aligned: bool, mode: str
) -> Array:
    """`boxes` is (K, 4) as x1, y1, x2, y2. A bin is the mean or the largest of its bilinear samples."""
    _, channels, height, width = x.shape
    corners = boxes[:, [1, 0, 3, 2]] * boxes.dtype.type(scale) - (0.5 if aligned else 0)
    starts, sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
    steps = (sizes if aligned else np.maximum(sizes, 1)) / np.array(bins, boxes.dtype)
    grids = np.full_like(steps, ratio) if ratio else np.ceil(steps)
    sampled = np.flatnonzero(((grids > 0) & np.isfinite(steps)).all(axis=1))
    taken = grids[sampled] if ratio else np.minimum(grids[sampled], np.add((height, width), SPARE_SAMPLES))

    pixels = np.ascontiguousarray(np.moveaxis(x, 1, -1)).reshape(-1, channels)
    pooled = np.zeros((len(boxes), *bins, channels), x.dtype)
    for counts in np.unique(taken, axis=0):
        alike = sampled[(taken == counts).all(axis=1)]
        for k in np.array_split(alike, min(len(alike), 1 + int(len(alike) * counts.prod() * np.prod(bins)) // 2**18)):
            (rows, down), (columns, across) = (
                _taps(starts[k, a], steps[k, a], grids[k, a], bins[a], int(counts[a]), x.shape[2 + a]) for a in (0, 1)
            )
            # Both become (box, bin row, bin column, sample row, sample column, upper or lower, left or right).
            rows = (images[k, None, None, None] * height + rows) * width
            places = rows[:, :, None, :, None, :, None] + columns[:, None, :, None, :, None, :]
            weights = down[:, :, None, :, None, :, None] * across[:, None, :, None, :, None, :]
            if mode == "avg":  # one weighted sum for the whole bin
                weights /= grids[k].prod(axis=1).reshape(-1, *[1] * 6)
            shape = (len(k) * bins[0] * bins[1], *((1, -1) if mode == "avg" else (-1, 4)))
            pooled[k] = _largest_sums(pixels, places.reshape(shape), weights.reshape(shape)).reshape(len(k), *bins, -1)
    return np.moveaxis(pooled, -1, 1)


def _taps(start: Array, step: Array, grid: Array, bins: int, count: int, length: int) -> tuple[Array, Array]:
    """Along one axis, the two pixels of each sample and their weights, as (box, bin, sample, 2)."""
    start, step, grid = (a[:, None, None] for a in (start, step, grid))
    origins = start + np.arange(bins, dtype=step.dtype)[:, None] * step
    skipped = np.where(grid > count, np.clip(np.floor((-1 - origins) * grid / step) - 2, 0, grid - count), 0)
    at = origins + (skipped + np.arange(count, dtype=step.dtype) + 0.5) * step / grid
    on_map = (at >= -1) & (at <= length)
    at = np.where(on_map, at, 0).clip(0, length - 1)
    low = np.floor(at)
    places = np.stack([low, np.minimum(low + 1, length - 1)], axis=-1).astype(np.intp)
    return places, np.stack([1 - (at - low), at - low], axis=-1) * on_map[..., None]


def _largest_sums(pixels: Array, places: Array, weights: Array) -> Array:
    """For (bin, sum, term) rows of `pixels` and their weights, each bin's largest weighted sum."""
    out = np.empty((len(places), pixels.shape[1]), pixels.dtype)
    stride = max(_GATHERED_AT_ONCE // (places[0].size * pixels.shape[1]), 1)
    for first in range(0, len(places), stride):
        part = slice(first, first + stride)
        sums = weights[part, :, None] @ pixels.take(places[part], axis=0)
        sums.max(axis=(1, 2), out=out[part])
    return out
