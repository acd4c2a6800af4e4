"""MaxUnpool. Its indices count over the whole output, and aclnn's within each plane."""

from math import prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Shape, always_empty, are_static, same_shape, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.arithmetic import Add
from onnx2cann.lowering.ops.copies import Cast
from onnx2cann.lowering.ops.pooling import IndexingPool
from onnx2cann.lowering.ops.unpooling import MaxUnpool2d, MaxUnpool3d, Put
from onnx2cann.passes.fusions.unpooling import plane_starts


@lowers("MaxUnpool")
def max_unpool(
    b: Builder,
    x: Tensor,
    indices: Tensor,
    output_shape: Array | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
) -> Tensor:
    if x.rank < 3 or not same_shape(indices.shape, x.shape):
        raise Decline(f"it needs data of rank 3 or more and indices of that shape, got {x.type} and {indices.type}")
    shape = _default_shape(x, kernel_shape, strides, pads) if output_shape is None else tuple(output_shape.tolist())
    keeps_planes = len(shape) == x.rank and same_shape(shape[:2], x.shape[:2])
    leaves_no_room = always_empty(shape) and not always_empty(x.shape)
    if not keeps_planes or min(shape) < 0 or leaves_no_room:
        raise Decline(f"{x.type} cannot be unpooled to {list(shape)}")
    zeros = b.constant(0, x.dtype).broadcast_to(shape)
    if always_empty(x.shape):
        return zeros

    def unpool() -> Tensor:
        within_planes = _indices_within_planes(b, indices, shape)
        if within_planes is not None:
            return _unpool(b, x, within_planes, shape, planes=shape[:2])
        return _unpool(b, x, indices, shape, planes=(1, 1))  # any index may point anywhere, so all is one plane

    def put() -> Tensor:
        return b.call(Put(zeros, indices, x, accumulate=False))

    # Put takes more types, and an output smaller than the input, and is listed for more chips.
    if MaxUnpool2d.plain_api.is_listed(b.chip):
        return b.first(unpool, put)
    return b.first(put, unpool)


def _default_shape(x: Tensor, kernel: Ints, strides: Ints, pads: Ints) -> Shape:
    """Returns the result's shape for a node that has no `output_shape`."""
    rank = x.rank - 2
    strides = strides or (1,) * rank
    pads = pads or (0,) * 2 * rank
    covers_each_axis = len(kernel) == rank and len(strides) == rank and len(pads) == 2 * rank
    if not covers_each_axis or min(*kernel, *strides) < 1 or min(pads) < 0:
        raise Decline(f"kernel_shape {list(kernel)}, strides {list(strides)} and pads {list(pads)} do not fit {x.type}")
    lengths = [
        (length - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[rank + axis]
        for axis, length in enumerate(x.shape[2:])
    ]
    return (*x.shape[:2], *lengths)


def _indices_within_planes(b: Builder, indices: Tensor, shape: Shape) -> Tensor | None:
    """Returns a pool's own indices, if `indices` are those plus the start of each plane of `shape`."""
    if prod(shape[:2]) > 1:
        add = _producer_of_whole(b, indices)
        if not isinstance(add, Add) or not _adds_plane_starts(add, shape) or not same_shape(add.x.shape, indices.shape):
            return None
        indices = add.x
    cast = _producer_of_whole(b, indices)
    if not isinstance(cast, Cast):
        return None
    pool = _producer_of_whole(b, cast.x)
    if not isinstance(pool, IndexingPool) or pool.indices.buffer is not cast.x.buffer:
        return None
    if prod(pool.x.shape[2:]) > prod(shape[2:]):  # an index could lie past the end of its plane
        return None
    return b.reshape(cast.x, indices.shape)


def _adds_plane_starts(add: Add, shape: Shape) -> bool:
    addend = add.other.value
    if add.alpha != 1 or addend is None or not are_static(shape):
        return False
    return np.array_equal(addend, plane_starts(static_sizes(shape)))


def _producer_of_whole(b: Builder, x: Tensor) -> Op | None:
    """Returns the call that wrote `x`, if `x` is all of that result in its order."""
    return b.producer(x) if x.is_whole_buffer else None


def _unpool(b: Builder, x: Tensor, indices: Tensor, shape: Shape, planes: Shape) -> Tensor:
    """Makes one call. `planes` is the batch and the channels as the call sees them; indices count within a plane."""
    dimensions = 2 if x.rank < 5 else 3

    def plane_of(whole: Shape) -> Shape:
        """Keeps the last axes, and merges the rest of a plane into its first axis."""
        merged = len(whole) - (dimensions - 1)
        return (prod(whole[:merged]) // prod(planes), *whole[merged:])

    input_shape = (*planes, *plane_of(x.shape))
    x, indices = b.reshape(x, input_shape), b.reshape(indices, input_shape)
    if dimensions == 2:
        y = b.call(MaxUnpool2d(x, indices, plane_of(shape)))
    else:
        y = b.call(MaxUnpool3d(x, indices, plane_of(shape), stride=(1, 1, 1), padding=(0, 0, 0)))
    return b.reshape(y, shape)
