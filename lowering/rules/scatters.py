"""The scatters, and what is built from them."""

from math import prod

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axis, integers
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.dtypes import BOOL, F32, FLOATS, HALVES, I32, I64, U64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops import indexing as ops
from onnx2cann.lowering.ops.assembly import off_axis, with_lengths
from onnx2cann.lowering.rules.constants import counting, require_table_fits
from onnx2cann.lowering.rules.gathers import check_element_indices, coordinates, element_coordinates, non_negative

MAX_COMPARISONS = 2**26

_REDUCE_CODES = {"none": 0, "add": 1, "mul": 2}


@lowers("ScatterElements")
def scatter_elements(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    axis = checked_axis(axis, x.rank)
    check_element_indices(x, indices, axis)
    if updates.dtype != x.dtype:
        raise Decline(f"the updates {updates.type} do not fit {x.type}")
    updates = conform(b, updates, indices.shape)
    if reduction not in (*_REDUCE_CODES, "max", "min", "mean"):
        raise Decline(f"the reduction '{reduction}' is not none, add, mul, max, min or mean")
    if not updates.size:
        return x
    if reduction == "mean":
        return _average(b, x, indices, updates, axis)

    def in_one_call() -> Tensor:
        places = non_negative(b, indices, x.shape[axis])
        if reduction not in _REDUCE_CODES:
            return _keep_extremes(b, x, places, updates, axis, reduction.capitalize())
        return b.call(ops.Scatter(x, axis, places, updates, _REDUCE_CODES[reduction]))

    return b.first(in_one_call, lambda: _put(b, x, element_coordinates(b, x, indices, axis), updates, reduction))


def _put(b: Builder, x: Tensor, places: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "add"):
        raise Decline(f"aclnnIndexPutImpl has no reduction '{reduction}'")
    return b.call(ops.IndexPut(x, places, updates, accumulate=reduction == "add", unsafe=False))


def _average(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """The mean of each element and its updates. Integers are divided before they are added, so no sum overflows."""
    if x.dtype in (BOOL, U64):
        raise Decline(f"the mean of {x.type} is not supported")
    wide = I64 if x.dtype not in FLOATS else F32 if x.dtype in HALVES else x.dtype
    own, added, one = b.cast(x, wide), b.cast(updates, wide), b.constant(1, wide)

    def total(initial: Tensor, terms: Tensor) -> Tensor:
        return scatter_elements(b, initial, indices, terms, axis=axis, reduction="add")

    def divided(dividend: Tensor, divisor: Tensor) -> tuple[Tensor, Tensor]:
        quotient = b.lower("Div", dividend, divisor)
        return quotient, b.lower("Sub", dividend, b.lower("Mul", quotient, divisor))

    counts = total(one.broadcast_to(x.shape), one.broadcast_to(updates.shape))
    if wide != I64:
        return b.cast(b.lower("Div", total(own, added), counts), x.dtype)
    shares = divided(added, b.lower("GatherElements", counts, indices, axis=axis))
    quotients, rest = map(total, divided(own, counts), shares)
    floored = b.lower("Div", b.lower("Sub", rest, b.lower("Mod", rest, counts)), counts)
    return b.cast(b.lower("Add", quotients, floored), x.dtype)


def _keep_extremes(b: Builder, x: Tensor, places: Tensor, updates: Tensor, axis: int, extreme: str) -> Tensor:
    """No documented scatter takes a Max or a Min, so each position is compared with every index that may hit it."""
    if x.dtype == BOOL:
        return b.cast(_keep_extremes(b, b.cast(x, I32), places, b.cast(updates, I32), axis, extreme), BOOL)
    if (comparisons := x.size * places.shape[axis]) > MAX_COMPARISONS:
        raise Decline(f"aclnn has no scatter by {extreme}, and {comparisons} comparisons are over {MAX_COMPARISONS}")
    spare = [0 if a == axis else x.shape[a] - places.shape[a] for a in range(x.rank)]
    pads, shape = [0] * x.rank + spare, (*with_lengths(x.shape, axis, 1), places.shape[axis])

    def along_new_last_axis(tensor: Tensor, fill: int) -> Tensor:
        padded = b.lower("Pad", tensor, np.array(pads), fill)
        return b.reshape(padded.move_axis(axis, -1), shape)

    # Looking the indices up stops the simulator at one that is out of range, as every other scatter does.
    positions = b.constant(counting(x.shape[axis]), places.dtype)
    targets = along_new_last_axis(b.call(ops.Index(positions, [places])), -1)
    hits = b.lower("Equal", targets, b.reshape(positions, with_lengths((1,) * len(shape), axis, positions.size)))
    candidates = b.lower("Where", hits, along_new_last_axis(updates, 0), b.reshape(x, (*x.shape, 1)))
    return b.lower(extreme, x, b.lower(f"Reduce{extreme}", candidates, [-1], keepdims=0))


@lowers("ScatterND")
def scatter_nd(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    depth = indices.shape[-1] if indices.rank else 0
    if not 1 <= depth <= x.rank or (updates.dtype, updates.rank) != (x.dtype, indices.rank - 1 + x.rank - depth):
        raise Decline(f"the indices {indices.type} and the updates {updates.type} do not fit {x.type}")
    updates = conform(b, updates, indices.shape[:-1] + x.shape[depth:])
    if not updates.size:
        return x
    places = coordinates(b, indices, x.shape)
    count, rows, width = places[0].size, prod(x.shape[:depth]), prod(x.shape[depth:])

    def by_rows() -> Tensor:
        numbers = b.call(ops.Index(b.constant(counting(rows).reshape(x.shape[:depth])), places))
        spread, values = b.reshape(numbers, (count, 1)).broadcast_to((count, width)), b.reshape(updates, (count, width))
        return b.reshape(scatter_elements(b, b.reshape(x, (rows, width)), spread, values, reduction=reduction), x.shape)

    return b.first(lambda: _put(b, x, places, b.reshape(updates, (count, *x.shape[depth:])), reduction), by_rows)


@lowers("TensorScatter")
def update_cache(
    b: Builder, cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = checked_axis(axis, cache.rank)
    if axis == 0 or mode not in ("linear", "circular") or off_axis(update.shape, axis) != off_axis(cache.shape, axis):
        raise Decline(f"{update.type} cannot be written into {cache.type} along axis {axis} in mode '{mode}'")
    places = b.constant(counting(update.shape[axis], axis, cache.rank))
    if starts:
        places = b.lower("Add", b.reshape(starts, with_lengths((1,) * cache.rank, 0, cache.shape[0])), places)
    if mode == "circular":
        places = b.lower("Mod", places, cache.shape[axis])
    return scatter_elements(b, cache, places.broadcast_to(update.shape), update, axis=axis)


@lowers("Col2Im")
def columns_to_image(
    b: Builder,
    x: Tensor,
    image_shape: Array,
    block_shape: Array,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Adds each element of each block in at its place in the padded image, and crops that."""
    image, block = integers(image_shape), integers(block_shape)
    rank = len(image)
    dilations, pads, strides = dilations or [1] * rank, pads or [0] * 2 * rank, strides or [1] * rank
    if not len(block) == len(dilations) == len(strides) == len(pads) / 2 == rank or min(pads) < 0:
        raise Decline(f"the block, dilations, strides and pads do not fit an image of {image}")
    if min(*block, *dilations, *strides) < 1:
        raise Decline("the block, dilations and strides must be positive")
    padded = [length + pads[axis] + pads[rank + axis] for axis, length in enumerate(image)]
    counts = [(n - (k - 1) * gap - 1) // step + 1 for n, k, gap, step in zip(padded, block, dilations, strides)]
    if x.rank != 3 or x.shape[1] % prod(block) or x.shape[2] != prod(counts) or min(counts) < 1:
        raise Decline(f"{x.type} does not hold {counts} blocks of {block}")
    require_table_fits(prod(block + counts))
    grid = np.indices(block + counts, sparse=True)
    places = np.ravel_multi_index([grid[a] * dilations[a] + grid[rank + a] * strides[a] for a in range(rank)], padded)
    leading = (x.shape[0], x.shape[1] // prod(block))
    columns = b.reshape(x, (*leading, places.size)).move_axis(2, 0)
    zeros = b.constant(0, x.dtype).broadcast_to((prod(padded), *leading))
    y = b.reshape(_put(b, zeros, [b.constant(places.ravel())], columns, "add").move_axis(0, 2), (*leading, *padded))
    for axis, (before, length) in enumerate(zip(pads, image), start=2):
        y = y.slice(axis, before, before + length)
    return y
