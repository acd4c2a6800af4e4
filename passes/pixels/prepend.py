"""Makes a graph take frames of bytes in place of its pictures."""

from collections.abc import Sequence

import numpy as np
import onnx

from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.pictures.aipp import AFTER_AIPP_KEY
from onnx2cann.passes.pictures.aipp_mistakes import evident_mistakes
from onnx2cann.passes.pictures.axes import CHANNELS_LAST, channel_axis
from onnx2cann.passes.pictures.camera import Camera
from onnx2cann.passes.pictures.frame import size_text
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pixels.aipp import through_aipp
from onnx2cann.passes.pixels.described import decoded, prepared
from onnx2cann.passes.simplify.nodes import Nodes

PIXELS_OP = "Pixels"  # the type of the one node that the views show for all of the preprocessing


def take_pixels(graph: Graph, camera: Camera, input_names: Sequence[str]) -> None:
    """Each input keeps its name. `input_names` are all that the model declares, which an AIPP file counts."""
    types = {name: (x.dtype, x.static_shape or ()) for name, x in graph.inputs.items() if x.dtype is not None}
    graph.pixels = tuple(camera.pixel_inputs(graph.label, types, input_names))
    for pixels in graph.pixels:
        graph.nodes[:0] = _nodes_for(graph, pixels, camera.is_decoded)
        if camera.aipp and pixels.aipp:
            graph.notes += [f"{camera.aipp.label}: {mistake}" for mistake in evident_mistakes(pixels, pixels.aipp)]
    if camera.is_decoded:
        placement = graph.pixels[0].placement
        fitting = "" if placement.source == placement.extent else f", and fits it to {size_text(placement.extent)}"
        graph.metadata[AFTER_AIPP_KEY] = f"takes RGB from 0 to 255{fitting}"
    if camera.aipp:
        graph.notes += camera.aipp.warnings


def _nodes_for(graph: Graph, pixels: PixelInput, is_decoded: bool) -> list[Node]:
    own, frame = graph.inputs[pixels.name], pixels.frame
    if is_decoded:
        frames = Value(pixels.name, np.dtype(np.float32), (pixels.batch, frame.colours, *frame.size))
    else:
        frames = Value(pixels.name, np.dtype(np.uint8), pixels.bytes_shape)
    own.name = f"{pixels.name}/pixels"
    graph.inputs[pixels.name], graph.node_types[own.name] = frames, PIXELS_OP
    nodes = Nodes(Node(PIXELS_OP, [frames], [own], {}, (own.name,)))
    if pixels.aipp:
        planes = through_aipp(nodes, pixels, pixels.aipp, frames)
    elif is_decoded:
        planes = prepared(nodes, pixels, frames, "gray" if frame.colours == 1 else "rgb")
    else:
        planes = prepared(nodes, pixels, *decoded(nodes, pixels, frames))

    if pixels.dtype.kind in "iu":
        limits = np.iinfo(pixels.dtype)
        planes = nodes.add("Clip", nodes.add("Round", planes), np.float32(limits.min), np.float32(limits.max))
    if pixels.dtype != (np.float16 if pixels.aipp else np.float32):
        planes = nodes.add("Cast", planes, to=onnx.helper.np_dtype_to_tensor_dtype(pixels.dtype))
    if channel_axis(pixels.shape) == CHANNELS_LAST:
        planes = nodes.add("Transpose", planes, perm=(0, 2, 3, 1))
    if len(pixels.shape) == 3:
        planes = nodes.add("Squeeze", planes, [0])
    return nodes.giving([nodes.add("Identity", planes)])
