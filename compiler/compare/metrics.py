"""How far one tensor is from another."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from onnx2cann.lowering.ir.dtypes import F16, F16_MAX, F32, FLOATS, widened
from onnx2cann.lowering.ir.tensor import Array

_CHUNK = 1 << 13  # elements; keeps the float64 temporaries in cache, and memory bounded
_LARGEST_SCORE, _FAINTEST_SCORE = 10, 1e-3  # a probability below that is noise
_F16_TINY = 2.0**-24
_EPS32, _EPS64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


def _chunks(got: Array, want: Array) -> Iterator[tuple[Array, Array]]:
    """Both as float64. Where they hold the same infinity or NaN, both become 0."""
    got, want = got.reshape(-1), want.reshape(-1)
    for start in range(0, got.size, _CHUNK):
        a, b = got[start : start + _CHUNK].astype(float), want[start : start + _CHUNK].astype(float)
        if not math.isfinite(b.sum()):
            alike = ~np.isfinite(b) & ((a == b) | (np.isnan(a) & np.isnan(b)))
            a[alike] = b[alike] = 0
        yield a, b


def _distance(squared_error: float, squared_norm: float) -> float:
    distance = math.sqrt(squared_error / squared_norm) if squared_norm else math.inf if squared_error else 0
    return math.inf if math.isnan(distance) else distance


@np.errstate(all="ignore")
def relative_error(got: Array, want: Array) -> float:
    """The norm of the difference over the norm of `want`; infinite for a NaN."""

    def squares(parts: Iterable[Sequence[Array]]) -> tuple[float, float]:
        sums = [(float((d := a - b) @ d), float(b @ b)) for a, b in parts]
        return sum(error for error, _ in sums), sum(norm for _, norm in sums)

    if got.dtype == want.dtype == F32:  # the quick way, which holds unless a square leaves float32's range
        flat = got.reshape(-1), want.reshape(-1)
        error, norm = squares([x[start : start + _CHUNK] for x in flat] for start in range(0, got.size, _CHUNK))
        if 1e-10 < norm < 1e30 and error < 1e30:
            return _distance(error, norm)
    return _distance(*squares(_chunks(got, want)))


@np.errstate(all="ignore")
def channel_error(got: Array, want: Array) -> float:
    """The largest difference in any channel, relative to that channel's largest value.

    So scores are not hidden by the pixel coordinates beside them. A channel weaker than the median one is judged
    against the median, where it would otherwise magnify noise; but one that may hold scores, against at most 1.
    """
    if got.shape != want.shape or not want.size:
        return 0.0 if got.shape == want.shape else math.inf
    got, want = np.squeeze(got), np.squeeze(want)
    axis = int(np.argmin(want.shape)) if want.ndim > 1 else None
    channels = [(got, want)] if axis is None else zip(np.moveaxis(got, axis, 0), np.moveaxis(want, axis, 0))
    errors, peaks = np.array(
        [np.max([(abs(a - b).max(), abs(b).max()) for a, b in _chunks(*pair)], axis=0) for pair in channels]
    ).T
    typical = np.median(peaks) or peaks.max() or 1
    floors = np.where(peaks > _LARGEST_SCORE, typical, min(typical, 1))
    worst = float(np.max(errors / np.maximum(peaks, floors).clip(_FAINTEST_SCORE * (not want.min() < 0))))
    return math.inf if math.isnan(worst) else worst


@np.errstate(all="ignore")
def layer_error(got: Array, want: Array) -> dict[str, float]:
    """The relative error, and how many elements the type could not hold."""
    counts = {"overflow": 0, "underflow": 0, "nan": 0}
    if got.dtype in FLOATS:
        limit = F16_MAX if got.dtype == F16 else math.inf  # a saturating chip leaves the largest number
        size = abs(wide := widened(got))
        if not size.max() < limit:
            counts.update(overflow=int(((size >= limit) & (wide != want)).sum()), nan=int(np.isnan(wide).sum()))
        if got.dtype == F16:
            counts["underflow"] = int(((size == 0) & (want != 0) & (abs(want) < _F16_TINY)).sum())
        got = wide
    return {"error": relative_error(got, want), **counts}


@np.errstate(all="ignore")
def msprobe_metrics(got: Array, want: Array) -> dict[str, float | str]:
    total: dict[str, float] = defaultdict(float)
    lows, highs = np.full(2, np.inf), np.full(4, -np.inf)
    for a, b in _chunks(got, want):
        difference, size = abs(a - b), abs(b)
        relative = np.divide(difference, size, out=np.zeros_like(a), where=size > _EPS64)
        sums = {"ab": a @ b, "aa": a @ a, "bb": b @ b, "dd": difference @ difference, "a": a.sum(), "b": b.sum()}
        sums.update(d=difference.sum(), relative=relative.sum())
        lows = np.minimum(lows, (a.min(), b.min()))
        highs = np.maximum(highs, (a.max(), b.max(), difference.max(), relative.max()))
        for name, number in sums.items():
            total[name] += float(number)
    n = max(got.size, 1)
    norms = math.sqrt(total["aa"] * total["bb"])
    spreads = [(total[x] / n, math.sqrt(abs(total[x + x] / n - (total[x] / n) * (total[x] / n)))) for x in "ab"]
    return {
        "CosineSimilarity": total["ab"] / norms if norms else 1 if total["aa"] == total["bb"] else math.nan,
        "RelativeEuclideanDistance": _distance(total["dd"], total["bb"]) if total["bb"] else 0,
        "KullbackLeiblerDivergence": _divergence(got, want, lows, highs[:2]),
        "RootMeanSquareError": math.sqrt(total["dd"] / n),
        "MaxAbsoluteError": float(highs[2]),
        "MeanAbsoluteError": total["d"] / n,
        "MaxRelativeError": float(highs[3]),
        "MeanRelativeError": total["relative"] / n,
        "AccumulatedRelativeError": total["relative"],
        "StandardDeviation": ",".join(f"({mean:.6g};{deviation:.6g})" for mean, deviation in spreads),
    }


def _divergence(got: Array, want: Array, lows: Array, highs: Array) -> float:
    """Each side is scaled to 0..1 and divided by its sum; that division is done after summing."""
    sums = np.zeros(3)
    for pair in _chunks(got, want):
        p, q = (np.maximum((x - low) / (high - low or 1), _EPS32) for x, low, high in zip(pair, lows, highs))
        sums += p.sum(), q.sum(), p @ np.log(p / q)
    return float(np.maximum(sums[2] / sums[0] + np.log(sums[1] / sums[0]), 0))
