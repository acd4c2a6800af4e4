"""What the kinds of non-maximum suppression share."""

import numpy as np

from onnx2cann.lowering.ir.tensor import Array


def best_first(scores: Array, threshold: Array | float | None) -> Array:
    """Returns the numbers of the boxes that score above the threshold, by falling score and then by position.

    A box whose score is NaN is left out, even without a threshold.
    """
    candidates = np.flatnonzero(~np.isnan(scores) if threshold is None else scores > threshold)
    return candidates[np.argsort(-scores[candidates], kind="stable")]


def shared_areas(lows: Array, highs: Array, box: int, others: Array) -> Array:
    """Returns the area that one upright box shares with each of the `others`. `lows` and `highs` are all corners."""
    sides = np.minimum(highs[others], highs[box]) - np.maximum(lows[others], lows[box])
    return np.asarray(sides.clip(0).prod(-1))
