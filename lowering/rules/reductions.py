"""The Reduce operators, the indices of extremes, TopK and running totals."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.dtypes import BOOL, FLOATS, I64, U64, DType
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import at_most, low, maximum, minimum
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.reductions import Amax, Amin, ArgMax, ArgMin, Cumsum, Mean, ProdDim, ReduceSum
from onnx2cann.lowering.ops.topk import Topk
from onnx2cann.lowering.rules.casts import in_full_precision, without_halves
from onnx2cann.passes.traits import Selection, Traits

# Reduces a tensor that has elements over some axes, in rising order. The result may keep or drop them.
Reducer = Callable[[Builder, Tensor, list[int]], Tensor]


def _finite(b: Builder, x: Tensor) -> Tensor:
    """`x` without infinities, so that subtracting it from one gives no NaN."""
    largest = float(np.finfo(x.dtype).max)
    return b.lower("Clip", x, -largest, largest)


def _sort_keys(b: Builder, x: Tensor) -> Tensor:
    """Few operators compare uint64. With its top bit flipped, it has the same order as an int64."""
    return b.lower("BitwiseXor", b.cast(x, I64), -(2**63)) if x.dtype == U64 else x


def _from_sort_keys(b: Builder, keys: Tensor, dtype: DType) -> Tensor:
    return b.cast(b.lower("BitwiseXor", keys, -(2**63)), U64) if dtype == U64 else keys


def _reduces(op: str, *, of_nothing: float, needs_float32: bool = False) -> Callable[[Reducer], Reducer]:
    """Registers the rule for a Reduce operator, which deals with the inputs and attributes that all share."""

    def register(reducer: Reducer) -> Reducer:
        @lowers(op, traits=Traits(needs_float32=needs_float32))
        def rule(
            b: Builder, x: Tensor, axes: Array | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Tensor:
            given = [] if axes is None else axes.reshape(-1).tolist()
            dims = sorted(
                {checked_axis(axis, x.rank) for axis in given or range(0 if noop_with_empty_axes else x.rank)}
            )
            shape = [1 if axis in dims else n for axis, n in enumerate(x.shape) if keepdims or axis not in dims]
            if not x.size:
                return b.constant(_nearest(of_nothing, x.dtype), x.dtype).broadcast_to(shape)
            if math.isinf(of_nothing) and (may_be_empty := [axis for axis in dims if low(x.shape[axis]) < 1]):
                pads = [0] * len(may_be_empty) + [1] * len(may_be_empty)  # aclnn finds no extreme of nothing
                x = b.lower("Pad", x, pads, b.constant(_nearest(of_nothing, x.dtype), x.dtype), may_be_empty)
            return b.reshape(reducer(b, x, [axis for axis in dims if x.shape[axis] != 1]), shape)

        return reducer

    return register


def _nearest(value: float, dtype: DType) -> float:
    if dtype in FLOATS:
        return value
    if dtype == BOOL:
        return value > 0
    return 0 if math.isnan(value) else min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)


# aclnn takes an empty list of dims to mean all of them, so no call may be made with one.


@_reduces("ReduceSum", of_nothing=0, needs_float32=True)
def _sum(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    return b.call(ReduceSum(x, axes, True, x.dtype)) if axes else x


@_reduces("ReduceMax", of_nothing=-math.inf)
def _max(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    return _from_sort_keys(b, b.call(Amax(_sort_keys(b, x), axes, True)), x.dtype) if axes else x


@_reduces("ReduceMin", of_nothing=math.inf)
def _min(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    return _from_sort_keys(b, b.call(Amin(_sort_keys(b, x), axes, True)), x.dtype) if axes else x


@_reduces("ReduceMean", of_nothing=math.nan)
def _mean(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    if not axes:
        return x
    if x.dtype in FLOATS:
        return b.call(Mean(x, axes, True, x.dtype))
    total = _sum(b, x if x.dtype.itemsize == 8 else b.cast(x, I64), axes)
    return b.cast(b.lower("Div", total, x.size // total.size), x.dtype)


@_reduces("ReduceProd", of_nothing=1, needs_float32=True)
def _product(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    """aclnn multiplies along one axis, so the axes are merged where the first of them stands."""
    if not axes:
        return x
    before, after = range(axes[0]), [axis for axis in range(axes[0], x.rank) if axis not in axes]
    lengths = [math.prod(x.shape[axis] for axis in run) for run in (before, axes, after)]
    return b.call(ProdDim(b.reshape(x.permute([*before, *axes, *after]), lengths), 1, True, x.dtype))


@_reduces("ReduceL2", of_nothing=0, needs_float32=True)
def _euclidean_norm(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    """ONNX's function body would overflow float16 squares, and take a float64 root in float32."""
    wide = in_full_precision(b, x)
    return b.cast(b.lower("Sqrt", _sum(b, b.lower("Mul", wide, wide), axes)), x.dtype)


