"""Convolution as tiled matrix products, so that the arithmetic runs in BLAS.

Arrays have their channels first, and any spatial rank. `pads` holds a (before, after) pair for each spatial axis.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.ir.tensor import Array

Pads = Sequence[tuple[int, int]]

# A tile of unfolded input should still be in the L2 cache when BLAS reads it back.
TILE_ELEMENTS = 1 << 16
# BLAS repacks the weights for every tile, which narrower tiles do not repay.
MIN_TILE_COLUMNS = 384


class _Tile(NamedTuple):
    """The part of a convolution that one matrix product computes."""

    images: slice
    groups: slice
    box: list[slice]  # a range of each spatial axis
    columns: slice  # the same positions, as one range of the flattened axes


def convolve(
    x: Array, weight: Array, strides: Sequence[int], pads: Pads, dilations: Sequence[int], groups: int
) -> Array:
    """Correlates `x` [N, C, ...] with `weight` [M, C / groups, ...]."""
    windows = _windows(_padded(x, pads), weight.shape[2:], strides, dilations, groups)
    rank = x.ndim - 2
    extent = windows.shape[-rank:]
    filters = weight.reshape(groups, weight.shape[0] // groups, -1)
    depth = filters.shape[2]
    y = np.empty((len(x), *filters.shape[:2], prod(extent)), x.dtype)
    if depth == weight.shape[1] and windows[0].flags.c_contiguous:  # pointwise: nothing to unfold
        np.matmul(filters, windows.reshape(len(x), groups, depth, -1), out=y)
    else:
        for tile in _tiles(len(x), groups, extent, depth):
            patches = np.ascontiguousarray(_within(windows[tile.images, tile.groups], tile.box))
            unfolded = patches.reshape(*patches.shape[:2], depth, -1)
            np.matmul(filters[tile.groups], unfolded, out=y[tile.images, tile.groups, :, tile.columns])
    return y.reshape(len(x), -1, *extent)


def convolve_transposed(
    x: Array, weight: Array, strides: Sequence[int], pads: Pads, dilations: Sequence[int], groups: int
) -> Array:
    """Spreads `x` [N, C, ...] by `weight` [C, M / groups, ...], then crops `pads` off the result.

    A negative pad at the end of an axis lengthens it with zeros, as output padding does.
    """
    extent, kernel = x.shape[2:], weight.shape[2:]
    spread = [(n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(extent, kernel, strides, dilations, strict=True)]
    lengthened = [n - min(after, 0) for n, (_, after) in zip(spread, pads, strict=True)]
    y = np.zeros((len(x), weight.shape[1] * groups, *lengthened), x.dtype)
    kept = [slice(before, n - after) for n, (before, after) in zip(spread, pads, strict=True)]
    windows = _windows(_within(y, [slice(n) for n in spread]), kernel, strides, dilations, groups)
    filters = weight.reshape(groups, len(weight) // groups, -1).transpose(0, 2, 1)
    pixels = x.reshape(len(x), groups, len(weight) // groups, -1)
    for tile in _tiles(len(x), groups, extent, filters.shape[1]):
        target = _within(windows[tile.images, tile.groups], tile.box)
        terms = np.matmul(filters[tile.groups], pixels[tile.images, tile.groups, :, tile.columns]).reshape(target.shape)
        for tap in np.ndindex(kernel):  # windows overlap one another, but never within one tap
            target[:, :, :, *tap] += terms[:, :, :, *tap]
    return _within(y, kept)


def _within(x: Array, box: Sequence[slice]) -> Array:
    """Returns a view of the ranges `box` of the last axes."""
    return x[(slice(None),) * (x.ndim - len(box)) + tuple(box)]


def _padded(x: Array, pads: Pads) -> Array:
    if not any(before or after for before, after in pads):
        return x
    axes = list(zip(x.shape[2:], pads, strict=True))
    padded = np.zeros((*x.shape[:2], *(n + sum(pad) for n, pad in axes)), x.dtype)
    _within(padded, [slice(before, before + n) for n, (before, _) in axes])[...] = x
    return padded


def _windows(x: Array, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int], groups: int) -> Array:
    """Views `x` as [N, groups, C / groups, *kernel, *positions]."""
    channels = x.shape[1] // groups
    image_stride, channel_stride, *spatial_strides = x.strides
    axes = zip(x.shape[2:], kernel, strides, dilations, strict=True)
    positions = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in axes]
    return as_strided(
        x,
        (len(x), groups, channels, *kernel, *positions),
        (
            image_stride,
            channel_stride * channels,
            channel_stride,
            *np.multiply(spatial_strides, dilations),
            *np.multiply(spatial_strides, strides),
        ),
    )


def _tiles(batch: int, groups: int, extent: Sequence[int], depth: int) -> Iterator[_Tile]:
    """Cuts [batch, groups, *extent] into tiles, filled from the innermost axis outwards."""
    limit = max(TILE_ELEMENTS // depth, MIN_TILE_COLUMNS)  # of a tile's length along the axis at hand
    cuts: list[list[slice]] = []
    for length in reversed((batch, groups, *extent)):
        pieces = ceil_div(length, max(limit, 1))
        cuts.insert(0, [slice(length * i // pieces, length * (i + 1) // pieces) for i in range(pieces)])
        limit //= length
    for tile_images, tile_groups, *box in product(*cuts):
        first = 0
        for length, part in zip(extent, box, strict=True):
            first = first * length + part.start
        count = prod(part.stop - part.start for part in box)
        yield _Tile(tile_images, tile_groups, box, columns=slice(first, first + count))
