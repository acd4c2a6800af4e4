"""Turns a picture into a model's input."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array, TensorType
from onnx2cann.passes.pictures.axes import CHANNELS_FIRST, channel_axis, spatial_axes
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import LETTERBOX_GREY, Preprocessing, default_scale

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo"),
    *(".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
)


def open_picture(path: Path) -> Image.Image:
    """Returns the picture upright, as a viewer shows it."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            image.format = file.format
            return image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise Error(f"cannot read the picture {path}: {cause}", "check that a viewer opens it") from None


def read_picture(path: Path, type: TensorType, preprocessing: Preprocessing) -> tuple[Array, Placement]:
    """Returns the pixels as the model sees them, from 0 to 255, as height x width x channels in RGB order."""
    shape = type.static_shape
    axis = channel_axis(shape)
    if axis is None:
        raise Error(f"{path} is a picture, which an input of {type} cannot take", "give a .npy file instead")
    image = from_0_to_255(path, open_picture(path), shape[axis] == 1, preprocessing)
    placement = preprocessing.placement((image.height, image.width), tuple(shape[i] for i in spatial_axes(shape)))
    return placed(image, placement, shape[axis], preprocessing.antialias), placement


def placed(image: Image.Image, placement: Placement, channels: int, antialias: bool) -> Array:
    """Returns the picture resized, and padded or cropped, as the placement says."""
    height, width = placement.resized
    if antialias:
        resized = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
    else:
        resized = _interpolated(np.atleast_3d(np.asarray(image)), height, width)
    top, left = map(int, placement.offsets)
    visible = resized[max(-top, 0) :, max(-left, 0) :][: placement.extent[0], : placement.extent[1]]
    canvas = np.full((*placement.extent, channels), LETTERBOX_GREY, np.float32)
    canvas[max(top, 0) :, max(left, 0) :][: len(visible), : visible.shape[1]] = visible
    return canvas


def picture_to_input(pixels: Array, type: TensorType, preprocessing: Preprocessing) -> Array:
    """Normalises the pixels and lays them out as the input. A batch gets the same picture in each of its places."""
    if preprocessing.bgr:
        pixels = pixels[..., ::-1]
    x = preprocessing.normalised(pixels, default_scale(type.dtype))
    if channel_axis(type.static_shape) == CHANNELS_FIRST:
        x = x.transpose(2, 0, 1)
    if type.dtype.kind in "iu":
        x = x.round()
    return np.broadcast_to(x, (*type.static_shape[:-3], *x.shape))


def _interpolated(pixels: Array, height: int, width: int) -> Array:
    """Resizes as OpenCV's INTER_LINEAR does: from the two nearest pixels along each axis, however many it skips."""
    are_bytes = pixels.dtype == np.uint8
    for axis, length in enumerate((height, width)):
        present = pixels.shape[axis]
        if present != length:
            places = ((np.arange(length) + 0.5) * present / length - 0.5).clip(0, present - 1)
            before = places.astype(int)
            share = (places - before).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            pixels = pixels.take(before, axis) * (1 - share) + pixels.take(before + 1, axis, mode="clip") * share
    return pixels.round() if are_bytes else pixels


def from_0_to_255(path: Path, image: Image.Image, grey: bool, preprocessing: Preprocessing) -> Image.Image:
    is_deep = image.mode == "F" or image.mode.startswith("I")  # `convert` would clip these instead of scaling them
    if not is_deep and not preprocessing.window:
        with warnings.catch_warnings(action="ignore"):
            return image.convert("L" if grey else "RGB")
    values = np.asarray(image if is_deep else image.convert("L"), np.float32)
    if preprocessing.window:
        return Image.fromarray(preprocessing.windowed(values) * 255)
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF"):
        return Image.fromarray(values / 257)
    if preprocessing.scale is not None:
        return Image.fromarray(values)
    # Floats and 32-bit integers have no agreed white, so it is the first usual one that holds the values.
    for white in (1, 255, 65535) if image.mode == "F" else (255, 65535):
        overshoot = 0.1 * white if image.mode == "F" else 0
        if values.min() >= -overshoot and values.max() <= white + overshoot:
            return Image.fromarray(values * np.float32(255 / white))
    cause = f"{path} holds values from {values.min():g} to {values.max():g}, so its black and white are not known"
    raise Error(cause, "give them with --window LOW,HIGH, or give --scale")
