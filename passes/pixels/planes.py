"""Takes the bytes of frames apart into planes: batch x channels x height x width."""

from collections.abc import Sequence

from onnx2cann.passes.graph import Array, Value
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.simplify.nodes import Nodes


def interleaved_planes(nodes: Nodes, pixels: PixelInput, frames: Value, first: int, count: int) -> Value:
    """Returns `count` of the bytes of each of the picture's pixels, as uint8."""
    planes = in_region(nodes, pixels, nodes.add("Transpose", frames, perm=(0, 3, 1, 2)))
    return planes if count == pixels.frame.shape[2] else channels_of(nodes, planes, first, count)


def yuv_planes(nodes: Nodes, pixels: PixelInput, frames: Value) -> tuple[Value, Value]:
    """Returns the luma, and the two planes of chroma at half size, as uint8. They cover the whole stored frame."""
    height, width = pixels.frame.stored
    luma = nodes.add("Slice", frames, [0], [height], [1])
    pairs = nodes.add("Slice", frames, [height], [height * 3 // 2], [1])
    pairs = nodes.add("Reshape", pairs, [pixels.batch, height // 2, width // 2, 2])
    return nodes.add("Unsqueeze", luma, [1]), nodes.add("Transpose", pairs, perm=(0, 3, 1, 2))


def channels_of(nodes: Nodes, planes: Value, first: int, count: int) -> Value:
    return nodes.add("Slice", planes, [first], [first + count], [1])


def in_region(nodes: Nodes, pixels: PixelInput, planes: Value) -> Value:
    """Cuts off the padding of a stored frame."""
    frame = pixels.frame
    if frame.size == frame.stored:
        return planes
    return nodes.add("Slice", planes, list(frame.corner), [part.stop for part in frame.region], [2, 3])


def padded(nodes: Nodes, planes: Value, margins: Sequence[int], fill: Array) -> Value:
    top, left, bottom, right = margins
    if not any(margins):
        return planes
    return nodes.add("Pad", planes, [0, 0, top, left, 0, 0, bottom, right], Value.constant("pixels.fill", fill))
