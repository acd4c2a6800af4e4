"""Concat, Tile and Pad."""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axes, checked_axis, integers, size_list
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import as_length, conform, never_equal, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.build.shape_arithmetic import SizeTensor
from onnx2cann.lowering.ir.dtypes import I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_empty, always_equal, are_static, at_most, maximum, minimum, static
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops import assembly as ops
from onnx2cann.lowering.ops.assembly import off_axis, with_lengths
from onnx2cann.lowering.rules.constants import require_table_fits
from onnx2cann.passes.traits import Traits

BorderMode = Literal["reflect", "edge", "wrap"]

_BORDER_MODES: dict[str, BorderMode] = {"reflect": "reflect", "edge": "edge", "wrap": "wrap"}
_BORDER_CALLS = {"reflect": ops.ReflectionPad2d, "edge": ops.ReplicationPad2d}
_REPEATED_AXES_IN_A_CALL = 3


class Margin(NamedTuple):
    """How many elements are added at each end of one axis."""

    before: Size = 0
    after: Size = 0

    @property
    def is_empty(self) -> bool:
        """Whether it adds nothing in any run."""
        return always_equal(self.before + self.after, 0)


Margins = Sequence[Margin]  # one for each axis


def _concat_sizes(*inputs: SizeTensor, axis: int) -> SizeTensor | None:
    pieces = [x.elements for x in inputs if x.elements.size]
    if not pieces:
        return None
    return inputs[0].with_elements(np.concatenate(pieces, axis))


@lowers("Concat", traits=Traits(moves_data=True, ascend_types=("ConcatD",)), on_sizes=_concat_sizes)
def concat(b: Builder, *inputs: Tensor, axis: int) -> Tensor:
    """An empty input that adds nothing along the axis is left out whatever its shape, as onnxruntime allows."""
    filled = [x for x in inputs if not always_empty(x.shape)]
    rank = (filled or inputs)[0].rank
    pieces = [x.with_format("ND") for x in inputs if not _adds_nothing(x, axis, rank)]
    if not pieces:
        pieces = list(inputs)
    first, *rest = pieces
    axis = checked_axis(axis, first.rank)
    for x in rest:
        if not _may_join(first, x, axis):
            raise Decline(
                f"{first.type} and {x.type} cannot be joined along axis {axis}",
                "check the input shapes; many models need a multiple of their stride",
            )
    if not rest:
        return first
    # Off the axis, all pieces take the lengths of one, which are fixed if those of any piece are.
    template = next((x for x in pieces if are_static(off_axis(x.shape, axis))), first)
    pieces = [conform(b, x, with_lengths(template.shape, axis, x.shape[axis])) for x in pieces]
    return b.call(ops.Cat(pieces, axis))


def _adds_nothing(x: Tensor, axis: int, rank: int) -> bool:
    """Whether an input is empty, and has length 0 along the axis or a placeholder's rank, as [0] has."""
    if not always_empty(x.shape):
        return False
    return x.rank != rank or always_equal(x.shape[checked_axis(axis, rank)], 0)


def _may_join(x: Tensor, y: Tensor, axis: int) -> bool:
    if x.dtype != y.dtype or x.rank != y.rank:
        return False
    return not any(map(never_equal, off_axis(y.shape, axis), off_axis(x.shape, axis)))


