"""The aclnn functions that decompositions are made of, as ONNX operators."""

from math import prod

import onnx

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.copies import Cast, Copy
from onnx2cann.lowering.ops.indexing import Index, IndexPut, Scatter
from onnx2cann.lowering.ops.reductions import ArgMax, ArgMin
from onnx2cann.lowering.ops.unpooling import Put


def equivalent_of(b: Builder, op: Op) -> Tensor:
    if isinstance(op, Copy):  # a tensor of its own, which is dense
        return b.lower("Reshape", op.src, op.src.static_shape, allowzero=1)
    if isinstance(op, Cast):
        return b.lower("Cast", op.x, to=onnx.helper.np_dtype_to_tensor_dtype(op.dtype))
    if isinstance(op, Put) and not op.accumulate:
        flat = [b.reshape(x, [x.size]) for x in op.inputs]
        return b.reshape(b.lower("ScatterElements", *flat), op.inputs[0].shape)
    if isinstance(op, ArgMax | ArgMin):
        return b.lower(type(op).__name__, op.x, axis=op.dim, keepdims=op.keepdim)
    if isinstance(op, Index):
        columns = [b.reshape(b.cast(indices, I64), (*indices.shape, 1)) for indices in op.indices]
        return b.lower("GatherND", op.x, b.lower("Concat", *columns, axis=-1))
    if isinstance(op, Scatter) and op.index.shape == op.src.shape:
        reduction = ("none", "add", "mul")[op.reduce]
        return b.lower("ScatterElements", op.x, op.index, op.src, axis=op.dim, reduction=reduction)
    if isinstance(op, IndexPut) and len(op.indices) == 1:
        return _scattered_rows(b, op)
    raise Decline(f"the rule knows only {op.api.name} for it")


def _scattered_rows(b: Builder, op: IndexPut) -> Tensor:
    [indices], width = op.indices, prod(op.x.shape[1:])
    rows, updates = b.reshape(op.x, (op.x.shape[0], width)), b.reshape(op.values, (indices.size, width))
    targets = b.reshape(indices, (indices.size, 1)).broadcast_to(updates.shape)
    y = b.lower("ScatterElements", rows, targets, updates, reduction="add" if op.accumulate else "none")
    return b.reshape(y, op.x.shape)
