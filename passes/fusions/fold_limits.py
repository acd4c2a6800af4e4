"""Decides whether a convolution can take in a scale and a shift, and still be right in the type that it computes in.

A float32 model may convolve in float16 while its other arithmetic stays in float32. A fold would then move that
arithmetic into float16, so only mild folds are made until the two types are known to be the same.
"""

from typing import Any

import ml_dtypes
import numpy as np

from onnx2cann.passes.graph import Array

# Mild arithmetic costs float16 about two bits of the digits of a tiny value, or of a result near 1.
MILD_FACTOR = 4
MILD_SHIFT = 4
# Trained batch norms reach factors of about 40 and shifts of about 20.
USUAL_NORM_FACTOR = 64
USUAL_NORM_SHIFT = 64
DEAD_VARIANCE = 1 / 16  # of epsilon
# Adding a larger number is a way to round, which a fold would move or take away.
LARGEST_PLAIN_BIAS = 64


def stretch_of(factor: Array) -> float:
    """Returns by how much the factors scale a channel at most, up or down. None of them is 0."""
    return float(max(abs(factor).max(), 1 / abs(factor).min()))


def is_mild(stretch: float, growth: Array, shift: Array) -> bool:
    """`growth` is the factor on the convolution's input or result. One that was finite must stay so."""
    return stretch <= MILD_FACTOR and bool((abs(growth) <= 1).all() and (abs(shift) <= MILD_SHIFT).all())


def is_usual_norm(filters: Array, factor: Array, shift: Array, variance: Array, epsilon: float) -> bool:
    """Whether a batch norm is like a trained one, whose factor only brings a channel of known spread to about 1.

    A dead channel's factor comes from epsilon, and says nothing of its range. It is large, so the weights must be tiny.
    """
    gain = abs(factor) * np.minimum(filters.sum(axis=1, dtype=float), 1)
    largest_gain = np.where(variance < DEAD_VARIANCE * epsilon, 1, USUAL_NORM_FACTOR)
    return bool((gain <= largest_gain).all() and (abs(shift) <= USUAL_NORM_SHIFT).all())


def _range_of(dtype: np.dtype[Any]) -> "np.finfo[Any]":
    return np.finfo(np.float32 if dtype == ml_dtypes.bfloat16 else dtype)  # those two have the same exponents


def fits(numbers: Array, dtype: np.dtype[Any]) -> bool:
    """Whether the numbers are all finite in this type."""
    with np.errstate(invalid="ignore"):
        return float(abs(numbers).max()) <= float(_range_of(dtype).max)


def underflows(old_peaks: Array, new_peaks: Array, dtype: np.dtype[Any]) -> bool:
    """Whether a set of weights, known by its largest, shrinks to where this type has few digits left."""
    is_subnormal = (new_peaks > 0) & (new_peaks < float(_range_of(dtype).smallest_normal))
    return bool((is_subnormal & (new_peaks * MILD_FACTOR < old_peaks)).any())