@lowers("Tile", traits=Traits(moves_data=True))
def tile(b: Builder, x: Tensor, repeats: Sizes) -> Tensor:
    counts = [as_length(b, size) for size in size_list(repeats)]
    if len(counts) != x.rank:
        raise Decline(f"it needs a count of 0 or more for each axis of {x.type}, got {counts}")
    repeated = [axis for axis, count in enumerate(counts) if not always_equal(count, 1)]
    if all(always_equal(x.shape[axis], 1) for axis in repeated):
        return x.broadcast_to([length * count for length, count in zip(x.shape, counts)])

    def in_several_calls() -> Tensor:
        y = x
        for start in range(0, len(repeated), _REPEATED_AXES_IN_A_CALL):
            group = repeated[start : start + _REPEATED_AXES_IN_A_CALL]
            y = b.call(ops.Repeat(y, [count if axis in group else 1 for axis, count in enumerate(counts)]))
        return y

    def by_gathers() -> Tensor:
        y = x
        for axis, count in enumerate(counts):
            y = _pad_axis_by_gather(b, y, axis, Margin(after=x.shape[axis] * (count - 1)), "wrap")
        return y

    return b.first(lambda: b.call(ops.Repeat(x, counts)), in_several_calls, by_gathers)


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
    amounts = size_list(pads)
    if len(amounts) != 2 * len(along):
        raise Decline(f"it needs two pads for each of {len(along)} axes, got {amounts}")
    if mode != "constant" and mode not in _BORDER_MODES:
        raise Decline(f"the mode '{mode}' is not constant, reflect, edge or wrap")
    margins = [Margin()] * x.rank
    for axis, before, after in zip(along, amounts, amounts[len(along) :]):
        length = x.shape[axis] + before + after
        require(b, at_most(0, length), f"the pads crop more than there is of axis {axis}")
        length = as_length(b, maximum(length, 0))
        x = x.slice(axis, maximum(-before, 0), maximum(x.shape[axis] + minimum(after, 0), 0))
        leading = minimum(maximum(before, 0), length)  # a crop that passes the other end eats into that end's pad
        margins[axis] = Margin(leading, length - leading - x.shape[axis])
    if all(margin.is_empty for margin in margins):
        return x
    if mode != "constant":
        border = _BORDER_MODES[mode]
        return b.first(lambda: _pad_planes(b, x, margins, border), lambda: _pad_by_gathers(b, x, margins, border))
    fill = b.constant(0, x.dtype) if value is None or always_empty(value.shape) else b.reshape(value, ())
    return b.first(lambda: _pad_with_scalar(b, x, margins, fill), lambda: _pad_by_joining(b, x, margins, fill))


def _last_axis_first(margins: Margins) -> list[Size]:
    """Returns the margins in the order that aclnn takes."""
    return [amount for margin in reversed(margins) for amount in margin]


def _pad_with_scalar(b: Builder, x: Tensor, margins: Margins, fill: Tensor) -> Tensor:
    value = fill.as_scalar()
    if value is None:
        raise Decline("the value to pad with is computed at run time")
    return b.call(ops.ConstantPadNd(x, _last_axis_first(margins), value))


def _pad_by_joining(b: Builder, x: Tensor, margins: Margins, fill: Tensor) -> Tensor:
    for axis, margin in enumerate(margins):
        if not margin.is_empty:
            before = fill.broadcast_to(with_lengths(x.shape, axis, margin.before))
            after = fill.broadcast_to(with_lengths(x.shape, axis, margin.after))
            x = concat(b, before, x, after, axis=axis)
    return x


def _pad_planes(b: Builder, x: Tensor, margins: Margins, mode: BorderMode) -> Tensor:
    if mode not in _BORDER_CALLS or x.rank < 2 or not all(margin.is_empty for margin in margins[:-2]):
        raise Decline("one call can only reflect or repeat the edges of the last two axes")
    planes = x if x.rank in (3, 4) else b.reshape(x, (prod(x.shape[:-2]), *x.shape[-2:]))
    padded = b.call(_BORDER_CALLS[mode](planes, _last_axis_first(margins[-2:])))
    return b.reshape(padded, x.shape[:-2] + padded.shape[-2:])


def _pad_by_gathers(b: Builder, x: Tensor, margins: Margins, mode: BorderMode) -> Tensor:
    for axis in reversed(range(x.rank)):  # the last axis is the slowest to gather, so it goes while `x` is smallest
        x = _pad_axis_by_gather(b, x, axis, margins[axis], mode)
    return x


def _pad_axis_by_gather(b: Builder, x: Tensor, axis: int, margin: Margin, mode: BorderMode) -> Tensor:
    if margin.is_empty:
        return x
    length = static(x.shape[axis])
    if length == 0:
        raise Decline(f"the empty axis {axis} of {x.type} has no elements to pad with")
    before, after = static(margin.before), static(margin.after)
    require_table_fits(before + length + after)
    return b.lower("Gather", x, np.pad(np.arange(length, dtype=I32), (before, after), mode), axis=axis)
