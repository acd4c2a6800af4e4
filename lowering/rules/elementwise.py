"""The element-wise operators that are one call each, comparisons, and what all element-wise rules share."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import broadcast
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import F64, FLOATS, I64, U64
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
_BLIND_TO_SIGN = (
    *(arithmetic.Add, arithmetic.Sub, arithmetic.Mul),
    *(logic.EqTensor, logic.BitwiseAndTensor, logic.BitwiseXorTensor, logic.BitwiseNot),
)
_TANH_IS_ONE_ABOVE = 20.0


def broadcast_call(b: Builder, op: Callable[..., Op], *tensors: Tensor, **scalars: float) -> Tensor:
    """Calls `op` on each distinct element once: aclnn would first copy an expanded input out in full."""
    shape = common_shape(tensors)
    if tensors[0].dtype == U64 and op in _BLIND_TO_SIGN:
        y = broadcast_call(b, op, *(b.cast(x, I64) for x in tensors), **scalars)
        return b.cast(y, U64) if y.dtype == I64 else y
    if not all(x.is_static for x in tensors):  # lengths that only a run can tell apart become one
        tensors = tuple(broadcast(b, x, shape) for x in tensors)
    return b.call(op(*map(unexpanded, tensors), **scalars)).broadcast_to(shape)


def unexpanded(x: Tensor) -> Tensor:
    """The view with length 1 along each axis that only repeats its elements."""
    for axis, stride in enumerate(x.strides):
        if stride == 0 and x.shape[axis] != 0:
            x = x.at(axis, 0)
    return x


def float_scalar(x: Tensor) -> float | None:
    """The value of a constant that can travel as an aclScalar, and so needs no device buffer."""
    value = x.as_scalar()
    return float(value) if value is not None and x.dtype in FLOATS and math.isfinite(value) else None


_NEED_FLOAT32 = {"Exp", "Log", "Reciprocal", "Sqrt"}


@lowers(*_NEED_FLOAT32, traits=Traits(needs_float32=True))
@lowers(*(_ONE_CALL.keys() - _NEED_FLOAT32))
def one_call(b: Builder, *inputs: Tensor, op_type: str) -> Tensor:
    op, x = _ONE_CALL[op_type], inputs[0]
    if x.rank < op.lowest_rank:
        return b.reshape(b.call(op(b.reshape(x, [1]))), ())
    return broadcast_call(b, op, *inputs)


@lowers("Max", "Min")
def extreme(b: Builder, *inputs: Tensor, op_type: str) -> Tensor:
    op = arithmetic.Maximum if op_type == "Max" else arithmetic.Minimum
    if inputs[0].dtype == U64:
        wins = "Greater" if op_type == "Max" else "Less"
        return reduce(lambda x, y: b.lower("Where", b.lower(wins, x, y), x, y), inputs)
    return reduce(lambda x, y: broadcast_call(b, op, x, y), inputs)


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
    return b.lower("Where", b.lower("Less", b.lower("Abs", x), 1), near_zero, b.lower("Sub", b.lower("Exp", x), 1))


@lowers("Less", "LessOrEqual")
def mirrored_comparison(b: Builder, x: Tensor, y: Tensor, *, op_type: str) -> Tensor:
    """The vendor takes more types, and lists more chips, for the comparisons that point the other way."""
    return b.lower(op_type.replace("Less", "Greater"), y, x)


@lowers("IsNaN")
def is_nan(b: Builder, x: Tensor) -> Tensor:
    return broadcast_call(b, logic.NeTensor, x, x)


@lowers("IsInf")
def is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    sought = [value for value, wanted in ((-math.inf, detect_negative), (math.inf, detect_positive)) if wanted]
    if not sought:
        return b.constant(np.False_).broadcast_to(x.shape)
    return reduce(lambda p, q: b.lower("Or", p, q), [b.lower("Equal", x, value) for value in sought])
