"""ScatterElements, ScatterND and TensorScatter."""

from math import prod

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import BOOL, F32, FLOATS, HALVES, I32, I64, U64, DType
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_empty, same_shape, static, static_sizes
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import indexing as ops
from onnx2cann.lowering.ops.assembly import off_axis, with_lengths
from onnx2cann.lowering.rules.constants import counting
from onnx2cann.lowering.rules.gathers import check_element_indices, coordinates, element_coordinates, non_negative

MAX_COMPARISONS = 2**26

_REDUCE_CODES = {"none": 0, "add": 1, "mul": 2}  # as aclnnScatter takes them
_EXTREME_OPS = {"max": "Max", "min": "Min"}


@lowers("ScatterElements")
def scatter_elements(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    axis = checked_axis(axis, x.rank)
    check_element_indices(x, indices, axis)
    if updates.dtype != x.dtype:
        raise Decline(f"the updates {updates.type} do not fit {x.type}")
    updates = conform(b, updates, indices.shape)
    if reduction not in (*_REDUCE_CODES, *_EXTREME_OPS, "mean"):
        raise Decline(f"the reduction '{reduction}' is not none, add, mul, max, min or mean")
    if always_empty(updates.shape):
        return x
    if reduction == "mean":
        return _average(b, x, indices, updates, axis)

    def along_axis() -> Tensor:
        targets = non_negative(b, indices, x.shape[axis])
        if reduction in _EXTREME_OPS:
            return _keep_extremes(b, x, targets, updates, axis, _EXTREME_OPS[reduction])
        return b.call(ops.Scatter(x, axis, targets, updates, _REDUCE_CODES[reduction]))

    def by_coordinates() -> Tensor:
        return _put(b, x, element_coordinates(b, x, indices, axis), updates, reduction)

    return b.first(along_axis, by_coordinates)


def _put(b: Builder, x: Tensor, targets: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "add"):
        raise Decline(f"aclnnIndexPutImpl has no reduction '{reduction}'")
    return b.call(ops.IndexPut(x, targets, updates, accumulate=reduction == "add", unsafe=False))


def _average(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """Averages each element with its updates. Integers are divided before they are added, so no sum overflows."""
    if x.dtype in (BOOL, U64):
        raise Decline(f"the mean of {x.type} is not supported")
    wide = _dtype_for_sums(x.dtype)
    wide_x, wide_updates = b.cast(x, wide), b.cast(updates, wide)

    def scatter_add(initial: Tensor, terms: Tensor) -> Tensor:
        return scatter_elements(b, initial, indices, terms, axis=axis, reduction="add")

    def divide_with_remainder(dividend: Tensor, divisor: Tensor) -> tuple[Tensor, Tensor]:
        quotient = b.lower("Div", dividend, divisor)
        return quotient, b.lower("Sub", dividend, b.lower("Mul", quotient, divisor))

    one = b.constant(1, wide)
    counts = scatter_add(one.broadcast_to(x.shape), one.broadcast_to(updates.shape))
    if wide != I64:
        return b.cast(b.lower("Div", scatter_add(wide_x, wide_updates), counts), x.dtype)
    counts_at_updates = b.lower("GatherElements", counts, indices, axis=axis)
    update_quotients, update_remainders = divide_with_remainder(wide_updates, counts_at_updates)
    own_quotients, own_remainders = divide_with_remainder(wide_x, counts)
    quotients = scatter_add(own_quotients, update_quotients)
    remainders = scatter_add(own_remainders, update_remainders)
    floored = b.lower("Div", b.lower("Sub", remainders, b.lower("Mod", remainders, counts)), counts)
    return b.cast(b.lower("Add", quotients, floored), x.dtype)


def _dtype_for_sums(dtype: DType) -> DType:
    if dtype not in FLOATS:
        return I64
    return F32 if dtype in HALVES else dtype


def _keep_extremes(b: Builder, x: Tensor, targets: Tensor, updates: Tensor, axis: int, extreme: str) -> Tensor:
    """No documented scatter takes a Max or a Min, so each position is compared with every index that may hit it."""
    if x.dtype == BOOL:
        return b.cast(_keep_extremes(b, b.cast(x, I32), targets, b.cast(updates, I32), axis, extreme), BOOL)
    comparisons = x.size * targets.shape[axis]
    if comparisons > MAX_COMPARISONS:
        raise Decline(f"aclnn has no scatter by {extreme}, and {comparisons} comparisons are over {MAX_COMPARISONS}")
    pads_after = [length - covered for length, covered in zip(x.shape, targets.shape)]
    pads_after[axis] = 0
    shape = (*with_lengths(x.shape, axis, 1), targets.shape[axis])

    def along_new_last_axis(tensor: Tensor, fill: int) -> Tensor:
        """Pads the tensor to the lengths of `x` off the axis, and moves the axis to the end."""
        padded = b.lower("Pad", tensor, np.array([0] * x.rank + pads_after), fill)
        return b.reshape(padded.move_axis(axis, -1), shape)

    # Looking the indices up stops the simulator at one that is out of range, as every other scatter does.
    positions = b.constant(counting(static(x.shape[axis])), targets.dtype)
    looked_up = along_new_last_axis(b.call(ops.Index(positions, [targets])), fill=-1)
    hits = b.lower("Equal", looked_up, b.reshape(positions, with_lengths((1,) * len(shape), axis, positions.size)))
    candidates = b.lower("Where", hits, along_new_last_axis(updates, fill=0), b.reshape(x, (*x.shape, 1)))
    return b.lower(extreme, x, b.lower(f"Reduce{extreme}", candidates, [-1], keepdims=0))


@lowers("ScatterND")
def scatter_nd(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    depth = static(indices.shape[-1]) if indices.rank > 0 else 0  # the number of axes that an index tuple addresses
    updates_rank = (indices.rank - 1) + (x.rank - depth)
    if not 1 <= depth <= x.rank or updates.dtype != x.dtype or updates.rank != updates_rank:
        raise Decline(f"the indices {indices.type} and the updates {updates.type} do not fit {x.type}")
    updates = conform(b, updates, indices.shape[:-1] + x.shape[depth:])
    if always_empty(updates.shape):
        return x
    targets = coordinates(b, indices, x.shape)
    count = prod(indices.shape[:-1])

    def by_coordinates() -> Tensor:
        return _put(b, x, targets, b.reshape(updates, (count, *x.shape[depth:])), reduction)

    def by_rows() -> Tensor:
        """Scatters into `x` as a matrix, with a row for each slice that an index tuple can address."""
        addressed = static_sizes(x.shape[:depth])
        rows, width = prod(addressed), prod(x.shape[depth:])
        row_numbers = b.call(ops.Index(b.constant(counting(rows).reshape(addressed)), targets))
        row_of_element = b.reshape(row_numbers, (count, 1)).broadcast_to((count, width))
        new_rows = b.reshape(updates, (count, width))
        y = scatter_elements(b, b.reshape(x, (rows, width)), row_of_element, new_rows, reduction=reduction)
        return b.reshape(y, x.shape)

    return b.first(by_coordinates, by_rows)


@lowers("TensorScatter")
def update_cache(
    b: Builder, cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = checked_axis(axis, cache.rank)
    other_axes_fit = same_shape(off_axis(update.shape, axis), off_axis(cache.shape, axis))
    if axis == 0 or mode not in ("linear", "circular") or not other_axes_fit:
        raise Decline(f"{update.type} cannot be written into {cache.type} along axis {axis} in mode '{mode}'")
    targets = b.constant(counting(static(update.shape[axis]), axis, cache.rank))
    if starts is not None:
        targets = b.lower("Add", b.reshape(starts, with_lengths((1,) * cache.rank, 0, cache.shape[0])), targets)
    if mode == "circular":
        targets = b.lower("Mod", targets, cache.shape[axis])
    return scatter_elements(b, cache, targets.broadcast_to(update.shape), update, axis=axis)
