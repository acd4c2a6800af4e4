"""Operators that only rearrange. They become strided views, and cost a call only where strides cannot express them."""

from math import prod
from typing import NamedTuple

from onnx2cann.lowering.build.attributes import checked_axes, checked_axis, counted_from_front, integers, size_list
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import all_of, as_length, broadcast, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import NeedsConstant, Sizes
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.dtypes import I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import (
    UNBOUNDED,
    Dim,
    Size,
    always_equal,
    at_most,
    equal,
    low,
    maximum,
    minimum,
    same_shape,
)
from onnx2cann.lowering.ir.tensor import Array, Tensor, broadcast_shapes
from onnx2cann.passes.traits import Traits


@lowers("Flatten", traits=Traits(moves_data=True))
def flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.rank else checked_axis(axis, x.rank)
    return b.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@lowers("Squeeze", traits=Traits(moves_data=True))
def squeeze(b: Builder, x: Tensor, axes: Array | None = None) -> Tensor:
    if axes is None or not axes.size:
        if any(isinstance(length, Dim) and low(length) <= 1 for length in x.shape):
            raise Decline("without axes, the rank of its result depends on the data", "name the axes in the export")
        return b.reshape(x, [length for length in x.shape if not always_equal(length, 1)])
    dropped = {checked_axis(axis, x.rank) for axis in integers(axes)}
    for axis in sorted(dropped):
        length = x.shape[axis]
        require(b, equal(length, 1), f"the axes {integers(axes)} do not all have length 1, got {{}}", length)
    x = x.with_lengths([1 if axis in dropped else length for axis, length in enumerate(x.shape)])
    return b.reshape(x, [length for axis, length in enumerate(x.shape) if axis not in dropped])


@lowers("Unsqueeze", traits=Traits(moves_data=True))
def unsqueeze(b: Builder, x: Tensor, axes: Array) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(checked_axes(integers(axes), x.rank + axes.size)):
        shape.insert(axis, 1)
    return b.reshape(x, shape)


@lowers("Transpose", traits=Traits(moves_data=True))
def transpose(b: Builder, x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return x.permute(range(x.rank)[::-1] if perm is None else perm)


@lowers("Expand", traits=Traits(moves_data=True))
def expand(b: Builder, x: Tensor, shape: Sizes) -> Tensor:
    """Either side may broadcast: a 1 in `shape` keeps the input's length."""
    asked = tuple(as_length(b, size) for size in size_list(shape))
    return broadcast(b, x, broadcast_shapes(x.shape, asked))


class _AxisSlice(NamedTuple):
    axis: int
    start: Size
    end: Size
    step: int


@lowers("Slice", traits=Traits(moves_data=True))
def slice_(
    b: Builder, x: Tensor, starts: Sizes, ends: Sizes, axes: Array | None = None, steps: Array | None = None
) -> Tensor:
    """Strides cannot be negative, so a backward slice is a gather, made after the forward ones have shrunk `x`."""
    along = checked_axes(range(starts.size) if axes is None else integers(axes), x.rank)
    step_list = [1] * starts.size if steps is None else integers(steps)
    if not starts.size == ends.size == len(along) == len(step_list) or 0 in step_list:
        raise Decline(f"it needs as many starts, ends, axes and steps, and no step of 0; the steps are {step_list}")
    slices = map(_AxisSlice, along, size_list(starts), size_list(ends), step_list)
    for part in sorted(slices, key=lambda part: (part.step, part.axis), reverse=True):
        x = x.slice(part.axis, part.start, part.end, part.step) if part.step > 0 else _slice_backward(b, x, part)
    return x


def _slice_backward(b: Builder, x: Tensor, part: _AxisSlice) -> Tensor:
    length = x.shape[part.axis]
    # ONNX clamps a start before the axis to its first element, where Python would pick nothing.
    start = minimum(maximum(counted_from_front(part.start, length), 0), length - 1)
    end = minimum(maximum(counted_from_front(part.end, length), -1), length - 1)
    step = max(part.step, -UNBOUNDED)  # it must fit int32
    indices = b.lower("Range", b.sizes.write(start, I32), b.sizes.write(end, I32), b.sizes.write(step, I32))
    return b.lower("Gather", x, indices, axis=part.axis)


@lowers("Split", traits=Traits(moves_data=True))
def split(
    b: Builder, x: Tensor, split: Sizes | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Tensor]:
    axis = checked_axis(axis, x.rank)
    length = x.shape[axis]
    if split is None or not split.size:
        count = num_outputs or outputs
        share = -(-length // count)  # rounded up, so that only the last part is shorter
        part_lengths = [share] * (count - 1) + [length - share * (count - 1)]
    else:
        part_lengths = size_list(split)
    none_is_negative = all_of(at_most(0, part_length) for part_length in part_lengths)
    fits = all_of([none_is_negative, equal(sum(part_lengths), length)])
    require(b, fits, f"axis {axis}, of length {{}}, cannot be split into {part_lengths}", length)
    parts = []
    start: Size = 0
    for part_length in part_lengths:
        parts.append(x.slice(axis, start, start + part_length))
        start += part_length
    return parts


@lowers("Dropout", traits=Traits(moves_data=True, optional_outputs=True))
def dropout(
    b: Builder, x: Tensor, ratio: Tensor | None = None, training_mode: Array | None = None, *, seed: int = 0
) -> tuple[Tensor, Tensor]:
    if training_mode is not None and training_mode.any():
        if ratio is not None and ratio.value is None:
            raise NeedsConstant("ratio", ratio)
        if ratio is None or ratio.as_scalar() != 0:
            raise Decline("in training mode it drops elements at random", "export the model in evaluation mode")
    return x, b.constant(True).broadcast_to(x.shape)


# These two split the axes, permute them and merge them again, which takes one copy. In the depth, the mode DCR puts
# the row and column within a block before the channel, and CRD puts them after it.


@lowers("DepthToSpace", traits=Traits(moves_data=True))
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_block_attributes(x, blocksize, mode)
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    if not always_equal(channels * blocksize**2, depth):
        raise _indivisible(x, blocksize)
    if mode == "DCR":
        blocks = b.reshape(x, (batch, blocksize, blocksize, channels, height, width)).permute((0, 3, 4, 1, 5, 2))
    else:
        blocks = b.reshape(x, (batch, channels, blocksize, blocksize, height, width)).permute((0, 1, 4, 2, 5, 3))
    return b.reshape(blocks, (batch, channels, height * blocksize, width * blocksize))


@lowers("SpaceToDepth", traits=Traits(moves_data=True))
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_block_attributes(x, blocksize, mode)
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    if not same_shape((rows * blocksize, columns * blocksize), (height, width)):
        raise _indivisible(x, blocksize)
    blocks = b.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return b.reshape(blocks.permute(order), (batch, channels * blocksize**2, rows, columns))


def _check_block_attributes(x: Tensor, blocksize: int, mode: str) -> None:
    if x.rank != 4 or blocksize < 1 or mode not in ("DCR", "CRD"):
        raise Decline(f"it needs rank 4, a positive blocksize and mode DCR or CRD, got {x.type}, {blocksize}, {mode}")


def _indivisible(x: Tensor, blocksize: int) -> Decline:
    return Decline(f"{x.type} does not divide into blocks of {blocksize} by {blocksize}")
