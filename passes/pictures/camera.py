"""What the user says of the frames, and the inputs of a model that then take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from onnx2cann.errors import Error
from onnx2cann.passes.arrays import StaticShape
from onnx2cann.passes.pictures.aipp import PIXEL_FORMATS, Aipp
from onnx2cann.passes.pictures.aipp_file import AippFile
from onnx2cann.passes.pictures.axes import CHANNELS_FIRST, channel_axis, spatial_axes
from onnx2cann.passes.pictures.colour import DEFAULT_MATRIX
from onnx2cann.passes.pictures.frame import YUV_FORMATS, Frame, size_text
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import Preprocessing

Types = Mapping[str, tuple[np.dtype[Any], StaticShape]]


@dataclass(frozen=True)
class Camera:
    """Each pair is a height and a width, and is empty if it is not given."""

    format: str | None
    size: StaticShape = ()
    stored: StaticShape = ()
    matrix: str | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    aipp: AippFile | None = None
    is_decoded: bool = False  # whether AIPP turns the bytes into planes of RGB, ahead of the graph

    def __post_init__(self) -> None:
        self.preprocessing.require_fit_for_frames()
        if self.aipp and (self.size or self.stored):
            raise Error(f"{self.aipp.label} gives the frame's size itself", "leave out --frame and --frame-stride")
        if self.matrix and self.format not in (None, *YUV_FORMATS):
            raise Error(f"--color-matrix does not apply to {self.format} pixels", "leave it out, or take nv12 or nv21")

    def pixel_inputs(self, label: str, types: Types, input_names: Sequence[str]) -> list[PixelInput]:
        """`types` has the inputs that the graph reads, and `input_names` all that the model declares."""
        if self.aipp:
            return [self._through_aipp(block, self.aipp, label, types, input_names) for block in self.aipp.blocks]
        pictures = {name: type for name, type in types.items() if channel_axis(type[1])}
        if not pictures:
            shapes = ", ".join(f"'{name}' is {list(shape)}" for name, (_, shape) in types.items())
            raise Error(f"no input of {label} is a picture of 1 or 3 channels: {shapes}", "leave out --pixels")
        # A stereo pair has two such inputs. A mask beside a picture is smaller, and stays as it is.
        largest = max((shape for _, shape in pictures.values()), key=prod)
        return [self._described(name, dtype, shape) for name, (dtype, shape) in pictures.items() if shape == largest]

    def _described(self, name: str, dtype: np.dtype[Any], shape: StaticShape) -> PixelInput:
        extent = tuple(shape[axis] for axis in spatial_axes(shape))
        size = self.size or extent
        stored = (size[0], *self.stored) if len(self.stored) == 1 else self.stored or size  # a width keeps the rows
        frame = Frame(str(self.format), stored, size, matrix=self.matrix or DEFAULT_MATRIX)
        return PixelInput(
            name, frame, dtype, shape, self.preprocessing, self.preprocessing.frame_placement(size, extent)
        )

    def _through_aipp(self, aipp: Aipp, file: AippFile, label: str, types: Types, names: Sequence[str]) -> PixelInput:
        if aipp.input_rank >= len(names) or names[aipp.input_rank] not in types:
            cause = f"{file.label}: related_input_rank is {aipp.input_rank}, and {label} reads no such input"
            raise Error(cause, f"count from 0 among {list(names)}")
        name = names[aipp.input_rank]
        dtype, shape = types[name]
        if len(shape) != 4 or not channel_axis(shape) or dtype.kind != "f":
            cause = f"{file.label}: the input '{name}' is {dtype}{list(shape)}, not a batch of float pictures"
            raise Error(cause, "point related_input_rank at the picture, or use --pixels in place of the file")
        formats = PIXEL_FORMATS[aipp.input_format]
        format = self.format or (file.pixels if file.pixels in formats else formats[0])
        if format not in formats:
            cause = f"{file.label} reads {aipp.input_format}, which {format} pixels are not"
            raise Error(cause, f"correct its input_format, or give --pixels {' or '.join(formats)}")
        if shape[channel_axis(shape) or CHANNELS_FIRST] > len(aipp.channel_order):
            raise Error(f"{file.label} gives one channel, and the input '{name}' has 3", "correct its input_format")

        extent = tuple(shape[axis] for axis in spatial_axes(shape))
        stored = tuple(side or own for side, own in zip(aipp.source, extent))
        size = tuple(side or own for side, own in zip(aipp.crop[2:], extent)) if aipp.crop else stored
        top, left, bottom, right = aipp.padding or (0, 0, 0, 0)
        result = (top + size[0] + bottom, left + size[1] + right)
        if result != extent:
            raise Error(
                f"{file.label} gives pictures of {size_text(result)}, and the input '{name}' takes {size_text(extent)}",
                "AIPP does not resize: correct the sizes. If `export` wrote the file, give its model.onnx as the model "
                "and yours with --reference",
            )
        try:
            frame = Frame(format, stored, size, aipp.crop[:2] or (0, 0), self.matrix or file.matrix or DEFAULT_MATRIX)
        except Error as error:
            raise Error(f"{file.label}: {error.cause}", "correct its sizes, or the flags that go with it") from None
        return PixelInput(
            name, frame, dtype, shape, self.preprocessing, Placement(size, extent, (1, 1), (top, left)), aipp
        )
