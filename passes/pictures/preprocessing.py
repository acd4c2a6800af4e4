"""The one description of how a picture or a volume becomes a model's input."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from onnx2cann.errors import Error, did_you_mean, refuse
from onnx2cann.passes.arrays import Array, StaticShape
from onnx2cann.passes.pictures.placement import Placement

LETTERBOX_GREY = 114
DEFAULT_OVERLAP = 0.25
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_IMAGENET_CROP = 224 / 256


@dataclass(frozen=True)
class Preprocessing:
    """A picture is fitted to the input, and each pixel, from 0 to 255, becomes (pixel * scale - mean) / std."""

    letterbox: bool = False
    scale: float | None = None  # None: 1/255 for a picture in a float input, and otherwise 1
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    antialias: bool = True  # whether shrinking averages, as in Pillow, or only interpolates, as in OpenCV
    pads_at_end: bool = False  # whether a letterbox leaves the picture at the top left
    centre_crop: bool = False
    window: tuple[float, ...] = ()  # the raw intensities that become black and white
    spacing: tuple[float, ...] = ()  # of a volume's voxels after resampling, in the file's unit
    tile: bool = False  # whether a picture keeps its size, and the input slides over it
    overlap: float = DEFAULT_OVERLAP

    def __post_init__(self) -> None:
        if not all(map(isfinite, (self.scale or 0, *self.mean, *self.std))):
            refuse("--scale, --mean and --std", (self.scale, self.mean, self.std), "finite numbers")
        if self.scale == 0:
            refuse("--scale", self.scale, "a number other than 0")
        if self.window and not (len(self.window) == 2 and -np.inf < self.window[0] < self.window[1] < np.inf):
            refuse("--window", self.window, "the lowest and the highest intensity, as in -175,250")
        if len(self.spacing) not in (0, 1, 3) or not all(0 < size < np.inf for size in self.spacing):
            refuse("--spacing", self.spacing, "one voxel size, or one for each axis, as in 1.5,1.5,2")
        if not 0 <= self.overlap <= 0.9:
            refuse("--overlap", self.overlap, "a share from 0 to 0.9")

    @classmethod
    def of(cls, preset: str | None, **given: Any) -> "Preprocessing":
        """Returns the preset with what is given in its place. None stands for what is not given."""
        if preset is not None and str(preset).lower() not in PRESETS:
            raise Error(f"'{preset}' is not a preset", did_you_mean(preset, PRESETS))
        changes = {name: value for name, value in given.items() if value is not None}
        if "letterbox" in changes:
            changes["centre_crop"] = False
        return replace(cls() if preset is None else PRESETS[preset.lower()], **changes)

    def placement(self, source: StaticShape, extent: StaticShape) -> Placement:
        """Returns where a picture of that height and width goes in an input of this one."""
        if self.tile:
            return Placement.unchanged(source)
        sizes, offsets = extent, (0, 0)
        if self.letterbox:
            ratio = min(side / length for side, length in zip(extent, source))
            to_whole = int if self.pads_at_end else round
            sizes = tuple(max(1, to_whole(length * ratio)) for length in source)
            if not self.pads_at_end:
                offsets = (extent[0] - sizes[0]) // 2, (extent[1] - sizes[1]) // 2
        elif self.centre_crop:
            side = int(max(extent) / _IMAGENET_CROP)
            sizes = tuple(side * length // min(source) for length in source)
            offsets = -round((sizes[0] - extent[0]) / 2), -round((sizes[1] - extent[1]) / 2)
        return Placement(source, extent, tuple(size / length for size, length in zip(sizes, source)), offsets)

    def frame_placement(self, size: StaticShape, extent: StaticShape) -> Placement:
        """A frame of the input's own size has been fitted by the application."""
        return Placement.unchanged(size) if size == extent else self.placement(size, extent)

    def windowed(self, intensities: Array) -> Array:
        """Returns the intensities within the window, from 0 to 1."""
        low, high = self.window
        return np.asarray(((intensities - low) / (high - low)).clip(0, 1))

    def require_fit_for_frames(self) -> None:
        if self.tile or self.window or self.spacing:
            cause = "--tile, --window and --spacing do not apply to a camera's bytes"
            raise Error(cause, "leave them out, or compile without --pixels")

    def require_channels(self, channels: int) -> None:
        counts_fit = len(self.mean) in (1, channels) and len(self.std) in (1, channels)
        if not counts_fit or 0 in self.std:
            cause = f"the mean {self.mean} and deviation {self.std} do not suit {channels} channels"
            raise Error(cause, f"give 1 or {channels} numbers for each, and no deviation of 0")

    def normalised(self, pixels: Array, default_scale: float) -> Array:
        """Returns the pixels, which have their channels last, after scaling and normalising."""
        self.require_channels(pixels.shape[-1])
        return np.asarray((pixels * (self.scale or default_scale) - self.mean) / self.std)

    def zero_and_gain(self, channels: int, default_scale: float) -> tuple[Array, Array]:
        """Restates the normalising as (pixel - zero) * gain, for each of the model's channels."""
        self.require_channels(channels)
        scale = np.full(channels, self.scale or default_scale)
        return self.mean / scale, scale / self.std


def default_scale(dtype: np.dtype[Any]) -> float:
    """Returns the scale of a picture's pixels in an input of this type, unless the user gives one."""
    return 1 if dtype.kind in "iu" else 1 / 255


PRESETS = {
    "ultralytics": Preprocessing(letterbox=True, antialias=False),
    "yolox": Preprocessing(letterbox=True, scale=1, bgr=True, antialias=False, pads_at_end=True),
    "imagenet": Preprocessing(mean=IMAGENET_MEAN, std=IMAGENET_STD, centre_crop=True),
}
