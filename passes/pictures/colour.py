"""The four matrices between YUV and RGB."""

from typing import NamedTuple

import numpy as np

from onnx2cann.passes.arrays import Array

NEUTRAL_CHROMA = 128
GREY_WEIGHTS = (0.299, 0.587, 0.114)  # of red, green and blue, as in Pillow and OpenCV


class ColourMatrix(NamedTuple):
    red_weight: float  # in the luma
    blue_weight: float
    is_limited: bool  # whether luma runs from 16 to 235 and chroma from 16 to 240

    @property
    def zero(self) -> tuple[int, int, int]:
        """The Y, U and V of black."""
        return 16 if self.is_limited else 0, NEUTRAL_CHROMA, NEUTRAL_CHROMA

    @property
    def to_rgb(self) -> Array:
        """Its rows give R, G and B from Y, U and V, less their zero."""
        red, blue = self.red_weight, self.blue_weight
        green = 1 - red - blue
        from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
        rows = np.array([[1, 0, from_v], [1, -from_u * blue / green, -from_v * red / green], [1, from_u, 0]])
        return rows * (255 / 219, 255 / 224, 255 / 224) if self.is_limited else rows


MATRICES = {
    "bt601": ColourMatrix(0.299, 0.114, is_limited=True),
    "bt601-full": ColourMatrix(0.299, 0.114, is_limited=False),
    "bt709": ColourMatrix(0.2126, 0.0722, is_limited=True),
    "bt709-full": ColourMatrix(0.2126, 0.0722, is_limited=False),
}
DEFAULT_MATRIX = "bt601"  # OpenCV's
