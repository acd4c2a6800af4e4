"""The stored form of an input that takes a camera's bytes."""

from collections.abc import Mapping
from dataclasses import asdict
from math import isfinite
from operator import index
from typing import Any

from onnx2cann.compiler.store.layout import DTYPES
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import U8
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.passes.pictures.axes import spatial_axes
from onnx2cann.passes.pictures.frame import MAX_SIDE, Frame
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import Preprocessing

_SWITCHES = ("letterbox", "bgr", "antialias", "pads_at_end", "centre_crop")


def pixels_to_json(pixels: PixelInput) -> dict[str, Any]:
    return {
        "input": pixels.name,
        "frame": asdict(pixels.frame),
        "dtype": pixels.dtype.name,
        "shape": pixels.shape,
        "scales": list(map(float, pixels.placement.scales)),
        "offsets": pixels.placement.offsets,
        "preprocessing": {key: getattr(pixels.preprocessing, key) for key in (*_SWITCHES, "scale", "mean", "std")},
    }


def pixels_from_json(item: Any, inputs: Mapping[str, Tensor]) -> PixelInput:
    stored, described, shape = item["frame"], item["preprocessing"], tuple(map(index, item["shape"]))
    try:
        frame = Frame(
            stored["format"], _pair(stored["stored"]), _pair(stored["size"]), _pair(stored["corner"]), stored["matrix"]
        )
        preprocessing = Preprocessing(
            **{key: bool(described[key]) for key in _SWITCHES},  # type: ignore[arg-type]
            scale=None if described["scale"] is None else float(described["scale"]),
            mean=tuple(map(float, described["mean"])),
            std=tuple(map(float, described["std"])),
        )
    except Error as error:
        raise ValueError(error.cause) from None
    scale_y, scale_x = map(float, item["scales"])
    extent = _pair([shape[axis] for axis in spatial_axes(shape)])
    placement = Placement(frame.size, extent, (scale_y, scale_x), _pair(item["offsets"]))
    pixels = PixelInput(item["input"], frame, DTYPES[item["dtype"]], shape, preprocessing, placement)
    x = inputs[pixels.name]
    is_sane = isfinite(scale_y + scale_x) and all(0 < side <= 4 * MAX_SIDE for side in (*extent, *placement.resized))
    if not is_sane or (x.dtype, x.shape) != (U8, pixels.bytes_shape):
        raise ValueError(f"the frames do not fit the input '{pixels.name}'")
    return pixels


def _pair(item: Any) -> tuple[int, int]:
    first, second = map(index, item)
    return first, second
