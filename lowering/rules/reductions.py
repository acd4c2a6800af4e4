"""The Reduce operators, the indices of extremes, TopK and running totals."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axis, integers
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import all_of, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.build.shape_arithmetic import OnSizes, SizeTensor
from onnx2cann.lowering.ir.dtypes import BOOL, FLOATS, I64, U64, DType
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import (
    Size,
    always_empty,
    always_equal,
    as_size,
    at_most,
    low,
    maximum,
    minimum,
    static,
)
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.reductions import Amax, Amin, ArgMax, ArgMin, Cumsum, Mean, ProdDim, ReduceSum
from onnx2cann.lowering.ops.topk import Topk
from onnx2cann.lowering.rules.casts import in_full_precision, without_halves
from onnx2cann.passes.traits import Selection, Traits

# Reduces a tensor that has elements over some axes, in rising order. The result may keep or drop them.
Reducer = Callable[[Builder, Tensor, list[int]], Tensor]


def _finite(b: Builder, x: Tensor) -> Tensor:
    """Returns `x` without infinities, so that subtracting it from one gives no NaN."""
    largest = float(np.finfo(x.dtype).max)
    return b.lower("Clip", x, -largest, largest)


def _sort_keys(b: Builder, x: Tensor) -> Tensor:
    """Returns `x`, or for uint64, which few operators compare, an int64 of the same order: its top bit is flipped."""
    return b.lower("BitwiseXor", b.cast(x, I64), -(2**63)) if x.dtype == U64 else x


def _from_sort_keys(b: Builder, keys: Tensor, dtype: DType) -> Tensor:
    return b.cast(b.lower("BitwiseXor", keys, -(2**63)), U64) if dtype == U64 else keys


def _reduces(
    op: str, *, when_empty: float, needs_float32: bool = False, on_sizes: OnSizes | None = None
) -> Callable[[Reducer], Reducer]:
    """Registers the rule for a Reduce operator, which deals with the inputs and attributes that all share.

    `when_empty` is the result of reducing no elements.
    """

    def register(reducer: Reducer) -> Reducer:
        @lowers(op, traits=Traits(needs_float32=needs_float32), on_sizes=on_sizes)
        def rule(
            b: Builder, x: Tensor, axes: Array | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Tensor:
            reduced = _reduced_axes(x, axes, bool(noop_with_empty_axes))
            if keepdims:
                shape = [1 if axis in reduced else length for axis, length in enumerate(x.shape)]
            else:
                shape = [length for axis, length in enumerate(x.shape) if axis not in reduced]
            if always_empty(x.shape):
                return _nearest_constant(b, when_empty, x.dtype).broadcast_to(shape)
            if math.isinf(when_empty):  # aclnn finds no extreme of nothing
                x = _padded_if_maybe_empty(b, x, reduced, when_empty)
            longer_than_one = [axis for axis in reduced if not always_equal(x.shape[axis], 1)]
            return b.reshape(reducer(b, x, longer_than_one), shape)

        return reducer

    return register


def _reduced_axes(x: Tensor, axes: Array | None, noop_with_empty_axes: bool) -> list[int]:
    if axes is not None and axes.size:
        return sorted({checked_axis(axis, x.rank) for axis in integers(axes)})
    return [] if noop_with_empty_axes else list(range(x.rank))


def _padded_if_maybe_empty(b: Builder, x: Tensor, axes: list[int], value: float) -> Tensor:
    """Returns `x` with `value` appended along each of these axes that some run may leave empty."""
    maybe_empty = [axis for axis in axes if low(x.shape[axis]) < 1]
    if not maybe_empty:
        return x
    before, after = [0] * len(maybe_empty), [1] * len(maybe_empty)
    return b.lower("Pad", x, before + after, _nearest_constant(b, value, x.dtype), maybe_empty)


def _nearest_constant(b: Builder, value: float, dtype: DType) -> Tensor:
    """Returns the scalar of this type that is nearest to `value`, which may be infinite or NaN."""
    if dtype in FLOATS:
        return b.constant(value, dtype)
    if dtype == BOOL:
        return b.constant(value > 0, dtype)
    if math.isnan(value):
        return b.constant(0, dtype)
    limits = np.iinfo(dtype)
    return b.constant(min(max(value, limits.min), limits.max), dtype)


def _reduce_sizes(combine: Callable[[Size, Size], Size]) -> OnSizes:
    """Returns the `on_sizes` of a Reduce operator. It takes a vector, for which `axes` can name only one axis."""

    def on_sizes(
        x: SizeTensor, axes: SizeTensor | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> SizeTensor | None:
        if x.elements.ndim != 1 or not x.elements.size or noop_with_empty_axes:
            return None
        result = reduce(combine, x.elements)
        return x.with_elements(np.full((1,) if keepdims else (), result, object))

    return on_sizes


# aclnn takes an empty list of dims to mean all of them, so no call may be made with one.


@_reduces("ReduceSum", when_empty=0, needs_float32=True, on_sizes=_reduce_sizes(operator.add))
def _sum(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    return b.call(ReduceSum(x, axes, True, x.dtype)) if axes else x


@_reduces("ReduceMax", when_empty=-math.inf, on_sizes=_reduce_sizes(maximum))
def _max(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    if not axes:
        return x
    largest_keys = b.call(Amax(_sort_keys(b, x), axes, True))
    return _from_sort_keys(b, largest_keys, x.dtype)


@_reduces("ReduceMin", when_empty=math.inf, on_sizes=_reduce_sizes(minimum))
def _min(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    if not axes:
        return x
    smallest_keys = b.call(Amin(_sort_keys(b, x), axes, True))
    return _from_sort_keys(b, smallest_keys, x.dtype)


@_reduces("ReduceMean", when_empty=math.nan)
def _mean(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    if not axes:
        return x
    if x.dtype in FLOATS:
        return b.call(Mean(x, axes, True, x.dtype))
    total = _sum(b, x if x.dtype.itemsize == 8 else b.cast(x, I64), axes)
    return b.cast(b.lower("Div", total, x.size // total.size), x.dtype)


@_reduces("ReduceProd", when_empty=1, needs_float32=True, on_sizes=_reduce_sizes(operator.mul))
def _product(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    """aclnn multiplies along one axis, so the axes are merged where the first of them stands."""
    if not axes:
        return x
    before = list(range(axes[0]))
    after = [axis for axis in range(axes[0], x.rank) if axis not in axes]
    lengths = [math.prod(x.shape[axis] for axis in group) for group in (before, axes, after)]
    merged = b.reshape(x.permute(before + axes + after), lengths)
    return b.call(ProdDim(merged, 1, True, x.dtype))


@_reduces("ReduceL2", when_empty=0, needs_float32=True)
def _euclidean_norm(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    """ONNX's function body would overflow float16 squares, and take a float64 root in float32."""
    wide = in_full_precision(b, x)
    return b.cast(b.lower("Sqrt", _sum(b, b.lower("Mul", wide, wide), axes)), x.dtype)


