"""An input of a program that takes frames of bytes in place of the model's own tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx2cann.passes.arrays import Array, StaticShape
from onnx2cann.passes.pictures.aipp import Aipp
from onnx2cann.passes.pictures.axes import channel_axis, spatial_axes
from onnx2cann.passes.pictures.frame import Frame
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import Preprocessing, default_scale


@dataclass(frozen=True)
class PixelInput:
    name: str
    frame: Frame
    dtype: np.dtype[Any]  # of the model's own input
    shape: StaticShape
    preprocessing: Preprocessing  # what the model wants. An AIPP file may do something else
    placement: Placement  # of the frame's picture in the model's input
    aipp: Aipp | None = None  # a .cann file does not keep it

    @property
    def batch(self) -> int:
        return self.shape[0] if len(self.shape) == 4 else 1

    @property
    def channels(self) -> int:
        return self.shape[channel_axis(self.shape) or 0]

    @property
    def bytes_shape(self) -> StaticShape:
        return self.batch, *self.frame.shape

    @property
    def is_lossless(self) -> bool:
        """Whether the program gives the model exactly what it would get from the frame's picture."""
        if self.frame.is_yuv or self.frame.colours < self.channels or self.aipp:
            return False
        mixes_pixels = self.frame.colours != self.channels or self.placement.resized != self.frame.size
        return self.dtype.kind == "f" or not mixes_pixels  # either side may round a half up or down

    @property
    def zero_and_gain(self) -> tuple[Array, Array]:
        return self.preprocessing.zero_and_gain(self.channels, default_scale(self.dtype))

    @property
    def scales_and_offsets(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """For y and x: a coordinate of the stored frame, times its scale, plus its offset, is one of the model."""
        scales = self.placement.scales
        return scales, tuple(o - start * s for o, start, s in zip(self.placement.offsets, self.frame.corner, scales))

    def for_model(self, dtype: np.dtype[Any], shape: StaticShape, preprocessing: Preprocessing) -> "PixelInput":
        """Returns how the same frames reach another model, or the same one by another description."""
        preprocessing.require_fit_for_frames()
        placement = preprocessing.frame_placement(self.frame.size, tuple(shape[axis] for axis in spatial_axes(shape)))
        if placement == self.preprocessing.frame_placement(self.frame.size, self.placement.extent):
            placement = self.placement  # an AIPP file may pad other sides than the description would
        return replace(self, dtype=dtype, shape=shape, preprocessing=preprocessing, placement=placement)


def described(given: Preprocessing | None, inputs: Sequence[PixelInput]) -> Preprocessing:
    """Returns what the model wants: as the user says, or else as the program was compiled."""
    return given or (inputs[0].preprocessing if inputs else Preprocessing())
