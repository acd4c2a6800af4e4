"""How a camera or a decoder lays a picture out in bytes."""

from dataclasses import dataclass

from onnx2cann.errors import Error, did_you_mean
from onnx2cann.passes.arrays import StaticShape
from onnx2cann.passes.pictures.colour import DEFAULT_MATRIX, MATRICES

MAX_SIDE = 16384
# The letters of an interleaved format name the bytes of a pixel, and x is one that is skipped.
INTERLEAVED = ("rgb", "bgr", "rgbx", "bgrx", "xrgb", "xbgr")
YUV_FORMATS = ("nv12", "nv21")
FORMATS = (*INTERLEAVED, "gray", *YUV_FORMATS)


@dataclass(frozen=True)
class Frame:
    """Each pair is a height and a width."""

    format: str
    stored: StaticShape  # with the padding of its rows and columns
    size: StaticShape  # of the picture within that
    corner: StaticShape = (0, 0)  # at which the picture starts
    matrix: str = DEFAULT_MATRIX

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise Error(f"'{self.format}' is not a format of pixels", did_you_mean(self.format, FORMATS))
        if self.matrix not in MATRICES:
            raise Error(f"'{self.matrix}' is not a colour matrix", f"choose from {', '.join(MATRICES)}")
        if not all(0 < side <= MAX_SIDE for side in (*self.stored, *self.size)):
            raise Error(f"a frame cannot be {size_text(self.stored)}", f"give sides from 1 to {MAX_SIDE}")
        if any(not 0 <= start <= whole - side for start, side, whole in zip(self.corner, self.size, self.stored)):
            cause = f"a picture of {size_text(self.size)} does not fit a stored frame of {size_text(self.stored)}"
            raise Error(cause, "give --frame-stride as the pixels in a stored row, and then the stored rows")
        if self.is_yuv and any(side % 2 for side in self.stored):
            cause = f"an {self.format.upper()} frame has even sides, and this one would be {size_text(self.stored)}"
            raise Error(cause, "give the camera's own size with --frame, or the padded one with --frame-stride")

    @property
    def is_yuv(self) -> bool:
        return self.format in YUV_FORMATS

    @property
    def colours(self) -> int:
        return 1 if self.format == "gray" else 3

    @property
    def shape(self) -> StaticShape:
        """Of the bytes of one frame."""
        height, width = self.stored
        if self.is_yuv:
            return height * 3 // 2, width
        return height, width, 1 if self.format == "gray" else len(self.format)

    @property
    def region(self) -> tuple[slice, ...]:
        """The picture's rows and columns."""
        return tuple(slice(start, start + side) for start, side in zip(self.corner, self.size))


def size_text(height_and_width: StaticShape) -> str:
    """Returns a size as people say it, with the width first: 1920x1080."""
    return "x".join(map(str, height_and_width[::-1]))
