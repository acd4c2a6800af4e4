"""Operators that only rearrange. They become strided views, and cost a call only where strides cannot express them."""

from itertools import accumulate
from math import prod

from onnx2cann.lowering.build.attributes import checked_axes, checked_axis, integers
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import as_length, broadcast, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import NeedsConstant, Sizes
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.dtypes import I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import UNBOUNDED, Dim, at_most, equal, high, if_positive, low, maximum, minimum
from onnx2cann.lowering.ir.tensor import Array, Tensor, broadcast_shapes
from onnx2cann.passes.traits import Traits


@lowers("Reshape", traits=Traits(moves_data=True))
def reshape(b: Builder, x: Tensor, shape: Sizes, *, allowzero: int = 0) -> Tensor:
    """A length of 0 copies the input's, unless `allowzero`; one length may be -1, for whatever is left."""
    asked = integers(shape)
    lengths = [x.shape[axis] if n == 0 and not allowzero and axis < x.rank else n for axis, n in enumerate(asked)]
    lengths = [as_length(b, n, high(x.size)) if isinstance(n, Dim) else n for n in lengths]
    if lengths.count(-1) == 1 and high(known := -prod(lengths)) > 0:
        lengths[lengths.index(-1)] = x.size // known
    if (fits := equal(prod(lengths), x.size)) == 0 or min(map(high, lengths), default=0) < 0:
        raise Decline(
            f"{x.type} cannot be reshaped to {asked}", "check the input shapes; the export may have fixed them"
        )
    require(b, fits, "its {} elements do not fit the new shape", x.size)
    return b.reshape(x, lengths)


@lowers("Flatten", traits=Traits(moves_data=True))
def flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.rank else checked_axis(axis, x.rank)
    return b.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@lowers("Squeeze", traits=Traits(moves_data=True))
def squeeze(b: Builder, x: Tensor, axes: Array | None = None) -> Tensor:
    if axes is None or not axes.size:
        if any(isinstance(length, Dim) and low(length) <= 1 for length in x.shape):
            raise Decline("without axes, the rank of its result depends on the data", "name the axes in the export")
        return b.reshape(x, [length for length in x.shape if length != 1])
    dropped = {checked_axis(axis, x.rank) for axis in integers(axes)}
    for axis in sorted(dropped):
        require(
            b, equal(x.shape[axis], 1), f"the axes {integers(axes)} do not all have length 1, got {{}}", x.shape[axis]
        )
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
    return broadcast(b, x, broadcast_shapes(x.shape, tuple(as_length(b, n) for n in integers(shape))))


@lowers("Slice", traits=Traits(moves_data=True))
def slice_(
    b: Builder, x: Tensor, starts: Sizes, ends: Sizes, axes: Array | None = None, steps: Array | None = None
) -> Tensor:
    """Strides cannot be negative, so a backward slice is a gather, made after the forward ones have shrunk `x`."""
    along = checked_axes(range(starts.size) if axes is None else integers(axes), x.rank)
    strides = [1] * starts.size if steps is None else integers(steps)
    if not starts.size == ends.size == len(along) == len(strides) or 0 in strides:
        raise Decline(f"it needs as many starts, ends, axes and steps, and no step of 0; the steps are {strides}")
    for step, axis, start, end in sorted(zip(strides, along, integers(starts), integers(ends)), reverse=True):
        length = x.shape[axis]
        if step > 0:
            x = x.slice(axis, start, end, step)
        else:  # ONNX clamps a start before the axis to its first element, where Python would pick nothing
            first = minimum(maximum(if_positive(-start, start + length, start), 0), length - 1)
            last = minimum(maximum(if_positive(-end, end + length, end), -1), length - 1)
            edges = (b.write(edge, I32) for edge in (first, last, max(step, -UNBOUNDED)))
            x = b.lower("Gather", x, b.lower("Range", *edges), axis=axis)
    return x


@lowers("Split", traits=Traits(moves_data=True))
def split(
    b: Builder, x: Tensor, split: Sizes | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Tensor]:
    axis = checked_axis(axis, x.rank)
    length, count = x.shape[axis], num_outputs or outputs
    if split is None or not split.size:
        share = -(-length // count)
        lengths = [share] * (count - 1) + [length - share * (count - 1)]
    else:
        lengths = integers(split)
    fits = prod(at_most(0, n) for n in lengths) * equal(sum(lengths), length)
    require(b, fits, f"axis {axis}, of length {{}}, cannot be split into {lengths}", length)
    return [x.slice(axis, end - n, end) for n, end in zip(lengths, accumulate(lengths))]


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


# Where the channel and the row and column within a block stand in the depth, by `mode`.
_DEPTH_ORDERS = {"DCR": "yxc", "CRD": "cyx"}


@lowers("DepthToSpace", "SpaceToDepth", traits=Traits(moves_data=True))
def move_blocks(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR", op_type: str) -> Tensor:
    """Splits the axes, permutes them and merges them again, which takes one copy."""
    if x.rank != 4 or blocksize < 1 or mode not in _DEPTH_ORDERS:
        raise Decline(f"it needs rank 4, a positive blocksize and mode DCR or CRD, got {x.type}, {blocksize}, {mode}")
    batch, channels, height, width = x.shape
    source, target = ["n", _DEPTH_ORDERS[mode], "h", "w"], ["n", "c", "hy", "wx"]
    if op_type == "DepthToSpace":
        channels //= blocksize**2
    else:
        source, target, height, width = target, source, height // blocksize, width // blocksize
    lengths = dict(zip("nchwyx", (batch, channels, height, width, blocksize, blocksize)))
    before, after = (tuple(prod(map(lengths.__getitem__, axis)) for axis in axes) for axes in (source, target))
    if before != x.shape:
        raise Decline(f"{x.type} does not divide into blocks of {blocksize} by {blocksize}")
    letters = "".join(source)
    blocks = b.reshape(x, [lengths[letter] for letter in letters])
    return b.reshape(blocks.permute([letters.index(letter) for letter in "".join(target)]), after)
