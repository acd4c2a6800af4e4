"""Resize, and through it Upsample: the attributes become a table of taps for each axis.

Positions are computed in float32, as onnxruntime does, because the nearest sample can hang on their rounding.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axes, choose
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import as_length
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import NeedsConstant, Sizes
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Undecided, are_static
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.reference.taps import LINEAR, Taps, cubic
from onnx2cann.lowering.rules.resize_at_run_time import resize_at_run_time
from onnx2cann.lowering.rules.resize_strategies import resample
from onnx2cann.passes.traits import Traits

MAX_LENGTH = 2**24  # beyond it, float32 cannot tell positions apart
TIE = 1e-6  # a position this near a half counts as a tie
CROP = "tf_crop_and_resize"


class Axis(NamedTuple):
    """An axis of `old` samples, of which the fractions `start` to `end` become `new` samples."""

    old: int
    new: int
    scale: np.float32
    start: np.float32 = np.float32(0)
    end: np.float32 = np.float32(1)


def _half_pixel(j: Array, axis: Axis) -> Array:
    return (j + 0.5) / axis.scale - 0.5


def _half_pixel_symmetric(j: Array, axis: Axis) -> Array:
    offset = axis.old / 2 * (1 - axis.new / (axis.scale * axis.old))
    return (offset + _half_pixel(j.astype(float), axis)).astype(F32)


def _crop(j: Array, axis: Axis) -> Array:
    if axis.new == 1:
        return j + (axis.start + axis.end) / 2 * (axis.old - 1)
    return axis.start * (axis.old - 1) + j * (axis.end - axis.start) * (axis.old - 1) / (axis.new - 1)


# Where in the input the output samples j lie.
_POSITIONS: dict[str, Callable[[Array, Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda j, axis: _half_pixel(j, axis) if axis.new > 1 else j,
    "align_corners": lambda j, axis: j * (axis.old - 1) / max(axis.new - 1, 1),
    "asymmetric": lambda j, axis: j / axis.scale,
    "tf_half_pixel_for_nn": lambda j, axis: (j + 0.5) / axis.scale,
    CROP: _crop,
}

_ROUNDINGS: dict[str, Callable[[Array, Axis], Array]] = {
    "round_prefer_floor": lambda at, _: np.ceil(at.astype(float) - 0.5 - TIE),
    "round_prefer_ceil": lambda at, _: np.floor(at.astype(float) + 0.5 + TIE),
    "floor": lambda at, _: np.floor(at),
    "ceil": lambda at, _: np.ceil(at),
    "simple": lambda at, axis: np.ceil(at) if axis.scale < 1 else np.floor(at),  # before opset 11
}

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
    cubic_coeff_a: float = -0.75,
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
    given = [values for values in (scales, sizes) if values is not None and values.size]
    if len(given) != 1 or given[0].shape != (len(axes),):
        raise Decline(f"needs either {len(axes)} scales or {len(axes)} sizes, got {[v.tolist() for v in given]}")
    asked = dict(zip(axes, given[0].tolist()))
    by_scales = given[0] is scales
    if not are_static([*asked.values(), *(x.shape[axis] for axis in axes)]):
        plain = coordinate_transformation_mode != CROP and (by_scales or keep_aspect_ratio_policy == "stretch")
        asked = {a: n for a, n in asked.items() if not (plain and n == (1 if by_scales else x.shape[a]))}
    if not are_static([*asked.values(), *(x.shape[axis] for axis in asked)]):
        is_usual = plain and not antialias and not exclude_outside and (mode != "cubic" or cubic_coeff_a == -0.75)
        if not is_usual or (by_scales and any(scale != int(scale) for scale in asked.values())):
            raise Undecided
        lengths = {axis: as_length(b, x.shape[axis] * int(n) if by_scales else n) for axis, n in asked.items()}
        return resize_at_run_time(b, x, lengths, mode, coordinate_transformation_mode, nearest_mode)
    resized = _resized_axes(x, asked, by_scales, keep_aspect_ratio_policy)
    if crops := coordinate_transformation_mode == CROP:
        resized = _with_region(resized, roi)
    shape = [resized[index].new if index in resized else length for index, length in enumerate(x.shape)]
    if 0 in shape:
        return b.constant(np.empty(shape, x.dtype))

    tables: dict[int, Taps] = {}
    outside: dict[int, Array] = {}
    for index, axis in resized.items():
        if axis == Axis(axis.old, axis.old, np.float32(1)):
            continue
        if not axis.old or max(axis.old, axis.new) > MAX_LENGTH:
            raise Decline(f"a resized axis takes 1 to {MAX_LENGTH} samples, got {axis.old} to {axis.new}")
        positions = locate(np.arange(axis.new, dtype=F32), axis)
        if crops:
            outside[index] = (positions < 0) | (positions > axis.old - 1)
            positions = np.clip(positions, 0, axis.old - 1)
        if filter:
            stretch = max(1 / float(axis.scale), 1) if antialias else 1
            taps = Taps.filtering(axis.old, positions, filter, stretch, bool(exclude_outside))
        else:
            taps = Taps.picking(axis.old, choose("nearest_mode", nearest_mode, _ROUNDINGS)(positions, axis))
        if not taps.is_identity:
            tables[index] = taps

    y = resample(b, x, tables) if tables else x
    for index, mask in outside.items():
        if mask.any():
            fill = b.cast(b.constant(extrapolation_value, F32), x.dtype)
            y = b.lower("Where", mask.reshape(-1, *[1] * (x.rank - index - 1)), fill, y)
    return y


def _resized_axes(x: Tensor, asked: Mapping[int, float], by_scales: bool, policy: str) -> dict[int, Axis]:
    """`asked` has a scale or a size for each axis. The result is in its order."""
    values, old = np.array(list(asked.values())), [x.shape[axis] for axis in asked]
    if by_scales:
        if not (np.isfinite(values) & (values > 0)).all():
            raise Decline(f"scales must be positive and finite, got {values.tolist()}")
        ratios = values.astype(F32)
        new = [math.floor(length * float(ratio)) for length, ratio in zip(old, ratios)]
    else:
        if (values < 0).any():
            raise Decline(f"sizes must not be negative, got {values.tolist()}")
        new = values.tolist()
        ratios = np.array([after / before if before else 1 for before, after in zip(old, new)], F32)
        if common := choose("keep_aspect_ratio_policy", policy, _COMMON_SCALES):
            ratios[:] = common(ratios)
            new = [math.floor(float(ratio * length) + 0.5) for length, ratio in zip(old, ratios)]
    return {axis: Axis(old[i], new[i], ratios[i]) for i, axis in enumerate(asked)}


def _with_region(resized: dict[int, Axis], roi: Tensor | None) -> dict[int, Axis]:
    """The region counts only for cropping, so that only then must it be constant."""
    if roi is None or roi.shape != (2 * len(resized),):
        raise Decline(f"{CROP} needs a roi of {2 * len(resized)} values")
    if roi.value is None:
        raise NeedsConstant("roi", roi)
    if not np.isfinite(region := roi.value.astype(F32)).all():
        raise Decline(f"roi must be finite, got {region.tolist()}")
    bounds = zip(resized.items(), *region.reshape(2, -1))
    return {index: axis._replace(start=start, end=end) for (index, axis), start, end in bounds}
