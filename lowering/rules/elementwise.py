"""The element-wise operators that are one call each, comparisons, and what all element-wise rules share."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import both, broadcast, either, negated
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.shape_arithmetic import OnSizes, SizeTensor, for_each_size, map_sizes
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BOOL, F64, FLOATS, I64, U64
from onnx2cann.lowering.ir.sizes import always_equal, at_most, equal, if_positive, less, maximum, minimum
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, arithmetic, logic, maths
from onnx2cann.lowering.ops.elementwise import Elementwise, common_shape
from onnx2cann.passes.traits import Traits

_ONE_CALL: dict[str, type[Elementwise]] = {
    "Abs": maths.Abs,
    "Acos": maths.Acos,
    "Acosh": maths.Acosh,
    "And": logic.LogicalAnd,
    "Asin": maths.Asin,
    "Asinh": maths.Asinh,
    "Atan": maths.Atan,
    "Atanh": maths.Atanh,
    "BitwiseAnd": logic.BitwiseAndTensor,
    "BitwiseNot": logic.BitwiseNot,
    "BitwiseOr": logic.BitwiseOrTensor,
    "BitwiseXor": logic.BitwiseXorTensor,
    "Ceil": maths.Ceil,
    "Cos": maths.Cos,
    "Cosh": maths.Cosh,
    "Equal": logic.EqTensor,
    "Erf": maths.Erf,
    "Exp": maths.Exp,
    "Floor": maths.Floor,
    "Greater": logic.GtTensor,
    "GreaterOrEqual": logic.GeTensor,
    "Less": logic.LtTensor,
    "Log": maths.Log,
    "Log1p": maths.Log1p,
    "Neg": maths.Neg,
    "Not": logic.LogicalNot,
    "Or": logic.LogicalOr,
    "Reciprocal": maths.Reciprocal,
    "Round": maths.Round,
    "Sigmoid": activations.Sigmoid,
    "Sign": maths.Sign,
    "Sin": maths.Sin,
    "Sinh": maths.Sinh,
    "Sqrt": maths.Sqrt,
    "Tan": maths.Tan,
    "Where": logic.SWhere,
    "Xor": logic.NeTensor,
}

# These give the same bits for uint64, which the vendor seldom takes, as for int64.
_SIGN_AGNOSTIC = (
    arithmetic.Add,
    arithmetic.Sub,
    arithmetic.Mul,
    logic.EqTensor,
    logic.BitwiseAndTensor,
    logic.BitwiseXorTensor,
    logic.BitwiseNot,
)
_TANH_IS_ONE_ABOVE = 20.0


def broadcast_call(b: Builder, op: Callable[..., Op], *tensors: Tensor, **scalars: float) -> Tensor:
    """Calls `op` on each distinct element once: aclnn would first copy an expanded input out in full."""
    shape = common_shape(tensors)
    if tensors[0].dtype == U64 and op in _SIGN_AGNOSTIC:
        y = broadcast_call(b, op, *(b.cast(x, I64) for x in tensors), **scalars)
        return b.cast(y, U64) if y.dtype == I64 else y
    if not all(x.is_static for x in tensors):  # lengths that only a run can tell apart become one
        tensors = tuple(broadcast(b, x, shape) for x in tensors)
    return b.call(op(*map(unexpanded, tensors), **scalars)).broadcast_to(shape)


def unexpanded(x: Tensor) -> Tensor:
    """Returns the view of `x` with length 1 along each axis that only repeats its elements."""
    for axis, stride in enumerate(x.strides):
        if always_equal(stride, 0) and not always_equal(x.shape[axis], 0):
            x = x.at(axis, 0)
    return x


def float_scalar(x: Tensor) -> float | None:
    """Returns the value of a constant that can travel as an aclScalar, and so needs no device buffer."""
    value = x.as_scalar()
    if value is None or x.dtype not in FLOATS or not math.isfinite(value):
        return None
    return float(value)


def one_call(b: Builder, *inputs: Tensor, op_type: str) -> Tensor:
    op, x = _ONE_CALL[op_type], inputs[0]
    if x.rank < op.lowest_rank:  # the call takes a scalar only as a vector of one element
        y = b.call(op(b.reshape(x, [1])))
        return b.reshape(y, ())
    return broadcast_call(b, op, *inputs)


def _where_on_sizes(condition: SizeTensor, x: SizeTensor, y: SizeTensor) -> SizeTensor:
    return y.with_elements(map_sizes(if_positive, condition, x, y))


_NEED_FLOAT32 = {"Exp", "Log", "Reciprocal", "Sqrt"}
_ON_SIZES: dict[str, OnSizes] = {
    "Abs": for_each_size(abs),
    "And": for_each_size(both, BOOL),
    "Equal": for_each_size(equal, BOOL),
    "Greater": for_each_size(lambda x, y: less(y, x), BOOL),
    "GreaterOrEqual": for_each_size(lambda x, y: at_most(y, x), BOOL),
    "Less": for_each_size(less, BOOL),
    "Neg": for_each_size(operator.neg),
    "Not": for_each_size(negated, BOOL),
    "Or": for_each_size(either, BOOL),
    "Where": _where_on_sizes,
}

for _op_type in _ONE_CALL:
    _traits = Traits(needs_float32=_op_type in _NEED_FLOAT32)
    lowers(_op_type, traits=_traits, on_sizes=_ON_SIZES.get(_op_type))(one_call)


@lowers("Max", on_sizes=for_each_size(lambda *sizes: reduce(maximum, sizes)))
@lowers("Min", on_sizes=for_each_size(lambda *sizes: reduce(minimum, sizes)))
def extreme(b: Builder, *inputs: Tensor, op_type: str) -> Tensor:
    def extreme_of_two(x: Tensor, y: Tensor) -> Tensor:
        if x.dtype == U64:
            x_wins = b.lower("Greater" if op_type == "Max" else "Less", x, y)
            return b.lower("Where", x_wins, x, y)
        return broadcast_call(b, arithmetic.Maximum if op_type == "Max" else arithmetic.Minimum, x, y)

    return reduce(extreme_of_two, inputs)


@lowers("Tanh")
def tanh(b: Builder, x: Tensor) -> Tensor:
    if x.dtype != F64:
        return broadcast_call(b, maths.Tanh, x)
    x = b.lower("Clip", x, -_TANH_IS_ONE_ABOVE, _TANH_IS_ONE_ABOVE)  # aclnnTanh has no float64
    return b.lower("Div", b.lower("Sinh", x), b.lower("Cosh", x))


@lowers("Expm1")
def expm1(b: Builder, x: Tensor) -> Tensor:
    if x.dtype != F64:
        return broadcast_call(b, maths.Expm1, x)
    half = b.lower("Mul", x, 0.5)  # aclnnExpm1 has no float64
    near_zero = b.lower("Mul", b.lower("Exp", half), b.lower("Mul", b.lower("Sinh", half), 2))
    is_near_zero = b.lower("Less", b.lower("Abs", x), 1)
    elsewhere = b.lower("Sub", b.lower("Exp", x), 1)
    return b.lower("Where", is_near_zero, near_zero, elsewhere)


@lowers("Less", priority=FALLBACK)
@lowers("LessOrEqual", on_sizes=for_each_size(at_most, BOOL))
def mirrored_comparison(b: Builder, x: Tensor, y: Tensor, *, op_type: str) -> Tensor:
    """Swaps the operands: the vendor takes more types, and lists more chips, for Greater and GreaterOrEqual."""
    return b.lower("Greater" if op_type == "Less" else "GreaterOrEqual", y, x)


@lowers("IsNaN")
def is_nan(b: Builder, x: Tensor) -> Tensor:
    return broadcast_call(b, logic.NeTensor, x, x)


@lowers("IsInf")
def is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    matches = []
    if detect_negative:
        matches.append(b.lower("Equal", x, -math.inf))
    if detect_positive:
        matches.append(b.lower("Equal", x, math.inf))
    if not matches:
        return b.constant(np.False_).broadcast_to(x.shape)
    return reduce(lambda first, second: b.lower("Or", first, second), matches)
