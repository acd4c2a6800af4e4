"""MaxUnpool. Its indices count over the whole output, and aclnn's within each plane."""

from math import prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Shape, Tensor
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
    if x.rank < 3 or indices.shape != x.shape:
        raise Decline(f"it needs data of rank 3 or more and indices of that shape, got {x.type} and {indices.type}")
    shape = _default_shape(x, kernel_shape, strides, pads) if output_shape is None else tuple(output_shape.tolist())
    if len(shape) != x.rank or shape[:2] != x.shape[:2] or min(shape) < 0 or (x.size and not prod(shape)):
        raise Decline(f"{x.type} cannot be unpooled to {list(shape)}")
    zeros = b.constant(0, x.dtype).broadcast_to(shape)
    if not x.size:
        return zeros

    def unpool() -> Tensor:
        if places := _places_in_planes(b, indices, shape):
            return _unpool(b, x, places, shape, planes=shape[:2])
        return _unpool(b, x, indices, shape, planes=(1, 1))  # any index may point anywhere, so all is one plane

    def put() -> Tensor:
        return b.call(Put(zeros, indices, x, accumulate=False))

    # Put takes more types, and an output smaller than the input, and is listed for more chips.
    return b.first(unpool, put) if MaxUnpool2d.plain_api.is_listed(b.chip) else b.first(put, unpool)


def _default_shape(x: Tensor, kernel: Ints, strides: Ints, pads: Ints) -> Shape:
    rank = x.rank - 2
    strides, pads = strides or (1,) * rank, pads or (0,) * 2 * rank
    if not len(kernel) == len(strides) == len(pads) / 2 == rank or min(*kernel, *strides) < 1 or min(pads) < 0:
        raise Decline(f"kernel_shape {list(kernel)}, strides {list(strides)} and pads {list(pads)} do not fit {x.type}")
    columns = zip(x.shape[2:], kernel, strides, pads[:rank], pads[rank:])
    return (*x.shape[:2], *((n - 1) * stride + k - before - after for n, k, stride, before, after in columns))


def _places_in_planes(b: Builder, indices: Tensor, shape: Shape) -> Tensor | None:
    """The pool's own indices, if `indices` are those plus the start of each plane of `shape`."""
    if prod(shape[:2]) > 1:
        add = _writer(b, indices)
        if not isinstance(add, Add) or add.alpha != 1 or add.x.shape != indices.shape:
            return None
        if (starts := add.other.value) is None or not np.array_equal(starts, plane_starts(shape)):
            return None
        indices = add.x
    if not isinstance(cast := _writer(b, indices), Cast) or not isinstance(pool := _writer(b, cast.x), IndexingPool):
        return None
    in_range = pool.indices.buffer is cast.x.buffer and prod(pool.x.shape[2:]) <= prod(shape[2:])
    return b.reshape(cast.x, indices.shape) if in_range else None


def _writer(b: Builder, x: Tensor) -> Op | None:
    return b.producer(x) if x.is_whole_buffer else None


def _unpool(b: Builder, x: Tensor, indices: Tensor, shape: Shape, planes: Shape) -> Tensor:
    kept = 1 if x.rank < 5 else 2  # trailing axes; the rest of each plane is folded into one more

    def plane_of(shape: Shape) -> Shape:
        return (prod(shape[:-kept]) // prod(planes), *shape[-kept:])

    x, indices = (b.reshape(tensor, (*planes, *plane_of(x.shape))) for tensor in (x, indices))
    if kept == 1:
        return b.reshape(b.call(MaxUnpool2d(x, indices, plane_of(shape))), shape)
    return b.reshape(b.call(MaxUnpool3d(x, indices, plane_of(shape), stride=(1, 1, 1), padding=(0, 0, 0))), shape)
