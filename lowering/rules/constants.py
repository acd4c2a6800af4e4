"""Operators whose results follow from shapes and attributes alone. They become weights."""

import math

import numpy as np
import onnx

from onnx2cann.lowering.build.attributes import integers
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.folding import MAX_FOLDED_BYTES
from onnx2cann.lowering.build.guards import as_length
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.rule import NeedsConstant, Sizes
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, HALVES, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import high, maximum
from onnx2cann.lowering.ir.tensor import Array, Tensor


def require_table_fits(count: int) -> None:
    """Guards a table of `count` numbers that a rule is about to compute."""
    if count * I64.itemsize > MAX_FOLDED_BYTES:
        raise Decline(f"a computed constant of {count} elements is over the limit of {MAX_FOLDED_BYTES >> 30} GiB")


def counting(count: int, axis: int = 0, rank: int = 1) -> Array:
    """0, 1, ... along one axis of `rank`."""
    require_table_fits(count)
    return np.arange(count).reshape([count if other == axis else 1 for other in range(rank)])


@lowers("Shape")
def shape_of(b: Builder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.write(x.shape[start:end])


@lowers("Size")
def size_of(b: Builder, x: Tensor) -> Tensor:
    return b.write(x.size)


@lowers("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Sizes, *, value: Array | None = None) -> Tensor:
    element = b.constant(0, F32) if value is None else b.constant(value.reshape(()))
    return element.broadcast_to([as_length(b, n) for n in integers(shape)])


@lowers("Range")
def range_(b: Builder, start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Tensor:
    """Each element is `start + i * delta`, rounded once, so that errors do not add up along the range."""
    first, last, step = start.item(), limit.item(), delta.item()
    if step == 0 or not all(map(math.isfinite, (first, last, step))):
        raise Decline(f"the range from {first} to {last} in steps of {step} has no end")
    if start.dtype in HALVES and stash_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise Decline(f"stash_type {stash_type} is neither float nor double")
    count = math.ceil((last - first) / step) if start.dtype in FLOATS else -((first - last) // step)
    return b.constant((first + counting(max(count, 0)) * step).astype(start.dtype))


@lowers("Range", priority=FALLBACK)
def range_of_sizes(b: Builder, start: Tensor, limit: Sizes, delta: Array, *, stash_type: int = 1) -> Tensor:
    """Integers whose number depends on the data are the start of a table."""
    if (first := b.sizes(start)) is None:
        raise NeedsConstant("start", start)
    if not (step := delta.item()):
        raise Decline("a range in steps of 0 has no end")
    count = as_length(b, maximum(-((first.item() - limit.item()) // step), 0))
    table = b.constant(counting(high(count)) * step, start.dtype)
    return b.lower("Add", table.slice(0, 0, count), b.reshape(start, ()))


@lowers("EyeLike")
def eye_like(b: Builder, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.rank != 2:
        raise Decline(f"it needs a matrix, got {x.type}")
    require_table_fits(x.size)
    ones = b.constant(np.eye(x.shape[0], x.shape[1], k, bool))
    return b.cast(ones, x.dtype) if dtype is None else b.lower("Cast", ones, to=dtype)
