"""Resize to sizes that depend on the data, for which no table can be made at compile time."""

from collections.abc import Mapping
from typing import NamedTuple

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, at_most, maximum
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.upsample_filtered import Bicubic2d, Bilinear2d


class _Rounding(NamedTuple):
    """A nearest_mode as a shift of the position, and the ONNX operator that then rounds it."""

    shift: float
    op: str


_NATIVE = {"linear": Bilinear2d, "cubic": Bicubic2d}
_TRANSFORMATIONS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
_ROUNDINGS = {
    "floor": _Rounding(0.0, "Floor"),
    "ceil": _Rounding(0.0, "Ceil"),
    "round_prefer_floor": _Rounding(-0.5, "Ceil"),
    "round_prefer_ceil": _Rounding(0.5, "Floor"),
}


def resize_at_run_time(
    b: Builder, x: Tensor, lengths: Mapping[int, Size], mode: str, transformation: str, nearest_mode: str
) -> Tensor:
    """Resizes each axis in `lengths` to its length there. Cubic means the coefficient -0.75."""

    def in_one_call() -> Tensor:
        resizes_planes = x.rank == 4 and lengths.keys() <= {2, 3}
        if not resizes_planes or mode not in _NATIVE or transformation not in ("half_pixel", "align_corners"):
            raise Decline("one call takes the last two of four axes, linear or cubic, half_pixel or align_corners")
        size = [lengths.get(axis, x.shape[axis]) for axis in (2, 3)]
        return b.call(_NATIVE[mode](x.channels_first(), size, transformation == "align_corners", 0, 0))

    def by_gathers() -> Tensor:
        y = x
        for axis, length in lengths.items():
            y = _resize_axis(b, y, axis, length, mode, transformation, nearest_mode)
        return y

    return b.first(in_one_call, by_gathers)


def _resize_axis(
    b: Builder, x: Tensor, axis: int, new: Size, mode: str, transformation: str, nearest_mode: str
) -> Tensor:
    if mode == "cubic" or transformation not in _TRANSFORMATIONS:
        raise Decline(f"sizes that depend on the data are not supported with {mode} and {transformation}")
    old = x.shape[axis]
    positions = _positions(b, old, new, transformation)

    def clamped(unclamped: Tensor) -> Tensor:
        return b.lower("Min", b.lower("Max", unclamped, 0.0), old - 1)

    def samples_at(whole_positions: Tensor) -> Tensor:
        return b.lower("Gather", x, b.cast(clamped(whole_positions), I64), axis=axis)

    if mode == "nearest":
        if nearest_mode not in _ROUNDINGS:
            raise Decline(f"sizes that depend on the data are not supported with the nearest_mode '{nearest_mode}'")
        rounding = _ROUNDINGS[nearest_mode]
        return samples_at(b.lower(rounding.op, b.lower("Add", positions, rounding.shift)))

    positions = clamped(positions)
    floors = b.lower("Floor", positions)
    fractions = b.cast(b.lower("Sub", positions, floors), x.dtype)
    right_weights = b.reshape(fractions, (new, *[1] * (x.rank - axis - 1)))
    left = samples_at(floors)
    right = samples_at(b.lower("Add", floors, 1.0))
    left_weights = b.lower("Sub", 1.0, right_weights)
    return b.lower("Add", b.lower("Mul", left, left_weights), b.lower("Mul", right, right_weights))


def _positions(b: Builder, old: Size, new: Size, transformation: str) -> Tensor:
    """Computes where in the input each output sample lies, on the device, in float32 and in onnxruntime's order."""
    indices = b.cast(b.lower("Range", b.sizes.write(0), b.sizes.write(new), b.sizes.write(1)), F32)
    scale = b.lower("Div", b.cast(b.sizes.write(new), F32), old)
    if transformation == "align_corners":
        return b.lower("Div", b.lower("Mul", indices, old - 1), maximum(new - 1, 1))
    if transformation == "asymmetric":
        return b.lower("Div", indices, scale)
    centres = b.lower("Div", b.lower("Add", indices, 0.5), scale)
    positions = b.lower("Sub", centres, 0.5)
    if transformation == "pytorch_half_pixel":  # a single output sample lies at 0
        return b.lower("Mul", positions, at_most(2, new))
    return positions
