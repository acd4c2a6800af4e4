"""One static `aipp_op` block, with ATC's defaults filled in."""

from dataclasses import dataclass

from onnx2cann.passes.arrays import StaticShape

MAX_SOURCE_SIDE = 4096
MAX_PADDING = 32
MATRIX_UNIT = 256
AFTER_AIPP_KEY = "onnx2cann.after_aipp"  # in the metadata of an exported model that finishes the preprocessing
YUV420SP, RGB888, XRGB8888, YUV400 = "YUV420SP_U8", "RGB888_U8", "XRGB8888_U8", "YUV400_U8"
# The formats of --pixels that each of AIPP's can hold. The first is what it takes them for with no switch set.
PIXEL_FORMATS = {
    YUV420SP: ("nv12", "nv21"),
    RGB888: ("rgb", "bgr"),
    XRGB8888: ("rgbx", "bgrx", "xrgb", "xbgr"),
    YUV400: ("gray",),
}


@dataclass(frozen=True)
class Aipp:
    """Its steps are in the order of these fields. A pair is a height and a width, and 0 stands for the model's."""

    input_format: str
    input_rank: int = 0
    source: StaticShape = (0, 0)
    swaps_rb_or_uv: bool = False
    skips_first_byte: bool = False
    crop: StaticShape = ()  # top, left, height and width
    matrix: tuple[int, ...] = ()  # row by row, in 256ths; empty if the colours are not converted
    input_bias: tuple[int, ...] = (0, 0, 0)
    output_bias: tuple[int, ...] = (0, 0, 0)
    mean: tuple[int, ...] = (0, 0, 0)
    minimum: tuple[float, ...] = (0, 0, 0)
    gain: tuple[float, ...] = (1, 1, 1)
    padding: StaticShape = ()  # top, left, bottom and right
    padding_value: float = 0

    @property
    def is_yuv(self) -> bool:
        return self.input_format == YUV420SP

    @property
    def channel_order(self) -> list[int]:
        """The bytes of a pixel that become its channels. For YUV420SP they count Y and then the pair."""
        if self.input_format == YUV400:
            return [0]
        if self.is_yuv:
            return [0, 2, 1] if self.swaps_rb_or_uv else [0, 1, 2]
        order = [1, 2, 3] if self.skips_first_byte and self.input_format == XRGB8888 else [0, 1, 2]
        return order[::-1] if self.swaps_rb_or_uv else order