@_reduces("ReduceLogSumExp", of_nothing=-math.inf, needs_float32=True)
def _log_sum_exp(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    """Shifted by the maximum; ONNX's function body counts on float64 not to overflow."""
    wide = in_full_precision(b, x)
    shift = _finite(b, _max(b, wide, axes))
    total = _sum(b, b.lower("Exp", b.lower("Sub", wide, shift)), axes)
    return b.cast(b.lower("Add", b.lower("Log", total), shift), x.dtype)


@lowers("ArgMax", "ArgMin")
def index_of_extreme(
    b: Builder, x: Tensor, *, op_type: str, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    axis = checked_axis(axis, x.rank)
    if not (length := x.shape[axis]):
        raise Decline(f"the axis {axis} of {x.type} has no element to pick")
    find, keys = ArgMax if op_type == "ArgMax" else ArgMin, _sort_keys(b, x)
    if not select_last_index:
        return b.call(find(keys, axis, bool(keepdims)))
    backward = b.lower("Slice", keys, [-1], [-length - 1], [axis], [-1])
    return b.lower("Sub", length - 1, b.call(find(backward, axis, bool(keepdims))))


@lowers("Hardmax")
def hardmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    axis = checked_axis(axis, x.rank)
    if not x.size:
        return x
    positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - axis - 1))
    return b.cast(b.lower("Equal", b.call(ArgMax(x, axis, True)), positions), x.dtype)


@lowers("TopK", traits=Traits(selection=Selection.ALONG_AXIS))
def top_k(b: Builder, x: Tensor, k: Sizes, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Sequence[Tensor]:
    """`sorted=0` allows any order, so the sorted one serves."""
    axis = checked_axis(axis, x.rank)
    if k.size != 1:
        raise Decline(f"k must be one number, got {k.tolist()}")
    count, length = k.item(), x.shape[axis]
    require(b, at_most(0, count) * at_most(count, length), f"k must be from 0 to {length}, got {{}}", count)
    count = minimum(maximum(count, 0), length)
    keys, indices = b.call_all(Topk(_sort_keys(b, x), count, axis, bool(largest), True))
    return _from_sort_keys(b, keys, x.dtype), indices


@lowers("CumSum", traits=Traits(needs_float32=True))
def running_sum(b: Builder, x: Tensor, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return b.call(Cumsum(x, checked_axis(axis.item(), x.rank), bool(exclusive), bool(reverse)))


@lowers("CumProd", traits=Traits(needs_float32=True))
def running_product(b: Builder, x: Tensor, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    wide, dim = without_halves(b, x), checked_axis(axis.item(), x.rank)
    return b.cast(_scan(b, wide, dim, partial(b.lower, "Mul"), 1, bool(exclusive), bool(reverse)), x.dtype)


@lowers("LogCumSumExp")
def running_log_sum_exp(b: Builder, x: Tensor, *, axis: int = 0) -> Tensor:
    """ONNX's function body needs control flow."""

    def log_add_exp(left: Tensor, right: Tensor) -> Tensor:
        high, low = b.lower("Max", left, right), b.lower("Min", left, right)
        return b.lower("Add", high, b.lower("Log1p", b.lower("Exp", b.lower("Sub", low, _finite(b, high)))))

    return b.cast(_scan(b, in_full_precision(b, x), checked_axis(axis, x.rank), log_add_exp, -math.inf), x.dtype)


def _scan(
    b: Builder,
    x: Tensor,
    axis: int,
    combine: Callable[[Tensor, Tensor], Tensor],
    identity: float,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """Running totals in log2(length) steps, each of which doubles the run that an element covers."""
    length = x.shape[axis]

    def shifted(y: Tensor, distance: int) -> Tensor:
        filler = b.constant(identity, y.dtype).broadcast_to(y.shape).slice(axis, 0, distance)
        parts = (y.slice(axis, distance), filler) if reverse else (filler, y.slice(axis, 0, length - distance))
        return b.lower("Concat", *parts, axis=axis)

    if not x.size:
        return x
    totals = shifted(x, 1) if exclusive else x
    for step in range((length - 1).bit_length()):
        totals = combine(totals, shifted(totals, 1 << step))
    return totals
