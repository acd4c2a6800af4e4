"""The nodes that compute what AIPP does, in its own arithmetic (ops-cv/image/aipp/op_kernel/arch35)."""

from functools import reduce

import numpy as np
import onnx

from onnx2cann.passes.graph import Array, Value
from onnx2cann.passes.pictures.aipp import MATRIX_UNIT, Aipp
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pixels.planes import channels_of, in_region, interleaved_planes, padded, yuv_planes
from onnx2cann.passes.simplify.nodes import Nodes

_INT32, _FLOAT16 = onnx.TensorProto.INT32, onnx.TensorProto.FLOAT16


def through_aipp(nodes: Nodes, pixels: PixelInput, aipp: Aipp, frames: Value) -> Value:
    """Returns float16 planes. The colours are converted in integers, and the padding is not normalised."""
    count = pixels.channels
    channels = _channels(nodes, pixels, aipp, frames)
    planes = _converted(nodes, aipp, channels, count) if aipp.matrix else nodes.add("Concat", *channels[:count], axis=1)
    if any(aipp.mean[:count]):
        planes = nodes.add("Sub", planes, _column(aipp.mean[:count], np.int32))
    planes = nodes.add("Cast", planes, to=_FLOAT16)
    if any(aipp.minimum[:count]):
        planes = nodes.add("Sub", planes, _column(aipp.minimum[:count], np.float16))
    planes = nodes.add("Mul", planes, _column(aipp.gain[:count], np.float16))
    return padded(nodes, planes, aipp.padding or (0, 0, 0, 0), np.array(aipp.padding_value, np.float16))


def _channels(nodes: Nodes, pixels: PixelInput, aipp: Aipp, frames: Value) -> list[Value]:
    """Returns an int32 plane for each channel, after the swaps and the crop."""
    if aipp.is_yuv:
        height, width = pixels.frame.stored
        luma, chroma = (nodes.add("Cast", planes, to=_INT32) for planes in yuv_planes(nodes, pixels, frames))
        blocks = nodes.add("Expand", nodes.add("Unsqueeze", chroma, [3, 5]), [1, 1, 1, 2, 1, 2])
        chroma = nodes.add("Reshape", blocks, [pixels.batch, 2, height, width])
        planes = in_region(nodes, pixels, nodes.add("Concat", luma, chroma, axis=1))
    else:
        planes = nodes.add("Cast", interleaved_planes(nodes, pixels, frames, 0, pixels.frame.shape[2]), to=_INT32)
    return [channels_of(nodes, planes, index, 1) for index in aipp.channel_order]


def _converted(nodes: Nodes, aipp: Aipp, channels: list[Value], count: int) -> Value:
    matrix = np.reshape(aipp.matrix, (3, 3))[:count]
    # The biases and the half for rounding join the sum, which is clipped first so that the division rounds down.
    constant = MATRIX_UNIT * np.array(aipp.output_bias[:count]) + MATRIX_UNIT // 2 - matrix @ aipp.input_bias
    terms = [nodes.add("Mul", plane, _column(column, np.int32)) for plane, column in zip(channels, matrix.T)]
    total = nodes.add("Add", reduce(lambda a, b: nodes.add("Add", a, b), terms), _column(constant, np.int32))
    total = nodes.add("Clip", total, np.int32(0), np.int32(256 * MATRIX_UNIT - 1))
    return nodes.add("Div", total, np.int32(MATRIX_UNIT))


def _column(numbers: Array | tuple[float, ...], dtype: type) -> Array:
    return np.array(numbers, dtype).reshape(-1, 1, 1)
