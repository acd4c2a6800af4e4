"""Resize to sizes that depend on the data, for which no table can be made at compile time."""

from collections.abc import Mapping

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import at_most, maximum
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.upsample_filtered import Bicubic2d, Bilinear2d

_NATIVE = {"linear": Bilinear2d, "cubic": Bicubic2d}


def resize_at_run_time(
    b: Builder, x: Tensor, lengths: Mapping[int, int], mode: str, mapping: str, rounding: str
) -> Tensor:
    """`lengths` has the new length of each axis that changes. Cubic means the coefficient -0.75."""

    def in_one_call() -> Tensor:
        if x.rank != 4 or min(lengths) < 2 or mode not in _NATIVE or mapping not in ("half_pixel", "align_corners"):
            raise Decline("one call takes the last two of four axes, linear or cubic, half_pixel or align_corners")
        size = [lengths.get(axis, x.shape[axis]) for axis in (2, 3)]
        return b.call(_NATIVE[mode](x.channels_first(), size, mapping == "align_corners", 0, 0))

    def by_gathers() -> Tensor:
        y = x
        for axis, length in lengths.items():
            y = _resize_axis(b, y, axis, length, mode, mapping, rounding)
        return y

    return b.first(in_one_call, by_gathers)


def _resize_axis(b: Builder, x: Tensor, axis: int, new: int, mode: str, mapping: str, rounding: str) -> Tensor:
    """Computes the positions on the device, in float32 and in onnxruntime's order."""
    old = x.shape[axis]
    j = b.cast(b.lower("Range", b.write(0), b.write(new), b.write(1)), F32)
    scale = b.lower("Div", b.cast(b.write(new), F32), old)
    if mode == "cubic" or mapping not in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"):
        raise Decline(f"sizes that depend on the data are not supported with {mode} and {mapping}")
    if mapping == "align_corners":
        at = b.lower("Div", b.lower("Mul", j, old - 1), maximum(new - 1, 1))
    elif mapping == "asymmetric":
        at = b.lower("Div", j, scale)
    else:
        at = b.lower("Sub", b.lower("Div", b.lower("Add", j, 0.5), scale), 0.5)
        at = b.lower("Mul", at, at_most(2, new)) if mapping == "pytorch_half_pixel" else at

    def inside(positions: Tensor) -> Tensor:
        return b.lower("Min", b.lower("Max", positions, 0.0), old - 1)

    def take(positions: Tensor) -> Tensor:
        return b.lower("Gather", x, b.cast(inside(positions), I64), axis=axis)

    if mode == "nearest":
        shifts = {"floor": 0.0, "ceil": 0.0, "round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}
        if rounding not in shifts:
            raise Decline(f"sizes that depend on the data are not supported with the nearest_mode '{rounding}'")
        rounds_up = rounding in ("ceil", "round_prefer_floor")
        return take(b.lower("Ceil" if rounds_up else "Floor", b.lower("Add", at, shifts[rounding])))
    before = b.lower("Floor", at := inside(at))
    share = b.reshape(b.cast(b.lower("Sub", at, before), x.dtype), (new, *[1] * (x.rank - axis - 1)))
    near, far = take(before), take(b.lower("Add", before, 1.0))
    return b.lower("Add", b.lower("Mul", near, b.lower("Sub", 1.0, share)), b.lower("Mul", far, share))
