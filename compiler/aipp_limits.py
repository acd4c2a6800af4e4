"""The limits of AIPP that depend on the chip (ge/docs/zh/user_guides/atc_tools/AIPP/config_file_template.md)."""

from collections.abc import Sequence

from onnx2cann.errors import UnsupportedError
from onnx2cann.lowering.target.chips import F950, Chip
from onnx2cann.passes.pictures.aipp import Aipp
from onnx2cann.passes.pictures.pixel_input import PixelInput

# The manual allows 4096 on the 310B and later chips, but toolkit 8.1 refuses that on the 310B and the A2.
_MOST_PADDED_WIDTH = 1080


def require_within_limits(inputs: Sequence[PixelInput], label: str, chip: Chip) -> None:
    for pixels in inputs:
        if pixels.aipp and (limit := broken_limit(pixels.aipp, chip)):
            raise UnsupportedError(f"{label}: {limit}", "correct it, or let `export --pixels` write the file")


def broken_limit(aipp: Aipp, chip: Chip) -> str:
    """Returns the limit that the block breaks, or nothing."""
    if chip.family is F950:
        return ""
    if aipp.is_yuv and any(start % 2 for start in aipp.crop[:2]):
        return f"on the {chip.family.label}, a crop of YUV420SP must start at an even row and column"
    if aipp.padding:
        _, left, _, right = aipp.padding
        if (width := left + (aipp.crop or aipp.source)[-1] + right) > _MOST_PADDED_WIDTH:
            return f"on the {chip.family.label}, a padded picture is at most {_MOST_PADDED_WIDTH} wide, not {width}"
    return ""
