"""Sampling an image or a volume at the points of a grid, with PyTorch's meaning."""

import itertools
import math
from enum import IntEnum

import numpy as np

from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.reference.taps import LINEAR, cubic

CUBIC_A = -0.75


class Mode(IntEnum):
    LINEAR = 0
    NEAREST = 1
    CUBIC = 2


class Padding(IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


def grid_sample(x: Array, grid: Array, mode: Mode, padding: Padding, align_corners: bool) -> Array:
    """Returns the samples of `x` at the points of `grid`.

    `x` is (N, C, *size). `grid` is (N, *out_size, len(size)), from -1 to 1, with the innermost axis first.
    """
    batch, channels, *size = x.shape
    points = grid.reshape(batch, -1, len(size))[..., ::-1]
    axes = [_taps(points[..., axis], length, mode, padding, align_corners) for axis, length in enumerate(size)]

    # With the channels innermost a sample is one row. A border of zeros serves every point outside.
    framed = np.zeros((batch, *(length + 2 for length in size), channels), x.dtype)
    inside = [slice(1, -1)] * len(size)
    framed[:, *inside] = np.moveaxis(x, 1, -1)
    rows = framed.reshape(-1, channels)
    total = np.zeros((*points.shape[:2], channels), x.dtype)
    for corner in itertools.product(*axes):
        row = np.arange(batch)[:, None]
        for (index, _), length in zip(corner, size):
            row = row * (length + 2) + index + 1
        term = rows.take(row, axis=0)
        term *= np.asarray(math.prod(weight for _, weight in corner))[..., None]
        total += term
    return np.moveaxis(total, -1, 1).reshape(batch, channels, *grid.shape[1:-1])


def _taps(points: Array, length: int, mode: Mode, padding: Padding, align_corners: bool) -> list[tuple[Array, Array]]:
    """Returns the index, from -1 to `length`, and the weight of each sample that the points read along one axis."""

    def padded(at: Array) -> Array:
        if padding is Padding.REFLECTION:
            low, span = (0, length - 1) if align_corners else (-0.5, length)
            folded = np.abs(at - low) % max(2 * span, 1)
            at = np.minimum(folded, 2 * span - folded) + low
        return at if padding is Padding.ZEROS else np.clip(at, 0, length - 1)

    def index(at: Array) -> Array:
        return np.asarray(np.nan_to_num(at, nan=-1).clip(-1, length), np.intp)

    positions = (points + 1) / 2 * (length - 1) if align_corners else ((points + 1) * length - 1) / 2
    if mode is Mode.NEAREST:
        return [(index(np.rint(padded(positions))), np.ones((), points.dtype))]
    # Linear sampling pads the position, and cubic sampling each of the four samples around it.
    if mode is Mode.LINEAR:
        filter = LINEAR
        positions = padded(positions)
    else:
        filter = cubic(CUBIC_A)
    whole = np.floor(positions)
    return [
        (index(padded(whole + offset)), filter.weight(np.abs(positions - whole - offset)))
        for offset in range(1 - filter.radius, filter.radius + 1)
    ]
