"""Damage to a map of plain values, and a measure of it by scikit-image's normalised error."""

import numpy as np
from scipy import ndimage
from skimage.metrics import normalized_root_mse

from benchmarks.verdict.damage import Damage, Outputs, on_floats


class Regressor:
    """A model whose one output is 1 x channels x height x width."""

    def harm(self, got: list[Outputs], want: list[Outputs]) -> str:
        pairs = [(ours[name], theirs[name]) for ours, theirs in zip(got, want) for name in theirs]
        overall = max(normalized_root_mse(theirs, ours) for ours, theirs in pairs)
        local = max(abs(ours - theirs).max() / abs(theirs).max() for ours, theirs in pairs)
        if overall > 0.06 or local > 0.15:
            return "broken"
        return "sound" if overall <= 0.01 and local <= 0.02 else "grey"

    def damages(self) -> list[Damage]:
        shares = (0.002, 0.01, 0.04, 0.1, 0.3)
        return [
            Damage("values scaled, as a share", shares, on_floats(lambda y, share: y * (1 + share))),
            Damage("values offset, as a share of the peak", shares, on_floats(lambda y, share: y + share * y.max())),
            Damage("a checkerboard, as a share of the peak", shares, on_floats(_checkerboard)),
            Damage("a blemish, as a share of the peak", shares, on_floats(_blemish)),
            Damage("values moved, in pixels", (1, 4), on_floats(lambda y, pixels: np.roll(y, pixels, -1))),
            Damage("values blurred, in pixels", (0.2, 1, 4), on_floats(_blurred)),
        ]


def _checkerboard(y, share):
    return y + share * y.max() * (np.indices(y.shape).sum(0) % 2 * 2 - 1)


def _blemish(y, share):
    y = y.copy()
    y[..., 20:28, 20:28] += share * y.max()
    return y


def _blurred(y, pixels):
    return ndimage.gaussian_filter(y, (0, 0, pixels, pixels))
