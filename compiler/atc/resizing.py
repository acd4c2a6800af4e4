"""Finds out, on a probe, whether a form of Resize that ATC reads gives the same samples as the user's."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from onnx2cann.compiler.atc.use import Use
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.rules.resize import USUAL_CUBIC_COEFFICIENT
from onnx2cann.lowering.target.chips import DEFAULT_CHIP

Attributes = Mapping[str, Any]

_COORDINATES = "coordinate_transformation_mode"
_PASSED_ON = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
_CONFIRMED_NEAREST = {"mode": "nearest", _COORDINATES: "asymmetric", "nearest_mode": "floor"}
# What the kernel's two flags are taken to mean, which the source does not confirm.
_FLAGGED_ROUNDING = dict.fromkeys(("half_pixel", "pytorch_half_pixel", "align_corners"), "round_prefer_ceil")
_NEVER_READ = {
    "cubic_coeff_a": USUAL_CUBIC_COEFFICIENT,
    "exclude_outside": 0,
    "antialias": 0,
    "keep_aspect_ratio_policy": "stretch",
}


def is_nearest(use: Use) -> bool:
    return not use.sets("mode", "nearest")


def uses_a_flag(use: Use) -> bool:
    return is_nearest(use) and use.attributes.get(_COORDINATES, "half_pixel") in _FLAGGED_ROUNDING


def is_misread(use: Use) -> bool:
    """Whether ATC's reading of the node gives other values."""
    attributes, coordinates = use.attributes, use.attributes.get(_COORDINATES, "half_pixel")
    if "axes" in attributes or (coordinates not in _PASSED_ON and not is_nearest(use)):
        return True
    read = {"mode": attributes.get("mode"), _COORDINATES: coordinates}
    if is_nearest(use):
        rounding = _FLAGGED_ROUNDING.get(coordinates)
        read = read | {"mode": "nearest", "nearest_mode": rounding} if rounding else dict(_CONFIRMED_NEAREST)
    if _extents(use):
        return not gives_the_same(use, read)
    scales = use.constant(2)
    given = {"mode": "nearest", _COORDINATES: coordinates, "nearest_mode": "round_prefer_floor"} | dict(attributes)
    return (
        any(given[name] != value for name, value in read.items())
        or any(use.sets(name, default) for name, default in _NEVER_READ.items())
        or (scales is not None and bool((scales % 1).any()))  # ATC takes the coordinates from the sizes
    )


def confirmed_forms(use: Use) -> Iterator[Attributes]:
    if is_nearest(use):
        yield _CONFIRMED_NEAREST
    else:
        yield from ({"mode": use.attributes["mode"], _COORDINATES: coordinates} for coordinates in _PASSED_ON)


def gives_the_same(use: Use, form: Attributes) -> bool:
    """Whether that form, given the sizes of the result, resizes a batch of pictures as the node does."""
    if (extents := _extents(use)) is None:
        return False
    old, new = extents
    probe = np.random.default_rng(0).random((1, 1, *old), np.float32)
    sizes = use.constant(3)
    if sizes is not None and sizes.size:
        axes = np.array(use.attributes.get("axes") or range(4)) % 4
        sizes = np.where(axes < 2, 1, sizes)
    try:
        want = _resized(probe, [use.constant(1), use.constant(2), sizes], use.attributes)
        got = _resized(probe, [None, None, np.array([1, 1, *new])], form)
    except Decline:
        return False
    if form == _CONFIRMED_NEAREST:  # the kernel multiplies where onnxruntime divides, which may round otherwise
        rows, columns = (np.arange(n, dtype=np.float32) * np.float32(o / n) for o, n in zip(old, new))
        picked = probe.take(rows.astype(int), 2, mode="clip").take(columns.astype(int), 3, mode="clip")
        if not np.array_equal(picked, got):
            return False
    return got.shape == want.shape and bool(np.allclose(got, want, rtol=0, atol=2e-6))


def _extents(use: Use) -> tuple[StaticShape, StaticShape] | None:
    """Returns the height and width before and after, if they are known and nothing else changes."""
    x = use.input(0)
    old, new = x and x.static_shape, use.outputs[0].static_shape
    if not old or not new or len(old) != 4 or old[:2] != new[:2] or 0 in (*old, *new):
        return None
    return old[2:], new[2:]


def _resized(probe: Array, constants: list[Array | None], attributes: Attributes) -> Array:
    inputs = [None if data is None else Tensor.constant(data) for data in (probe, *constants)]
    [y] = Builder(DEFAULT_CHIP, LoweringOptions(checked=False)).lower_all("Resize", inputs, attributes, 1)
    assert y.value is not None
    return y.value
