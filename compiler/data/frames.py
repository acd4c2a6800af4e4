"""Turns pictures into a camera's bytes and back, and a frame's picture into the model's own input."""

from math import isqrt, prod
from pathlib import Path

import numpy as np
from PIL import Image

from onnx2cann.compiler.data.images import from_0_to_255, open_picture, picture_to_input, placed
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array, TensorType
from onnx2cann.passes.pictures.colour import GREY_WEIGHTS, MATRICES
from onnx2cann.passes.pictures.frame import Frame, size_text
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import Preprocessing

RAW_FRAME_SUFFIXES = (".yuv", ".nv12", ".nv21")
_SIZES_SUGGESTED = 4


def photo_in_frame(path: Path, pixels: PixelInput) -> tuple[Array, Placement]:
    """Returns the photo as a camera of this size would show it, in RGB bytes."""
    wanted, size = pixels.preprocessing, pixels.frame.size
    image = from_0_to_255(path, open_picture(path), pixels.channels == pixels.frame.colours == 1, wanted)
    if wanted.centre_crop and pixels.placement.resized != size:
        wanted = Preprocessing(letterbox=True)  # the program crops, and must find the whole photo
    placement = wanted.placement((image.height, image.width), size)
    return _bytes(placed(image, placement, 3, wanted.antialias)), placement


def model_input(picture: Array, pixels: PixelInput) -> tuple[Array, Array]:
    """Returns a frame's picture as the model sees it, and one place of the batch in the model's own input.

    Like the program, this does not round to bytes on the way, since that noise alone can change a mask.
    """
    planes = [picture @ GREY_WEIGHTS] if pixels.channels == 1 else picture.transpose(2, 0, 1)
    images = (Image.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in planes)
    seen = np.dstack([placed(image, pixels.placement, 1, pixels.preprocessing.antialias) for image in images])
    return seen, picture_to_input(seen, TensorType(pixels.dtype, pixels.shape[-3:]), pixels.preprocessing)


def encoded(picture: Array, frame: Frame) -> Array:
    """Returns the bytes of a frame. Its padding repeats the picture's edge, as an encoder's does."""
    margins = [(part.start, whole - part.stop) for part, whole in zip(frame.region, frame.stored)]
    rgb = np.pad(picture, [*margins, (0, 0)], "edge")
    if frame.format == "gray":
        return np.asarray(Image.fromarray(rgb).convert("L"))[..., None]
    if not frame.is_yuv:
        opaque = np.full(frame.stored, 255, np.uint8)
        return np.stack([opaque if name == "x" else rgb[..., "rgb".index(name)] for name in frame.format], -1)
    matrix, (height, width) = MATRICES[frame.matrix], frame.stored
    yuv = rgb @ np.linalg.inv(matrix.to_rgb).T.astype(np.float32) + np.array(matrix.zero, np.float32)
    chroma = (yuv[::2, ::2, 1:] + yuv[::2, 1::2, 1:] + yuv[1::2, ::2, 1:] + yuv[1::2, 1::2, 1:]) / 4
    pairs = chroma if frame.format == "nv12" else chroma[..., ::-1]
    return _bytes(np.concatenate([yuv[..., 0], pairs.reshape(height // 2, width)]))


def decoded(content: Array, frame: Frame) -> Array:
    """Returns the picture in the bytes of one frame, in RGB from 0 to 255."""
    if not frame.is_yuv:
        order = [0, 0, 0] if frame.format == "gray" else [frame.format.index(name) for name in "rgb"]
        return np.ascontiguousarray(content[frame.region][..., order])
    matrix, (height, width) = MATRICES[frame.matrix], frame.stored
    pairs = content[height:].reshape(height // 2, width // 2, 2).repeat(2, 0).repeat(2, 1)
    yuv = np.dstack([content[:height].clip(matrix.zero[0]), pairs if frame.format == "nv12" else pairs[..., ::-1]])
    rgb = (yuv[frame.region] - np.array(matrix.zero, np.float32)) @ matrix.to_rgb.T.astype(np.float32)
    return np.asarray(rgb.clip(0, 255))


def read_raw_frames(path: Path, choices: list[PixelInput]) -> Array:
    """Reads a whole batch of frames, or one frame for each of its places."""
    try:
        length = path.stat().st_size
        for pixels in choices:
            if length in (prod(pixels.bytes_shape), prod(pixels.frame.shape)):
                return np.broadcast_to(np.fromfile(path, np.uint8).reshape(-1, *pixels.frame.shape), pixels.bytes_shape)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path") from None
    frame = choices[0].frame
    needed = prod(frame.shape)
    cause = f"{path} holds {length} bytes, and one {frame.format} frame of {size_text(frame.stored)} has {needed}"
    hints = []
    if length > needed and length % needed == 0:
        hints.append(f"if it holds {length // needed} frames, give each its own file: split -b {needed}")
    if sizes := _fitting_sizes(length * prod(frame.stored) / needed, frame.is_yuv):
        hints.append(
            f"it would fit {', '.join(sizes)}: give its size with --frame, and any padding with --frame-stride"
        )
    raise Error(cause, "; ".join(hints) or "check --pixels, and that the file is one whole frame")


def _fitting_sizes(pixel_count: float, is_even: bool) -> list[str]:
    """Returns the sizes with that many pixels, the likeliest first: aligned rows, and a camera's proportions."""
    count, step = int(pixel_count), 2 if is_even else 1
    if count != pixel_count or not 0 < count <= 2**28:
        return []
    heights = range(step, isqrt(count) + 1, step)
    sizes = [(height, count // height) for height in heights if count % (height * step) == 0 and count <= 3 * height**2]

    def oddness(size: tuple[int, int]) -> tuple[bool, float]:
        height, width = size
        return width % 16 != 0, min(abs(width / height - usual) for usual in (1, 4 / 3, 16 / 9))

    return [size_text(size) for size in sorted(sizes, key=oddness)[:_SIZES_SUGGESTED]]


def _bytes(pixels: Array) -> Array:
    return np.asarray(pixels.round().clip(0, 255), np.uint8)
