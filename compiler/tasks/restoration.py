"""Judges a model that gives a picture back, denoised or enlarged, by PSNR and SSIM against the oracle's picture."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.drawing import Difference, Drawing, Side, clusters
from onnx2cann.compiler.tasks.masks.layouts import looks_like_a_mask
from onnx2cann.compiler.tasks.task import Decoder, Finding, Task
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.axes import channel_axis

LEAST_PSNR, LEAST_SSIM = 40.0, 0.98
LEAST_PATCH_PSNR = 28.0  # of any window, so that a large picture cannot hide a local blemish
_WINDOW = 7  # pixels on each side
_OVERSHOOT = 0.15  # by which pixels may pass black or white
_LEAST_CORRELATION = 0.7  # with the input, for an output to count as the same picture


class Levels(NamedTuple):
    black: float
    white: float


@dataclass(frozen=True)
class Pictures(Decoder[Array]):
    """One output that holds a picture for each image. It decodes to channels x height x width, with white at 1."""

    outputs: tuple[str, ...]
    channel_axis: int
    levels: Levels

    kind = "pictures"

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Array]:
        y = _channels_first(outputs[self.outputs[0]], self.channel_axis)
        return list((y - self.levels.black) / (self.levels.white - self.levels.black))


class Likeness(NamedTuple):
    psnr: float
    ssim: float
    patch_psnr: float
    is_flat: bool


def _decibels(mean_squared_error: float) -> float:
    if not math.isfinite(mean_squared_error):
        return -math.inf
    return -10 * math.log10(mean_squared_error) if mean_squared_error > 0 else math.inf


def _window_means(x: Array) -> Array:
    """Returns the mean of every window that lies inside the picture."""
    from scipy import ndimage

    margin = _WINDOW // 2 if min(x.shape[1:]) >= _WINDOW else 0
    means = ndimage.uniform_filter(x, (1, _WINDOW, _WINDOW))
    return np.asarray(means[:, margin : x.shape[1] - margin, margin : x.shape[2] - margin])


def structural_similarity(a: Array, b: Array) -> float:
    """Returns Wang's SSIM with uniform windows and sample covariances, for pictures with white at 1."""
    mean_a, mean_b = _window_means(a), _window_means(b)
    unbiased = _WINDOW**2 / (_WINDOW**2 - 1)
    variances = unbiased * (_window_means(a * a + b * b) - mean_a**2 - mean_b**2)
    covariance = unbiased * (_window_means(a * b) - mean_a * mean_b)
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return float((luminance * structure).mean())


