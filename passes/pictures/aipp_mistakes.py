"""Names the known mistakes in an AIPP block: those that show by themselves, and those against the model's wishes."""

from collections.abc import Iterator

import numpy as np

from onnx2cann.passes.arrays import Array
from onnx2cann.passes.pictures.aipp import MATRIX_UNIT, Aipp
from onnx2cann.passes.pictures.axes import CHANNELS_LAST, channel_axis
from onnx2cann.passes.pictures.colour import GREY_WEIGHTS, MATRICES
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.preprocessing import LETTERBOX_GREY

_ROUNDING = 3 / MATRIX_UNIT  # by how much published matrices differ from the exact ones
_ROW_ALIGNMENT = 16


def evident_mistakes(pixels: PixelInput, aipp: Aipp) -> Iterator[str]:
    """These need no knowledge of how the model was trained."""
    gain, zero = np.array(aipp.gain[: pixels.channels]), np.add(aipp.mean, aipp.minimum)[: pixels.channels]
    if channel_axis(pixels.shape) == CHANNELS_LAST:
        yield f"for an ONNX model AIPP gives NCHW, and '{pixels.name}' has its channels last"
    if pixels.channels == 3 and aipp.is_yuv and not aipp.matrix:
        yield "csc_switch is not true, so YUV reaches the model"
    if pixels.channels == 3 and not aipp.is_yuv and aipp.matrix:
        yield "csc_switch is true for RGB bytes, so other colours than theirs reach the model"
    if ((gain > 0.1) & (gain != 1)).any():
        yield f"var_reci_chn is {_numbers(gain)}: it multiplies pixels from 0 to 255, so it should be 1 / (255 * std)"
    if ((zero > 0) & (zero < 1)).any():
        yield f"the mean is {_numbers(zero)}: AIPP takes it from pixels from 0 to 255, so it should be 255 * mean"
    if len(set(gain == 1)) > 1:
        yield "var_reci_chn is left at 1 for some channels only"
    if aipp.padding and abs(aipp.padding_value) > 255 * abs(gain).max():
        yield f"padding_value is {aipp.padding_value:g}: it is not normalised, so grey 114 scaled by 1/255 is 0.447"
    if aipp.is_yuv and pixels.frame.stored[1] % _ROW_ALIGNMENT:
        yield f"the chip's decoders pad rows to a multiple of {_ROW_ALIGNMENT}: give the padded width, and crop"


def differences(pixels: PixelInput, aipp: Aipp) -> Iterator[str]:
    """Holds the block against --pixels, --color-matrix and the description of what the model wants."""
    if cause := _colour_difference(pixels, aipp):
        yield cause
    zero, gain = pixels.zero_and_gain
    own_zero, own_gain = np.add(aipp.mean, aipp.minimum)[: len(zero)], np.array(aipp.gain[: len(zero)])
    if not np.allclose(own_zero, zero, rtol=0, atol=1):
        yield f"it subtracts a mean of {_numbers(own_zero)}, where the model's is {_numbers(zero)}"
    if not np.allclose(own_gain, gain, rtol=0.01, atol=0):
        yield f"it scales by {_numbers(own_gain)}, where the model wants {_numbers(gain)}"
    grey = (LETTERBOX_GREY - zero) * gain
    if any(aipp.padding) and not np.allclose(grey, aipp.padding_value, rtol=0, atol=abs(gain).max()):
        yield f"it pads with {aipp.padding_value:g}, where a letterbox has {_numbers(grey)}"


def _colour_difference(pixels: PixelInput, aipp: Aipp) -> str:
    frame, channels = pixels.frame, pixels.channels
    if frame.format == "gray":
        return ""
    # Each matrix gives the model's channels from the bytes of a pixel.
    conversion = np.reshape(aipp.matrix, (3, 3)) / MATRIX_UNIT if aipp.matrix else np.eye(3)
    own = (conversion @ np.eye(3 if frame.is_yuv else len(frame.format))[aipp.channel_order])[:channels]
    in_order = np.eye(3)[::-1] if pixels.preprocessing.bgr else np.eye(3)
    to_model = np.array([GREY_WEIGHTS]) if channels == 1 else in_order
    colours = "BGR" if pixels.preprocessing.bgr else "RGB"
    order = f"--pixels {frame.format} and a model that wants {'grey' if channels == 1 else colours}"
    if not frame.is_yuv:
        wanted = to_model @ np.eye(len(frame.format))[[frame.format.index(letter) for letter in "rgb"]]
        if _same(own, wanted):
            return ""
        if _same(own[::-1], wanted):
            return (
                f"red and blue are swapped, for {order}: turn rbuv_swap_switch {'off' if aipp.swaps_rb_or_uv else 'on'}"
            )
        return f"it gives other colours than the frame's, for {order}: check csc_switch and ax_swap_switch"

    own = own[:, [0, 2, 1]] if frame.format == "nv21" else own
    for name in sorted(MATRICES, key=lambda name: name != frame.matrix):
        wanted = to_model @ MATRICES[name].to_rgb
        if _same(own, wanted) and name != frame.matrix:
            return f"its matrix is {name}, and the frames are taken to be --color-matrix {frame.matrix}"
        if _same(own, wanted):
            zero = MATRICES[name].zero
            return "" if aipp.input_bias == zero else f"input_bias is {aipp.input_bias}, where {name} has {zero}"
        if _same(own[::-1], wanted):
            return f"red and blue are swapped, for {order}: exchange the matrix's first and last rows"
        if _same(own[:, [0, 2, 1]], wanted):
            return f"U and V are swapped, and so red and blue, for {order}: only nv21 needs rbuv_swap_switch"
    return f"it does not turn YUV into the model's colours by any of {', '.join(MATRICES)}"


def _same(a: Array, b: Array) -> bool:
    return bool(np.allclose(a, b, rtol=0, atol=_ROUNDING))


def _numbers(values: Array) -> str:
    return ", ".join(f"{value:.4g}" for value in (values[:1] if len(set(values)) == 1 else values))
