"""The cells of a detector's feature pyramid."""

from collections.abc import Sequence

import numpy as np

from onnx2cann.lowering.ir.tensor import Array

ImageSize = tuple[int, int]  # height and width
_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


def level_shape(size: ImageSize, stride: int) -> tuple[int, int]:
    height, width = size
    return -(-height // stride), -(-width // stride)


def level_cells(size: ImageSize, stride: int) -> int:
    height, width = level_shape(size, stride)
    return height * width


def pyramid_of(size: ImageSize, rows: int, anchors: int = 1) -> tuple[int, ...]:
    """Returns the strides of the usual pyramid that has this many rows, or none."""
    fitting = (strides for strides in _PYRAMIDS if rows == anchors * sum(level_cells(size, s) for s in strides))
    return next(fitting, ())


def cells(size: ImageSize, strides: Sequence[int]) -> tuple[Array, Array]:
    """Returns the x and y of every cell, level by level and row by row, and its stride as a column."""
    places = [np.indices(level_shape(size, stride)).reshape(2, -1)[::-1].T for stride in strides]
    steps = [np.full((len(level), 1), stride) for level, stride in zip(places, strides)]
    return np.vstack(places), np.vstack(steps)


def yolox_boxes(raw: Array, size: ImageSize, strides: Sequence[int]) -> Array:
    """Returns centres and sizes, from offsets within each cell and the logarithms of sizes."""
    places, steps = cells(size, strides)
    return np.asarray(np.hstack([raw[:, :2] + places, np.exp(raw[:, 2:4].clip(max=20))]) * steps)
