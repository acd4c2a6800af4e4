"""Turns a picture into a model's input."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from onnx2cann.errors import Error
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array, TensorType

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_LETTERBOX_GREY = 114
_CHANNELS_FIRST, _CHANNELS_LAST = -3, -1  # the axis of the channels


@dataclass(frozen=True)
class Preprocessing:
    """Each pixel, from 0 to 255, becomes (pixel * scale - mean) / std."""

    letterbox: bool = False
    scale: float | None = None  # None: 1/255 for a float input, 1 for an integer one
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False

    def normalised(self, pixels: Array, default_scale: float) -> Array:
        """Returns the pixels, which have their channels last, after scaling and normalising."""
        channels = pixels.shape[-1]
        counts_fit = len(self.mean) in (1, channels) and len(self.std) in (1, channels)
        if not counts_fit or 0 in self.std:
            cause = f"the mean {self.mean} and deviation {self.std} do not suit {channels} channels"
            raise Error(cause, f"give 1 or {channels} numbers for each, and no deviation of 0")
        scale = default_scale if self.scale is None else self.scale
        return np.asarray((pixels * scale - self.mean) / self.std)


def channel_axis(shape: StaticShape) -> int | None:
    """Returns the axis of the channels, -3 or -1, if the shape can hold a picture or a batch of them."""
    if len(shape) not in (3, 4) or 0 in shape:
        return None
    for axis in (_CHANNELS_FIRST, _CHANNELS_LAST):
        if shape[axis] in (1, 3):
            return axis
    return None


def read_picture(path: Path, type: TensorType, preprocessing: Preprocessing) -> Array:
    """Returns the pixels at the input's size, from 0 to 255, as height x width x channels in RGB order."""
    shape = type.static_shape
    axis = channel_axis(shape)
    if axis is None:
        raise Error(f"{path} is a picture, which an input of {type} cannot take", "give a .npy file instead")
    if axis == _CHANNELS_FIRST:
        channels, height, width = shape[-3:]
    else:
        height, width, channels = shape[-3:]
    image = _open(path, grey=channels == 1)
    if preprocessing.letterbox:
        ratio = min(width / image.width, height / image.height)
        new_width, new_height = max(1, round(image.width * ratio)), max(1, round(image.height * ratio))
    else:
        new_width, new_height = width, height
    resized = image.resize((new_width, new_height), Image.Resampling.BILINEAR)
    canvas = np.full((height, width, channels), _LETTERBOX_GREY, np.float32)
    top, left = (height - new_height) // 2, (width - new_width) // 2
    canvas[top : top + new_height, left : left + new_width] = np.atleast_3d(np.asarray(resized, np.float32))
    return canvas


def picture_to_input(pixels: Array, type: TensorType, preprocessing: Preprocessing) -> Array:
    """Normalises the pixels and lays them out as the input. A batch gets the same picture in each of its places."""
    is_integer = type.dtype.kind in "iu"
    if preprocessing.bgr:
        pixels = pixels[..., ::-1]
    x = preprocessing.normalised(pixels, default_scale=1 if is_integer else 1 / 255)
    if channel_axis(type.static_shape) == _CHANNELS_FIRST:
        x = x.transpose(2, 0, 1)
    if is_integer:
        x = x.round()
    return np.broadcast_to(x, type.static_shape)


def _open(path: Path, grey: bool) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip instead of scale
                return Image.fromarray(np.asarray(image, np.float32) / 257)
            if image.mode == "F":
                return image
            return image.convert("L" if grey else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise Error(f"cannot read the picture {path}: {cause}", "check that a viewer opens it") from None
