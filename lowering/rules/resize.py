"""Resize, and through it Upsample: the attributes become a table of taps for each axis.

Positions are computed in float32, as onnxruntime does, because the nearest sample can hang on their rounding.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axes, choose, size_list
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import as_length
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import NeedsConstant, Sizes
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, Undecided, always_empty, always_equal, are_static, same_shape, static
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.reference.taps import LINEAR, Taps, cubic
from onnx2cann.lowering.rules.resize_at_run_time import resize_at_run_time
from onnx2cann.lowering.rules.resize_strategies import resample
from onnx2cann.passes.traits import Traits

MAX_LENGTH = 2**24  # beyond it, float32 cannot tell positions apart
USUAL_CUBIC_COEFFICIENT = -0.75
TIE = 1e-6  # a position this near a half counts as a tie
CROP = "tf_crop_and_resize"


class Axis(NamedTuple):
    """An axis of `old` samples, of which the fractions `start` to `end` become `new` samples."""

    old: int
    new: int
    scale: np.float32
    start: np.float32 = np.float32(0)
    end: np.float32 = np.float32(1)

    @property
    def is_unchanged(self) -> bool:
        return bool(self.new == self.old and self.scale == 1 and self.start == 0 and self.end == 1)


def _half_pixel(j: Array, axis: Axis) -> Array:
    return (j + 0.5) / axis.scale - 0.5


def _half_pixel_symmetric(j: Array, axis: Axis) -> Array:
    offset = axis.old / 2 * (1 - axis.new / (axis.scale * axis.old))
    return (offset + _half_pixel(j.astype(float), axis)).astype(F32)


def _crop(j: Array, axis: Axis) -> Array:
    if axis.new == 1:
        return j + (axis.start + axis.end) / 2 * (axis.old - 1)
    return axis.start * (axis.old - 1) + j * (axis.end - axis.start) * (axis.old - 1) / (axis.new - 1)


# For each coordinate_transformation_mode, where in the input the output samples j lie.
_POSITIONS: dict[str, Callable[[Array, Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda j, axis: _half_pixel(j, axis) if axis.new > 1 else j,
    "align_corners": lambda j, axis: j * (axis.old - 1) / max(axis.new - 1, 1),
    "asymmetric": lambda j, axis: j / axis.scale,
    "tf_half_pixel_for_nn": lambda j, axis: (j + 0.5) / axis.scale,
    CROP: _crop,
}

# For each nearest_mode, the sample that is picked for a position.
_ROUNDINGS: dict[str, Callable[[Array, Axis], Array]] = {
    "round_prefer_floor": lambda position, _: np.ceil(position.astype(float) - 0.5 - TIE),
    "round_prefer_ceil": lambda position, _: np.floor(position.astype(float) + 0.5 + TIE),
    "floor": lambda position, _: np.floor(position),
    "ceil": lambda position, _: np.ceil(position),
    "simple": lambda position, axis: np.ceil(position) if axis.scale < 1 else np.floor(position),  # before opset 11
}

# For each keep_aspect_ratio_policy, which of the axes' scales they all take.
_COMMON_SCALES: dict[str, Callable[[Array], np.float32] | None] = {
    "stretch": None,
    "not_larger": np.min,
    "not_smaller": np.max,
}


@lowers("Resize", traits=Traits(coordinate_inputs=(1,)))
def resize(
    b: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Array | None = None,
    sizes: Sizes | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = USUAL_CUBIC_COEFFICIENT,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    filter = choose("mode", mode, {"nearest": None, "linear": LINEAR, "cubic": cubic(cubic_coeff_a)})
    locate = choose("coordinate_transformation_mode", coordinate_transformation_mode, _POSITIONS)
    if filter and x.dtype not in FLOATS:
        raise Decline(
            f"ONNX does not say how a {mode} resize rounds to {short_name(x.dtype)}, and runtimes differ",
            "cast to float32 before the Resize",
        )
    if antialias and not filter:
        raise Decline("antialias needs the mode linear or cubic")
    axes = checked_axes(axes or range(x.rank), x.rank)
    scale_of, size_of = _scales_and_sizes(axes, scales, sizes)
    crops = coordinate_transformation_mode == CROP
    axes_are_independent = not crops and (not size_of or keep_aspect_ratio_policy == "stretch")

    if axes_are_independent and not _is_static(x, scale_of, size_of):  # only axes that change need fixed lengths
        scale_of = {axis: scale for axis, scale in scale_of.items() if scale != 1}
        size_of = {axis: size for axis, size in size_of.items() if not always_equal(size, x.shape[axis])}
    if not _is_static(x, scale_of, size_of):
        is_unusual_cubic = mode == "cubic" and cubic_coeff_a != USUAL_CUBIC_COEFFICIENT
        if not axes_are_independent or antialias or exclude_outside or is_unusual_cubic:
            raise Undecided
        lengths = _run_time_lengths(b, x, scale_of, size_of)
        return resize_at_run_time(b, x, lengths, mode, coordinate_transformation_mode, nearest_mode)

    resized = _axes_from_sizes(x, size_of, keep_aspect_ratio_policy) if size_of else _axes_from_scales(x, scale_of)
    if crops:
        resized = _with_region(resized, roi)
    shape = [resized[index].new if index in resized else length for index, length in enumerate(x.shape)]
    if always_empty(shape):
        return b.constant(np.empty([static(length) for length in shape], x.dtype))

    tables: dict[int, Taps] = {}
    outside: dict[int, Array] = {}  # for each cropped axis, which output samples lie outside the input
    for index, axis in resized.items():
        if axis.is_unchanged:
            continue
        if axis.old == 0 or max(axis.old, axis.new) > MAX_LENGTH:
            raise Decline(f"a resized axis takes 1 to {MAX_LENGTH} samples, got {axis.old} to {axis.new}")
        positions = locate(np.arange(axis.new, dtype=F32), axis)
        if crops:
            outside[index] = (positions < 0) | (positions > axis.old - 1)
            positions = np.clip(positions, 0, axis.old - 1)
        if filter:
            stretch = max(1 / float(axis.scale), 1) if antialias else 1
            taps = Taps.filtering(axis.old, positions, filter, stretch, bool(exclude_outside))
        else:
            nearest = choose("nearest_mode", nearest_mode, _ROUNDINGS)
            taps = Taps.picking(axis.old, nearest(positions, axis))
        if not taps.is_identity:
            tables[index] = taps

    y = resample(b, x, tables) if tables else x
    for index, mask in outside.items():
        if mask.any():
            fill = b.cast(b.constant(extrapolation_value, F32), x.dtype)
            y = b.lower("Where", mask.reshape(-1, *[1] * (x.rank - index - 1)), fill, y)
    return y


def _scales_and_sizes(
    axes: Sequence[int], scales: Array | None, sizes: Sizes | None
) -> tuple[dict[int, float], dict[int, Size]]:
    """Returns the scale of each axis, and the size of each axis. One of the two is empty."""
    given = [values for values in (scales, sizes) if values is not None and values.size]
    if len(given) != 1 or given[0].shape != (len(axes),):
        raise Decline(f"needs either {len(axes)} scales or {len(axes)} sizes, got {[v.tolist() for v in given]}")
    (values,) = given
    if values is scales:
        return dict(zip(axes, values.tolist())), {}
    return {}, dict(zip(axes, size_list(values)))


def _is_static(x: Tensor, scale_of: Mapping[int, float], size_of: Mapping[int, Size]) -> bool:
    """Returns whether these axes have fixed lengths, both before and after."""
    return are_static(x.shape[axis] for axis in (*scale_of, *size_of)) and are_static(size_of.values())


def _run_time_lengths(
    b: Builder, x: Tensor, scale_of: Mapping[int, float], size_of: Mapping[int, Size]
) -> dict[int, Size]:
    """Returns the new length of each axis. A length that only a run knows can be scaled only by a whole number."""
    if any(scale != int(scale) for scale in scale_of.values()):
        raise Undecided
    sizes = size_of or {axis: x.shape[axis] * int(scale) for axis, scale in scale_of.items()}
    return {axis: as_length(b, size) for axis, size in sizes.items()}


def _axes_from_scales(x: Tensor, scale_of: Mapping[int, float]) -> dict[int, Axis]:
    if not all(math.isfinite(scale) and scale > 0 for scale in scale_of.values()):
        raise Decline(f"scales must be positive and finite, got {list(scale_of.values())}")
    resized = {}
    for axis, given in scale_of.items():
        old, scale = static(x.shape[axis]), np.float32(given)
        resized[axis] = Axis(old, math.floor(np.float32(old) * scale), scale)  # so 10 x 0.7 is 7
    return resized


def _axes_from_sizes(x: Tensor, size_of: Mapping[int, Size], policy: str) -> dict[int, Axis]:
    olds = [static(x.shape[axis]) for axis in size_of]
    news = [static(size) for size in size_of.values()]
    if min(news) < 0:
        raise Decline(f"sizes must not be negative, got {news}")
    scales = np.array([new / old if old else 1 for old, new in zip(olds, news)], F32)
    common_scale = choose("keep_aspect_ratio_policy", policy, _COMMON_SCALES)
    if common_scale is not None:
        scales[:] = common_scale(scales)
        news = [math.floor(float(scale * old) + 0.5) for old, scale in zip(olds, scales)]
    return {axis: Axis(old, new, scale) for axis, old, new, scale in zip(size_of, olds, news, scales)}


def _with_region(resized: dict[int, Axis], roi: Tensor | None) -> dict[int, Axis]:
    """Returns the axes with their parts of the region. Only cropping reads it, so only then must it be constant."""
    if roi is None or not same_shape(roi.shape, (2 * len(resized),)):
        raise Decline(f"{CROP} needs a roi of {2 * len(resized)} values")
    if roi.value is None:
        raise NeedsConstant("roi", roi)
    region = roi.value.astype(F32)
    if not np.isfinite(region).all():
        raise Decline(f"roi must be finite, got {region.tolist()}")
    starts, ends = region.reshape(2, -1)
    return {index: resized[index]._replace(start=start, end=end) for index, start, end in zip(resized, starts, ends)}
