"""Shares the preprocessing between AIPP and the ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnx2cann.compiler.aipp_limits import broken_limit, require_within_limits
from onnx2cann.compiler.atc.script import shape_flags
from onnx2cann.compiler.options import Options
from onnx2cann.errors import UnsupportedError
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.tensor import TensorType
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.graph import Graph
from onnx2cann.passes.pictures.aipp import MATRIX_UNIT, MAX_PADDING, MAX_SOURCE_SIDE, PIXEL_FORMATS, Aipp
from onnx2cann.passes.pictures.aipp_file import aipp_text
from onnx2cann.passes.pictures.axes import CHANNELS_FIRST, channel_axis
from onnx2cann.passes.pictures.colour import MATRICES
from onnx2cann.passes.pictures.frame import size_text
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.preprocessing import LETTERBOX_GREY

_FLOAT16 = np.finfo(np.float16)


@dataclass(frozen=True)
class Split:
    options: Options  # for the ONNX file, which has the steps that AIPP lacks
    aipp: str = ""  # the text of aipp.cfg
    note: str = ""

    @property
    def model_prepares(self) -> bool:
        return bool(self.options.pixels)


def split_preprocessing(graphs: Sequence[Graph], options: Options, chip: Chip) -> Split:
    """AIPP does it all, or else only decodes the bytes. `graphs` take the frames, and are none without a camera."""
    plain = replace(options, pixels=None, frame=(), frame_stride=(), color_matrix=None, aipp=None)
    if not graphs:
        return Split(plain)
    inputs, names = graphs[0].pixels, list(graphs[0].inputs)
    if options.aipp:
        require_within_limits(inputs, str(options.aipp), chip)
        _require_that_atc_takes(graphs, str(options.aipp))
        blocks = [replace(x.aipp, input_rank=names.index(x.name)) for x in inputs if x.aipp]
        return Split(plain, aipp_text(blocks, inputs[0].frame), f"aipp.cfg has the settings of {options.aipp}")

    sizes_vary = any(graph.pixels[0].frame != inputs[0].frame for graph in graphs)
    if reason := _why_not_decoded(graphs, options, sizes_vary):
        _require_no_echo(graphs[0])
        return Split(options, note=f"AIPP {reason}, so model.onnx takes the bytes and prepares them itself")
    decoding = [_decoding(x, names.index(x.name), sizes_vary) for x in inputs]
    whole = [_with_the_rest(block, x) for block, x in zip(decoding, inputs)]
    if reason := next(filter(None, (_why_not_whole(x, block, chip) for x, block in zip(inputs, whole))), ""):
        _require_no_echo(graphs[0])
        note = f"AIPP {reason}, so it only decodes the bytes, and model.onnx does the rest"
        return Split(replace(options, decoded_by_aipp=True), aipp_text(decoding, inputs[0].frame), note)
    return Split(plain, aipp_text(whole, inputs[0].frame), "AIPP does all of the preprocessing, as aipp.cfg says")


def _require_that_atc_takes(graphs: Sequence[Graph], label: str) -> None:
    next_step = "give --pixels in place of the file, and `export` works around that"
    for pixels in graphs[0].pixels:
        if channel_axis(pixels.shape) != CHANNELS_FIRST:
            cause = f"{label}: for an ONNX model AIPP gives NCHW, and the input '{pixels.name}' has its channels last"
            raise UnsupportedError(cause, next_step)
    if _needs_dynamic_dims(graphs):
        raise UnsupportedError(f"{label}: AIPP does not go with --dynamic_dims, which these shapes need", next_step)


def _require_no_echo(graph: Graph) -> None:
    for pixels in graph.pixels:
        if pixels.name in graph.outputs:
            cause = f"the input '{pixels.name}' is also an output, and model.onnx needs that name for the frames"
            raise UnsupportedError(cause, "choose the other outputs with --out-nodes")


def _needs_dynamic_dims(graphs: Sequence[Graph]) -> bool:
    """Whether ATC needs that flag for the gears, with each picture as the planes that AIPP gives."""
    types = []
    for graph in graphs:
        shapes = {name: x.static_shape or () for name, x in graph.inputs.items()}
        shapes |= {x.name: (x.batch, x.frame.colours, *x.frame.size) for x in graph.pixels}
        types.append({name: TensorType(F32, shape) for name, shape in shapes.items()})
    return any(flag.startswith("--dynamic_dims") for flag in shape_flags(types))


def _why_not_decoded(graphs: Sequence[Graph], options: Options, sizes_vary: bool) -> str:
    if any(max(graph.pixels[0].frame.stored) > MAX_SOURCE_SIDE for graph in graphs):
        return f"takes at most {MAX_SOURCE_SIDE} pixels a side"
    if _needs_dynamic_dims(graphs):
        return "does not go with ATC's --dynamic_dims"
    if sizes_vary and options.frame_stride:
        return "cannot crop frames of several sizes"
    return ""


def _why_not_whole(pixels: PixelInput, whole: Aipp, chip: Chip) -> str:
    placement, (zero, gain) = pixels.placement, pixels.zero_and_gain
    if placement.resized != placement.source:
        return f"cannot resize {size_text(placement.source)} to {size_text(placement.resized)}"
    if not 0 <= min(placement.margins) <= max(placement.margins) <= MAX_PADDING:
        return f"pads by 0 to {MAX_PADDING} pixels, and the frame needs {max(placement.margins, key=abs)}"
    if any(placement.margins) and np.ptp((LETTERBOX_GREY - zero) * gain):
        return "pads all channels with one value"
    if zero.min() < 0 or zero.max() > 255:
        return f"subtracts a mean from 0 to 255, not {zero.min() if zero.min() < 0 else zero.max():.4g}"
    if abs(gain).min() < _FLOAT16.smallest_normal or abs(gain).max() > _FLOAT16.max / 255:
        return "computes in float16, which cannot hold this scale"
    if pixels.channels != pixels.frame.colours:
        return f"gives {pixels.frame.colours} channels here, and the model takes {pixels.channels}"
    if len(pixels.shape) != 4 or channel_axis(pixels.shape) != CHANNELS_FIRST or pixels.dtype.kind != "f":
        return f"gives float NCHW, and the model takes {pixels.dtype}{list(pixels.shape)}"
    limit = broken_limit(whole, chip)
    return limit and f"is limited: {limit}"


def _decoding(pixels: PixelInput, input_rank: int, sizes_vary: bool) -> Aipp:
    """Returns the block that gives RGB from 0 to 255."""
    frame = pixels.frame
    matrix = MATRICES[frame.matrix]
    return Aipp(
        next(name for name, formats in PIXEL_FORMATS.items() if frame.format in formats),
        input_rank,
        source=(0, 0) if sizes_vary else frame.stored,
        swaps_rb_or_uv=frame.format == "nv21" or "bgr" in frame.format,
        skips_first_byte=frame.format.startswith("x"),
        crop=() if frame.size == frame.stored else (*frame.corner, *frame.size),
        matrix=tuple((matrix.to_rgb * MATRIX_UNIT).round().astype(int).ravel().tolist()) if frame.is_yuv else (),
        input_bias=matrix.zero if frame.is_yuv else (0, 0, 0),
    )


def _with_the_rest(aipp: Aipp, pixels: PixelInput) -> Aipp:
    if pixels.preprocessing.bgr and aipp.is_yuv:  # the switch would swap U and V
        aipp = replace(aipp, matrix=(*aipp.matrix[6:], *aipp.matrix[3:6], *aipp.matrix[:3]))
    elif pixels.preprocessing.bgr and pixels.channels == 3:
        aipp = replace(aipp, swaps_rb_or_uv=not aipp.swaps_rb_or_uv)
    zero, gain = pixels.zero_and_gain
    mean = np.floor(zero.round(6)).astype(int)  # the fraction alone loses less in float16 than the whole mean would
    margins = pixels.placement.margins
    return replace(
        aipp,
        mean=tuple(mean.tolist()),
        minimum=tuple((zero.round(6) - mean).round(6).tolist()),
        gain=tuple(gain.tolist()),
        padding=margins if any(margins) else (),
        padding_value=float((LETTERBOX_GREY - zero[0]) * gain[0]),
    )
