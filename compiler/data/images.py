"""Turns a picture into a model's input."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array, TensorType

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_LETTERBOX_GREY = 114


@dataclass(frozen=True)
class Preprocessing:
    """Each pixel, from 0 to 255, becomes (pixel * scale - mean) / std."""

    letterbox: bool = False
    scale: float | None = None  # None: 1/255 for a float input, 1 for an integer one
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False

    def normalised(self, pixels: Array, default_scale: float) -> Array:
        """`pixels` has its channels last."""
        channels = pixels.shape[-1]
        if {len(self.mean), len(self.std)} - {1, channels} or 0 in self.std:
            cause = f"the mean {self.mean} and deviation {self.std} do not suit {channels} channels"
            raise Error(cause, f"give 1 or {channels} numbers for each, and no deviation of 0")
        return np.asarray((pixels * (default_scale if self.scale is None else self.scale) - self.mean) / self.std)


def channel_axis(shape: tuple[int, ...]) -> int | None:
    """-3 or -1 if the shape can hold a picture or a batch of them."""
    fitting = [axis for axis in (-3, -1) if len(shape) in (3, 4) and shape[axis] in (1, 3) and 0 not in shape]
    return fitting[0] if fitting else None


def read_picture(path: Path, type: TensorType, preprocessing: Preprocessing) -> Array:
    """The pixels at the input's size, from 0 to 255, as height x width x channels in RGB order."""
    if (axis := channel_axis(type.shape)) is None:
        raise Error(f"{path} is a picture, which an input of {type} cannot take", "give a .npy file instead")
    height, width = type.shape[-2:] if axis == -3 else type.shape[-3:-1]
    image = _open(path, grey=type.shape[axis] == 1)
    if preprocessing.letterbox:
        ratio = min(width / image.width, height / image.height)
        size = max(1, round(image.width * ratio)), max(1, round(image.height * ratio))
    else:
        size = width, height
    pixels = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float32))
    canvas = np.full((height, width, type.shape[axis]), _LETTERBOX_GREY, np.float32)
    top, left = (height - size[1]) // 2, (width - size[0]) // 2
    canvas[top : top + size[1], left : left + size[0]] = pixels
    return canvas


def picture_to_input(pixels: Array, type: TensorType, preprocessing: Preprocessing) -> Array:
    """A batch gets the same picture in each of its places."""
    is_integer = type.dtype.kind in "iu"
    x = preprocessing.normalised(pixels[..., ::-1] if preprocessing.bgr else pixels, 1 if is_integer else 1 / 255)
    x = x.transpose(2, 0, 1) if channel_axis(type.shape) == -3 else x
    return np.broadcast_to(x.round() if is_integer else x, type.shape)


def _open(path: Path, grey: bool) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip instead of scale
                return Image.fromarray(np.asarray(image, np.float32) / 257)
            return image if image.mode == "F" else image.convert("L" if grey else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise Error(f"cannot read the picture {path}: {cause}", "check that a viewer opens it") from None
