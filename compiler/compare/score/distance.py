"""How far one tensor is from another."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.tensor import Array

_CHUNK = 1 << 13  # elements; keeps the float64 temporaries in cache, and memory bounded
_QUICK_CHUNK = 1 << 16
_LEAST_MAP = 64  # places
_LARGEST_SCORE, _FAINTEST_SCORE = 10, 1e-3  # a probability below that is noise


def chunks(got: Array, want: Array) -> Iterator[tuple[Array, Array]]:
    """Yields parts of both as float64. Where they hold the same infinity or NaN, both become 0."""
    got, want = got.reshape(-1), want.reshape(-1)
    for start in range(0, got.size, _CHUNK):
        a, b = got[start : start + _CHUNK].astype(float), want[start : start + _CHUNK].astype(float)
        if not math.isfinite(b.sum()):
            alike = ~np.isfinite(b) & ((a == b) | (np.isnan(a) & np.isnan(b)))
            a[alike] = b[alike] = 0
        yield a, b


def norm_ratio(squared_error: float, squared_norm: float) -> float:
    if not squared_norm:
        return math.inf if squared_error else 0
    distance = math.sqrt(squared_error / squared_norm)
    return math.inf if math.isnan(distance) else distance


@np.errstate(all="ignore")
def relative_error(got: Array, want: Array) -> float:
    """Returns the norm of the difference over the norm of `want`; infinite for a NaN."""

    def squares(parts: Iterable[Sequence[Array]]) -> tuple[float, float]:
        sums = [(float((d := a - b) @ d), float(b @ b)) for a, b in parts]
        return sum(error for error, _ in sums), sum(norm for _, norm in sums)

    if got.dtype == want.dtype == F32:  # the quick way, which holds unless a square leaves float32's range
        flat = got.reshape(-1), want.reshape(-1)
        error, norm = squares(
            [x[start : start + _QUICK_CHUNK] for x in flat] for start in range(0, got.size, _QUICK_CHUNK)
        )
        if 1e-10 < norm < 1e30 and error < 1e30:
            return norm_ratio(error, norm)
    return norm_ratio(*squares(chunks(got, want)))


@np.errstate(all="ignore")
def channel_error(got: Array, want: Array) -> float:
    """Returns the largest difference in any channel, relative to that channel's largest value.

    So scores are not hidden by the pixel coordinates beside them. A channel weaker than the median one is judged
    against the median, where it would otherwise magnify noise; but one that may hold scores, against at most 1.
    """
    if got.shape != want.shape or not want.size:
        return 0.0 if got.shape == want.shape else math.inf
    long_axes = [axis for axis, length in enumerate(want.shape) if length > 1]
    if len(long_axes) < 2:
        return _worst_channel(got.reshape(1, -1), want.reshape(1, -1))
    axes = {min(long_axes, key=want.shape.__getitem__)}
    if want.ndim >= 4 and math.prod(want.shape[2:]) >= _LEAST_MAP:  # a map may have more channels than rows
        axes.add(1)
    return max(_worst_channel(np.moveaxis(got, axis, 0), np.moveaxis(want, axis, 0)) for axis in axes)


def _worst_channel(got: Array, want: Array) -> float:
    """The channels are along the first axis."""
    channels = zip(got, want)
    errors, peaks = np.array(
        [np.max([(abs(a - b).max(), abs(b).max()) for a, b in chunks(*pair)], axis=0) for pair in channels]
    ).T
    typical = np.median(peaks) or peaks.max() or 1
    floors = np.where(peaks > _LARGEST_SCORE, typical, min(typical, 1))
    faintest = 0 if want.min() < 0 else _FAINTEST_SCORE
    worst = float(np.max(errors / np.maximum(peaks, floors).clip(faintest)))
    return math.inf if math.isnan(worst) else worst


def overall_error(got: Array, want: Array) -> float:
    """Returns the relative error of a whole output. Where it holds only faint scores, their noise does not count."""
    if got.shape != want.shape:
        return math.inf
    if want.size and want.min() >= 0 and want.max() < _FAINTEST_SCORE:
        return channel_error(got, want)
    return relative_error(got, want)