@_reduces("ReduceLogSumExp", when_empty=-math.inf, needs_float32=True)
def _log_sum_exp(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    """Subtracts the maximum first. ONNX's function body counts on float64 not to overflow."""
    wide = in_full_precision(b, x)
    shift = _finite(b, _max(b, wide, axes))
    total = _sum(b, b.lower("Exp", b.lower("Sub", wide, shift)), axes)
    return b.cast(b.lower("Add", b.lower("Log", total), shift), x.dtype)


@lowers("ArgMax", "ArgMin")
def index_of_extreme(
    b: Builder, x: Tensor, *, op_type: str, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    axis = checked_axis(axis, x.rank)
    length = x.shape[axis]
    if always_equal(length, 0):
        raise Decline(f"the axis {axis} of {x.type} has no element to pick")
    find = ArgMax if op_type == "ArgMax" else ArgMin
    keys = _sort_keys(b, x)
    if not select_last_index:
        return b.call(find(keys, axis, bool(keepdims)))
    backward = b.lower("Slice", keys, [-1], [-length - 1], [axis], [-1])
    return b.lower("Sub", length - 1, b.call(find(backward, axis, bool(keepdims))))


@lowers("Hardmax")
def hardmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    axis = checked_axis(axis, x.rank)
    if always_empty(x.shape):
        return x
    positions = np.arange(static(x.shape[axis])).reshape(-1, *[1] * (x.rank - axis - 1))
    return b.cast(b.lower("Equal", b.call(ArgMax(x, axis, True)), positions), x.dtype)


@lowers("TopK", traits=Traits(selection=Selection.ALONG_AXIS))
def top_k(b: Builder, x: Tensor, k: Sizes, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Sequence[Tensor]:
    """`sorted=0` allows any order, so the sorted one serves."""
    axis = checked_axis(axis, x.rank)
    if k.size != 1:
        raise Decline(f"k must be one number, got {k.tolist()}")
    count, length = as_size(k.item()), x.shape[axis]
    require(b, all_of([at_most(0, count), at_most(count, length)]), f"k must be from 0 to {length}, got {{}}", count)
    count = minimum(maximum(count, 0), length)
    keys, indices = b.call_all(Topk(_sort_keys(b, x), count, axis, bool(largest), True))
    return _from_sort_keys(b, keys, x.dtype), indices


@lowers("CumSum", traits=Traits(needs_float32=True))
def running_sum(b: Builder, x: Tensor, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return b.call(Cumsum(x, checked_axis(axis.item(), x.rank), bool(exclusive), bool(reverse)))


@lowers("CumProd", traits=Traits(needs_float32=True))
def running_product(b: Builder, x: Tensor, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    wide = without_halves(b, x)
    along = checked_axis(axis.item(), x.rank)
    products = _scan(b, wide, along, partial(b.lower, "Mul"), 1, exclusive=bool(exclusive), reverse=bool(reverse))
    return b.cast(products, x.dtype)


@lowers("LogCumSumExp")
def running_log_sum_exp(b: Builder, x: Tensor, *, axis: int = 0) -> Tensor:
    """ONNX's function body needs control flow."""

    def log_add_exp(left: Tensor, right: Tensor) -> Tensor:
        larger, smaller = b.lower("Max", left, right), b.lower("Min", left, right)
        ratio = b.lower("Exp", b.lower("Sub", smaller, _finite(b, larger)))
        return b.lower("Add", larger, b.lower("Log1p", ratio))

    totals = _scan(b, in_full_precision(b, x), checked_axis(axis, x.rank), log_add_exp, -math.inf)
    return b.cast(totals, x.dtype)


def _scan(
    b: Builder,
    x: Tensor,
    axis: int,
    combine: Callable[[Tensor, Tensor], Tensor],
    identity: float,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """Returns running totals in log2(length) rounds, each of which doubles the run that an element covers."""
    if always_empty(x.shape):
        return x
    length = static(x.shape[axis])

    def shifted(y: Tensor, distance: int) -> Tensor:
        filler = b.constant(identity, y.dtype).broadcast_to(y.shape).slice(axis, 0, distance)
        if reverse:
            return b.lower("Concat", y.slice(axis, distance), filler, axis=axis)
        return b.lower("Concat", filler, y.slice(axis, 0, length - distance), axis=axis)

    totals = shifted(x, 1) if exclusive else x
    distance = 1
    while distance < length:
        totals = combine(totals, shifted(totals, distance))
        distance *= 2
    return totals
