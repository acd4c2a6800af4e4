"""The figures of one layer: ours, and msprobe's."""

import math
from collections import defaultdict

import numpy as np

from onnx2cann.compiler.compare.score.distance import chunks, norm_ratio, relative_error
from onnx2cann.lowering.ir.dtypes import F16, F16_MAX, FLOATS, widened
from onnx2cann.lowering.ir.tensor import Array

_F16_TINY = 2.0**-24
_EPS32, _EPS64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


@np.errstate(all="ignore")
def layer_error(got: Array, want: Array) -> dict[str, float]:
    """Returns the relative error, and how many elements the type could not hold."""
    counts = {"overflow": 0, "underflow": 0, "nan": 0}
    wide = widened(got)
    error = relative_error(wide, want)
    if got.dtype == F16 or (got.dtype in FLOATS and not math.isfinite(error)):
        limit = F16_MAX if got.dtype == F16 else math.inf  # a saturating chip leaves the largest number
        size = abs(wide)
        if not size.max() < limit:
            counts.update(overflow=int(((size >= limit) & (wide != want)).sum()), nan=int(np.isnan(wide).sum()))
        if got.dtype == F16:
            counts["underflow"] = int(((size == 0) & (want != 0) & (abs(want) < _F16_TINY)).sum())
    return {"error": error, **counts}


@np.errstate(all="ignore")
def msprobe_metrics(got: Array, want: Array) -> dict[str, float | str]:
    total: dict[str, float] = defaultdict(float)
    lows, highs = np.full(2, np.inf), np.full(4, -np.inf)
    for a, b in chunks(got, want):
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
    cosine = 1 if total["aa"] == total["bb"] else math.nan  # where a side is all zeros
    if norms:
        cosine = total["ab"] / norms
    spreads = [(total[x] / n, math.sqrt(abs(total[x + x] / n - (total[x] / n) * (total[x] / n)))) for x in "ab"]
    return {
        "CosineSimilarity": cosine,
        "RelativeEuclideanDistance": norm_ratio(total["dd"], total["bb"]) if total["bb"] else 0,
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
    for pair in chunks(got, want):
        p, q = (np.maximum((x - low) / (high - low or 1), _EPS32) for x, low, high in zip(pair, lows, highs))
        sums += p.sum(), q.sum(), p @ np.log(p / q)
    return float(np.maximum(sums[2] / sums[0] + np.log(sums[1] / sums[0]), 0))
