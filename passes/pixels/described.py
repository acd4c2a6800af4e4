"""The nodes that do to a frame what the description of the preprocessing says."""

import numpy as np
import onnx

from onnx2cann.passes.graph import Array, Value
from onnx2cann.passes.pictures.colour import GREY_WEIGHTS, MATRICES
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.preprocessing import LETTERBOX_GREY
from onnx2cann.passes.pixels.planes import channels_of, in_region, interleaved_planes, padded, yuv_planes
from onnx2cann.passes.simplify.nodes import Nodes

_FLOAT = onnx.TensorProto.FLOAT


def decoded(nodes: Nodes, pixels: PixelInput, frames: Value) -> tuple[Value, str]:
    """Returns the picture as float32 planes from 0 to 255, and their order: rgb, bgr or gray."""
    format = pixels.frame.format
    if pixels.frame.is_yuv:
        order = "gray" if pixels.channels == 1 else _wanted_order(pixels)
        return in_region(nodes, pixels, _from_yuv(nodes, pixels, frames, order)), order
    planes = interleaved_planes(nodes, pixels, frames, int(format.startswith("x")), pixels.frame.colours)
    return nodes.add("Cast", planes, to=_FLOAT), format.strip("x")


def prepared(nodes: Nodes, pixels: PixelInput, planes: Value, order: str) -> Value:
    """Fits the planes to the model's input and normalises them. The swap is last, for a convolution to take in."""
    if pixels.channels == 1 and order != "gray":
        weights = _per_channel(GREY_WEIGHTS if order == "rgb" else GREY_WEIGHTS[::-1])
        planes, order = nodes.add("ReduceSum", nodes.add("Mul", planes, weights), [1]), "gray"
    planes = _fitted(nodes, pixels, planes, 1 if order == "gray" else 3)
    if pixels.channels == 3 and order == "gray":
        planes = nodes.add("Expand", planes, [1, 3, 1, 1])
    swaps = order not in ("gray", _wanted_order(pixels))
    zero, gain = (numbers[::-1] if swaps else numbers for numbers in pixels.zero_and_gain)
    if zero.any():
        planes = nodes.add("Add", planes, _per_channel(-zero))
    if (gain != 1).any():
        planes = nodes.add("Mul", planes, _per_channel(gain))
    return nodes.add("Gather", planes, [2, 1, 0], axis=1) if swaps else planes


def _wanted_order(pixels: PixelInput) -> str:
    return "bgr" if pixels.preprocessing.bgr else "rgb"


def _from_yuv(nodes: Nodes, pixels: PixelInput, frames: Value, order: str) -> Value:
    """As in OpenCV, luma below black counts as black, and each 2 x 2 block shares its chroma."""
    matrix = MATRICES[pixels.frame.matrix]
    black, neutral, _ = matrix.zero
    rows = matrix.to_rgb[::-1] if order == "bgr" else matrix.to_rgb
    luma, chroma = (nodes.add("Cast", planes, to=_FLOAT) for planes in yuv_planes(nodes, pixels, frames))
    if matrix.is_limited:
        luma = nodes.add("Relu", nodes.add("Add", luma, np.float32(-black)))
        luma = nodes.add("Mul", luma, np.float32(rows[0, 0]))
    if order != "gray":
        chroma = nodes.add("Add", chroma, np.float32(-neutral))
        weights = rows[:, 1:] if pixels.frame.format == "nv12" else rows[:, :0:-1]
        parts = (nodes.add("Mul", channels_of(nodes, chroma, i, 1), _per_channel(weights[:, i])) for i in (0, 1))
        modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        colour = nodes.add("Resize", nodes.add("Add", *parts), None, np.array([1, 1, 2, 2], np.float32), **modes)
        luma = nodes.add("Add", colour, luma)
    return nodes.add("Clip", luma, np.float32(0), np.float32(255))


def _fitted(nodes: Nodes, pixels: PixelInput, planes: Value, channels: int) -> Value:
    placement = pixels.placement
    if placement.resized != placement.source:
        averages = pixels.preprocessing.antialias and min(placement.scales) < 1
        as_pillow = {"antialias": 1, "exclude_outside": 1} if averages else {}
        sizes = [pixels.batch, channels, *placement.resized]
        planes = nodes.add("Resize", planes, None, None, sizes, mode="linear", **as_pillow)
    margins = np.array(placement.margins)
    if margins.min() < 0:
        cut = -margins.clip(max=0)
        planes = nodes.add("Slice", planes, cut[:2], placement.resized - cut[2:], [2, 3])
    return padded(nodes, planes, margins.clip(min=0).tolist(), np.array(LETTERBOX_GREY, np.float32))


def _per_channel(numbers: Array | tuple[float, ...]) -> Array:
    """Returns a scalar where one will do, since that needs no buffer."""
    array = np.asarray(numbers, np.float32)
    return array[:1].reshape(()) if (array == array[0]).all() else array.reshape(-1, 1, 1)
