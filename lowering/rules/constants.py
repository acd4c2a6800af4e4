"""Operators whose results follow from shapes and attributes alone. They become weights."""

import math

import numpy as np
import onnx

from onnx2cann.lowering.build.attributes import size_list
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.folding import MAX_FOLDED_BYTES
from onnx2cann.lowering.build.guards import as_length
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.rule import NeedsConstant, Sizes
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, HALVES, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, high, maximum, static
from onnx2cann.lowering.ir.tensor import Array, Tensor


def require_table_fits(count: Size) -> None:
    """Declines if a table of `count` numbers, which a rule is about to compute, would be too large."""
    if count * I64.itemsize > MAX_FOLDED_BYTES:
        raise Decline(f"a computed constant of {count} elements is over the limit of {MAX_FOLDED_BYTES >> 30} GiB")


def counting(count: Size, axis: int = 0, rank: int = 1) -> Array:
    """Returns 0, 1, ... along one axis of an array of this rank. Declines a count that only a run knows."""
    length = static(count)
    require_table_fits(length)
    return np.arange(length).reshape([length if other == axis else 1 for other in range(rank)])


@lowers("Shape")
def shape_of(b: Builder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.sizes.write(x.shape[start:end])


@lowers("Size")
def size_of(b: Builder, x: Tensor) -> Tensor:
    return b.sizes.write(x.size)


@lowers("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Sizes, *, value: Array | None = None) -> Tensor:
    element = b.constant(0, F32) if value is None else b.constant(value.reshape(()))
    return element.broadcast_to([as_length(b, size) for size in size_list(shape)])


@lowers("Range")
def range_(b: Builder, start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Tensor:
    """Each element is `start + i * delta`, rounded once, so that errors do not add up along the range."""
    first, last, increment = start.item(), limit.item(), delta.item()
    if increment == 0 or not all(map(math.isfinite, (first, last, increment))):
        raise Decline(f"the range from {first} to {last} in steps of {increment} has no end")
    if start.dtype in HALVES and stash_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise Decline(f"stash_type {stash_type} is neither float nor double")
    is_float = start.dtype in FLOATS
    count = math.ceil((last - first) / increment) if is_float else _integer_count(first, last, increment)
    elements = first + counting(maximum(count, 0)) * increment
    return b.constant(elements.astype(start.dtype))


def _integer_count(first: Size, last: Size, increment: int) -> Size:
    """Returns `(last - first) / increment`, rounded up."""
    return -((first - last) // increment)


@lowers("Range", priority=FALLBACK)
def range_of_sizes(b: Builder, start: Tensor, limit: Sizes, delta: Array, *, stash_type: int = 1) -> Tensor:
    """Takes integers whose number depends on the data from the front of a table that is as long as their bound."""
    first = b.sizes.read(start)
    if first is None:
        raise NeedsConstant("start", start)
    increment = delta.item()
    if increment == 0:
        raise Decline("a range in steps of 0 has no end")
    count = as_length(b, maximum(_integer_count(first.item(), limit.item(), increment), 0))
    table = b.constant(counting(high(count)) * increment, start.dtype)
    return b.lower("Add", table.slice(0, 0, count), b.reshape(start, ()))


@lowers("EyeLike")
def eye_like(b: Builder, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.rank != 2:
        raise Decline(f"it needs a matrix, got {x.type}")
    rows, columns = x.static_shape
    require_table_fits(rows * columns)
    ones = b.constant(np.eye(rows, columns, k, bool))
    return b.cast(ones, x.dtype) if dtype is None else b.lower("Cast", ones, to=dtype)
