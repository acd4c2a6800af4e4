"""Concat, Tile and Pad."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axes, checked_axis, integers
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import as_length, conform, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.dtypes import I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import are_static, at_most, equal, maximum, minimum
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops import assembly as ops
from onnx2cann.lowering.ops.assembly import off_axis, with_lengths
from onnx2cann.lowering.rules.constants import require_table_fits
from onnx2cann.passes.traits import Traits

Margins = Sequence[tuple[int, int]]  # (before, after) for each axis

_BORDER_CALLS = {"reflect": ops.ReflectionPad2d, "edge": ops.ReplicationPad2d}


@lowers("Concat", traits=Traits(moves_data=True, ascend_types=("ConcatD",)))
def concat(b: Builder, *inputs: Tensor, axis: int) -> Tensor:
    """Empty inputs are left out whatever their shape, as onnxruntime allows."""
    first, *rest = pieces = [x.with_format("ND") for x in inputs if x.size] or inputs
    axis = checked_axis(axis, first.rank)
    for x in rest:
        lengths = zip(off_axis(x.shape, axis), off_axis(first.shape, axis))
        if (x.dtype, x.rank) != (first.dtype, first.rank) or any(equal(a, c) == 0 for a, c in lengths):
            raise Decline(
                f"{first.type} and {x.type} cannot be joined along axis {axis}",
                "check the input shapes; many models need a multiple of their stride",
            )
    shape = max((x.shape for x in pieces), key=lambda shape: are_static(off_axis(shape, axis)))
    pieces = [conform(b, x, with_lengths(shape, axis, x.shape[axis])) for x in pieces]
    return b.call(ops.Cat(pieces, axis)) if rest else first


@lowers("Tile", traits=Traits(moves_data=True))
def tile(b: Builder, x: Tensor, repeats: Sizes) -> Tensor:
    counts = [as_length(b, n) for n in integers(repeats)]
    if len(counts) != x.rank:
        raise Decline(f"it needs a count of 0 or more for each axis of {x.type}, got {counts}")
    if all(1 in pair for pair in zip(x.shape, counts)):
        return x.broadcast_to([length * count for length, count in zip(x.shape, counts)])

    def by_gathers() -> Tensor:
        y = x
        for axis, count in enumerate(counts):
            y = _pad_axis_by_gather(b, y, axis, (0, x.shape[axis] * (count - 1)), "wrap")
        return y

    def three_axes_a_call() -> Tensor:
        y, repeated = x, [axis for axis, count in enumerate(counts) if count != 1]
        for start in range(0, len(repeated), 3):
            now = repeated[start : start + 3]
            y = b.call(ops.Repeat(y, [n if axis in now else 1 for axis, n in enumerate(counts)]))
        return y

    return b.first(lambda: b.call(ops.Repeat(x, counts)), three_axes_a_call, by_gathers)


@lowers("Pad", traits=Traits(moves_data=True))
def pad(
    b: Builder,
    x: Tensor,
    pads: Sizes,
    value: Tensor | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    """Negative pads crop, as a view, before the others apply."""
    along = checked_axes(range(x.rank) if axes is None else integers(axes), x.rank)
    if len(amounts := integers(pads)) != 2 * len(along):
        raise Decline(f"it needs two pads for each of {len(along)} axes, got {amounts}")
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise Decline(f"the mode '{mode}' is not constant, reflect, edge or wrap")
    margins = [(0, 0)] * x.rank
    for axis, before, after in zip(along, amounts, amounts[len(along) :]):
        length = x.shape[axis] + before + after
        require(b, at_most(0, length), f"the pads crop more than there is of axis {axis}")
        length = as_length(b, maximum(length, 0))
        x = x.slice(axis, maximum(-before, 0), maximum(x.shape[axis] + minimum(after, 0), 0))
        leading = minimum(maximum(before, 0), length)  # a crop that passes the other end eats into that end's pad
        margins[axis] = leading, length - leading - x.shape[axis]
    if not any(map(sum, margins)):
        return x
    if mode != "constant":
        return b.first(lambda: _pad_planes(b, x, margins, mode), lambda: _pad_by_gathers(b, x, margins, mode))
    fill = b.constant(0, x.dtype) if value is None or not value.size else b.reshape(value, ())
    return b.first(lambda: _pad_with_scalar(b, x, margins, fill), lambda: _pad_by_joining(b, x, margins, fill))


def _last_axis_first(margins: Margins) -> list[int]:
    return [amount for margin in reversed(margins) for amount in margin]


def _pad_with_scalar(b: Builder, x: Tensor, margins: Margins, fill: Tensor) -> Tensor:
    if (value := fill.as_scalar()) is None:
        raise Decline("the value to pad with is computed at run time")
    return b.call(ops.ConstantPadNd(x, _last_axis_first(margins), value))


def _pad_by_joining(b: Builder, x: Tensor, margins: Margins, fill: Tensor) -> Tensor:
    for axis, margin in enumerate(margins):
        if any(margin):
            before, after = (fill.broadcast_to(with_lengths(x.shape, axis, amount)) for amount in margin)
            x = concat(b, before, x, after, axis=axis)
    return x


def _pad_planes(b: Builder, x: Tensor, margins: Margins, mode: str) -> Tensor:
    if mode not in _BORDER_CALLS or x.rank < 2 or any(map(sum, margins[:-2])):
        raise Decline("one call can only reflect or repeat the edges of the last two axes")
    planes = x if x.rank in (3, 4) else b.reshape(x, (prod(x.shape[:-2]), *x.shape[-2:]))
    padded = b.call(_BORDER_CALLS[mode](planes, _last_axis_first(margins[-2:])))
    return b.reshape(padded, x.shape[:-2] + padded.shape[-2:])


def _pad_by_gathers(b: Builder, x: Tensor, margins: Margins, mode: str) -> Tensor:
    for axis in reversed(range(x.rank)):  # the last axis is the slowest to gather, so it goes while `x` is smallest
        x = _pad_axis_by_gather(b, x, axis, margins[axis], mode)
    return x


def _pad_axis_by_gather(b: Builder, x: Tensor, axis: int, margin: tuple[int, int], mode: Any) -> Tensor:
    if not any(margin):
        return x
    if not x.shape[axis]:
        raise Decline(f"the empty axis {axis} of {x.type} has no elements to pad with")
    require_table_fits(x.shape[axis] + sum(margin))
    return b.lower("Gather", x, np.pad(np.arange(x.shape[axis], dtype=I32), margin, mode), axis=axis)
