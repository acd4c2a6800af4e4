"""What the oracle is fed, and what an AIPP file should do, when our side takes a camera's bytes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from onnx2cann.compiler.compare.run.reference import Reference
from onnx2cann.passes.arrays import StaticShape
from onnx2cann.passes.pictures.aipp import AFTER_AIPP_KEY
from onnx2cann.passes.pictures.aipp_mistakes import differences
from onnx2cann.passes.pictures.axes import CHANNELS_FIRST, channel_axis
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.preprocessing import Preprocessing
from onnx2cann.passes.read.load import ModelFile


def for_the_oracle(pixels: PixelInput, wanted: Preprocessing, model: ModelFile, reference: Reference) -> PixelInput:
    """A reference may take another size or layout than the model, such as one that `export` has made resize frames."""
    dtype, declared = reference.declared_input(pixels.name)
    fixed = tuple(length if isinstance(length, int) else -1 for length in declared or [None] * len(pixels.shape))
    extent = _extent_within(model) or pixels.placement.extent
    is_planar = (channel_axis(fixed) or channel_axis(pixels.shape)) == CHANNELS_FIRST
    ours = (pixels.batch, pixels.channels, *extent) if is_planar else (pixels.batch, *extent, pixels.channels)
    shape = tuple(own if theirs < 0 else theirs for theirs, own in zip(fixed, ours[-len(fixed) :]))
    return pixels.for_model(dtype, shape if channel_axis(shape) else pixels.shape, _wanted_by(reference.model, wanted))


def aipp_differences(inputs: Sequence[PixelInput], wanted: Preprocessing, model: ModelFile) -> list[str]:
    wanted = _wanted_by(model, wanted)
    found = (cause for x in inputs if x.aipp for cause in differences(replace(x, preprocessing=wanted), x.aipp))
    return list(dict.fromkeys(found))


def _wanted_by(model: ModelFile, wanted: Preprocessing) -> Preprocessing:
    """A model that `export` wrote may finish the preprocessing itself, and then wants plain RGB."""
    return replace(wanted, scale=1, mean=(0,), std=(1,), bgr=False) if _after_aipp(model) else wanted


def _extent_within(model: ModelFile) -> StaticShape:
    """Returns the height and width to which such a model fits its frames, or nothing if it keeps their size."""
    size = re.search(r"fits it to ([1-9]\d{0,4})x([1-9]\d{0,4})$", _after_aipp(model))
    return (int(size[2]), int(size[1])) if size else ()


def _after_aipp(model: ModelFile) -> str:
    return next((entry.value for entry in model.proto.metadata_props if entry.key == AFTER_AIPP_KEY), "")