class Restoration(Task[Array, Likeness]):
    name = "restoration"
    results = "pictures"
    order = 35
    has_pictures = True

    @classmethod
    def recognise(cls, clues: Clues) -> Pictures | None:
        for name, y in clues.outputs.items():
            axis = channel_axis(y.shape)
            if axis is None or (y.dtype.kind != "f" and y.dtype != np.uint8):
                continue
            pictures = _channels_first(y, axis)
            levels = _usual_levels(pictures)
            if clues.is_stated:
                return Pictures((name,), axis, levels or _own_levels(pictures))
            if levels and not looks_like_a_mask(y) and _resembles_the_input(pictures, clues.image):
                return Pictures((name,), axis, levels)
        return None

    @classmethod
    def from_user(cls, fields: Mapping[str, Any], clues: Clues) -> Array:
        picture = np.asarray(fields["pictures"])
        picture = picture[None] if picture.ndim == 2 else picture
        axis = channel_axis(picture.shape)
        if axis is None or picture.ndim != 3:
            raise ValueError(f"'pictures' must be one grey or colour picture, but has the shape {list(picture.shape)}")
        [pixels] = _channels_first(picture, axis)
        return np.asarray(pixels / 255 if picture.dtype == np.uint8 else pixels)

    def are_comparable(self, got: Array, want: Array) -> bool:
        return got.shape == want.shape

    def measure(self, got: Array, want: Array) -> Likeness:
        white = _white(want)
        got, want = got.astype(float) / white, want.astype(float) / white
        squared = (got - want) ** 2
        return Likeness(
            psnr=_decibels(float(squared.mean())),
            ssim=structural_similarity(got, want),
            patch_psnr=_decibels(float(_window_means(squared.mean(0, keepdims=True)).max())),
            is_flat=not np.ptp(want),
        )

    def conclude(self, measurements: Sequence[Likeness]) -> Finding:
        psnr = min(likeness.psnr for likeness in measurements)
        ssim = float(np.min([likeness.ssim for likeness in measurements]))
        patch = min(likeness.patch_psnr for likeness in measurements)
        faults = []
        if psnr < LEAST_PSNR:
            faults.append(f"a picture's PSNR is {psnr:.1f} dB, under {LEAST_PSNR:g}")
        elif patch < LEAST_PATCH_PSNR:
            faults.append(f"a patch of a picture has a PSNR of {patch:.1f} dB, under {LEAST_PATCH_PSNR:g}")
        if not ssim >= LEAST_SSIM:  # written so that NaN fails
            faults.append(f"a picture's SSIM is {ssim:.3f}, under {LEAST_SSIM}")
        figures = {"pictures": len(measurements), "psnr": psnr, "ssim": ssim, "patch_psnr": patch}
        summary = "the pictures are identical" if psnr == math.inf else f"lowest PSNR {psnr:.1f} dB, SSIM {ssim:.4f}"
        doubt = "onnxruntime's pictures are flat" if all(likeness.is_flat for likeness in measurements) else ""
        return Finding(figures, summary, 10 ** (-psnr / 20), faults, [], doubt)

    def draw(self, got: Array, want: Array) -> Drawing:
        """Rings the patches that fail, or else the worst one."""
        from scipy import ndimage

        squared = np.nan_to_num((got.astype(float) - want) / _white(want), nan=1, posinf=1, neginf=1) ** 2
        errors = ndimage.uniform_filter(squared.mean(0), _WINDOW)
        psnr = _decibels(float(errors.max()))
        is_grave = psnr < LEAST_PATCH_PSNR
        if is_grave:
            chosen, text = errors > 10 ** (-LEAST_PATCH_PSNR / 10), f"patches under {LEAST_PATCH_PSNR:g} dB"
        else:
            chosen, text = (errors == errors.max()) & (errors > 0), "the patch that differs most"
        found = clusters(chosen) if is_grave else clusters(chosen)[:1]
        differences = [Difference(cluster.bounds, text, is_grave, cluster.densest) for cluster in found]
        return Drawing(Side(_as_image(want)), Side(_as_image(got)), differences)


def _white(want: Array) -> float:
    """A dark first sample may have misled the decoder about the levels."""
    return max(float(np.percentile(want, 99.9)) - _OVERSHOOT, 1)


def _as_image(picture: Array) -> Image.Image:
    pixels = np.broadcast_to(np.nan_to_num(picture[:3]), (3, *picture.shape[1:])).transpose(1, 2, 0)
    return Image.fromarray((pixels * 255).round().clip(0, 255).astype(np.uint8))


def _channels_first(y: Array, axis: int) -> Array:
    return np.moveaxis(y if y.ndim == 4 else y[None], axis, 1).astype(np.float32)


def _usual_levels(pictures: Array) -> Levels | None:
    """Returns the range in which pictures are usually given that holds these, with some overshoot."""
    low, high = np.percentile(pictures, (0.1, 99.9))
    for levels in (Levels(0, 1), Levels(-1, 1), Levels(-2.2, 2.7)):  # the last is ImageNet's normalisation
        overshoot = _OVERSHOOT * (levels.white - levels.black)
        if levels.black - overshoot <= low and high <= levels.white + overshoot:
            return levels
    return Levels(0, 255) if low >= -10 and 40 < high <= 290 else None


def _own_levels(pictures: Array) -> Levels:
    return Levels(float(pictures.min()), float(pictures.min() + (np.ptp(pictures) or 1)))


def _resembles_the_input(pictures: Array, image: Array) -> bool:
    """Whether the brightness of the output, reduced to the input's size, follows the input's."""
    if image.ndim != 4 or len(pictures) != len(image) or pictures.shape[1] < image.shape[1] or not image.size:
        return False
    batch, _, height, width = image.shape
    zoom = pictures.shape[2] // height
    if pictures.shape[2:] != (height * zoom, width * zoom):
        return False
    reduced = pictures.mean(1).reshape(batch, height, zoom, width, zoom).mean((2, 4))
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(reduced.ravel(), image.astype(float).mean(1).ravel())[0, 1] >= _LEAST_CORRELATION)
