"""Arithmetic. A float constant of one element travels as a scalar; integers are computed exactly."""

import math
from functools import reduce

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, HALVES, I64, SIGNED, U64, UNSIGNED
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import arithmetic as ops
from onnx2cann.lowering.ops.elementwise import common_shape
from onnx2cann.lowering.ops.logic import NeTensor
from onnx2cann.lowering.rules.elementwise import broadcast_call, float_scalar, unexpanded
from onnx2cann.passes.traits import Traits


def _larger_first(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Orders the operands of a commutative operator: the in-place twin can overwrite only the first."""
    x_claim, y_claim = ((t.buffer.data is None, unexpanded(t).type.bound.size) for t in (x, y))
    return (y, x) if y_claim > x_claim else (x, y)


@lowers("Add")
def add(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    shape, (x, y) = common_shape((x, y)), _larger_first(x, y)
    if y.as_scalar() == 0:
        return x.broadcast_to(shape)
    if (value := float_scalar(y)) is not None:
        return broadcast_call(b, ops.Adds, x, other=value, alpha=1).broadcast_to(shape)
    return broadcast_call(b, ops.Add, x, y, alpha=1)


@lowers("Sub")
def sub(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    shape = common_shape((x, y))
    if y.as_scalar() == 0:
        return x.broadcast_to(shape)
    if (value := float_scalar(y)) is not None:
        return broadcast_call(b, ops.Adds, x, other=-value, alpha=1).broadcast_to(shape)
    if (value := float_scalar(x)) is not None:
        return broadcast_call(b, ops.Rsubs, y, other=value, alpha=1).broadcast_to(shape)
    return broadcast_call(b, ops.Sub, x, y, alpha=1)


@lowers("Mul")
def mul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    shape, (x, y) = common_shape((x, y)), _larger_first(x, y)
    if y.as_scalar() == 1:
        return x.broadcast_to(shape)
    if (value := float_scalar(y)) is not None:
        return broadcast_call(b, ops.Muls, x, other=value).broadcast_to(shape)
    return broadcast_call(b, ops.Mul, x, y)


@lowers("Div", traits=Traits(ascend_types=("RealDiv",)))
def div(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """aclnnDivs is not used: on some chips it multiplies by a rounded reciprocal, so that 41 / 41 is below 1."""
    if y.as_scalar() == 1:
        return x.broadcast_to(common_shape((x, y)))
    if x.dtype in UNSIGNED:
        return _floored(b, x, y)
    if x.dtype in SIGNED:
        return b.first(
            lambda: broadcast_call(b, ops.DivMod, x, y, mode=ops.DivMod.TRUNCATE),
            lambda: _truncated_from_floored(b, x, y),
        )
    if (value := float_scalar(y)) and _has_exact_reciprocal(value):
        return broadcast_call(b, ops.Muls, x, other=1 / value).broadcast_to(common_shape((x, y)))
    return broadcast_call(b, ops.Div, x, y)


def _has_exact_reciprocal(value: float) -> bool:
    """A power of two whose reciprocal is a normal number even in float16."""
    return abs(math.frexp(value)[0]) == 0.5 and 2**-14 <= abs(value) <= 2**14


def _floored(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The quotient of integers, rounded down."""
    if x.dtype != U64:
        return broadcast_call(b, ops.FloorDivide, x, y)
    # Half of x fits int64, and twice its quotient is at most one short. So is 0, for a divisor that does not fit.
    half = b.lower("BitwiseAnd", _floored(b, b.cast(x, I64), b.constant(2, I64)), 2**63 - 1)
    divisor = b.cast(y, I64)
    quotient = b.lower("Max", _floored(b, half, divisor), 0)
    doubled = b.cast(add(b, quotient, quotient), U64)
    is_short = b.lower("GreaterOrEqual", sub(b, x, mul(b, doubled, y)), y)
    return add(b, doubled, b.cast(is_short, U64))


def _truncated_from_floored(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The two quotients differ by one where they are negative and the division leaves a remainder."""
    floored = _floored(b, x, y)
    inexact = broadcast_call(b, NeTensor, mul(b, floored, y), x)
    too_low = b.lower("And", inexact, b.lower("Less", floored, 0))
    return add(b, floored, b.cast(too_low, x.dtype))


@lowers("Mod")
def mod(b: Builder, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    if x.dtype not in FLOATS:  # the vendor vouches for int32 remainders only up to 2^24
        quotient = div(b, x, y) if fmod else _floored(b, x, y)
        return sub(b, x, mul(b, quotient, y))
    if fmod:
        return b.call(ops.FmodTensor(x.broadcast_to(common_shape((x, y))), unexpanded(y)))

    def from_truncated() -> Tensor:
        rest = mod(b, x, y, fmod=1)
        other_sign = b.lower("Where", b.lower("Less", y, 0), b.lower("Greater", rest, 0), b.lower("Less", rest, 0))
        return b.lower("Where", other_sign, add(b, rest, y), rest)

    return b.first(lambda: broadcast_call(b, ops.RemainderTensorTensor, x, y), from_truncated)


@lowers("Pow", traits=Traits(needs_float32=True))
def power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The exponent may have another type than the base, whose type the result has."""
    value = y.as_scalar()
    if value is not None and float_scalar(b.cast(y, x.dtype)) == value:
        return broadcast_call(b, ops.PowTensorScalar, x, exponent=float(value)).broadcast_to(common_shape((x, y)))
    if x.dtype == y.dtype:
        return broadcast_call(b, ops.PowTensorTensor, x, y)
    common = np.promote_types(*(F32 if t.dtype in HALVES else t.dtype for t in (x, y)))
    return b.cast(broadcast_call(b, ops.PowTensorTensor, b.cast(x, common), b.cast(y, common)), x.dtype)


@lowers("Sum")
def total(b: Builder, *inputs: Tensor) -> Tensor:
    return reduce(lambda x, y: add(b, x, y), inputs)


@lowers("Mean")
def mean(b: Builder, *inputs: Tensor) -> Tensor:
    return b.lower("Div", total(b, *inputs), len(inputs))


@lowers("BitShift")
def bit_shift(b: Builder, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    """A product or a quotient in 64 bits, since toolkit 8.1 has no shift operator."""
    if direction not in ("LEFT", "RIGHT"):
        raise Decline(f"the direction '{direction}' is neither LEFT nor RIGHT")
    bits = 8 * x.dtype.itemsize
    count = b.cast(y, I64)
    count = b.lower("Where", b.lower("Less", count, 0), bits, b.lower("Min", count, bits))
    half = _floored(b, count, b.constant(2, I64))  # two steps, because 2^63 does not fit
    shifted = x if bits == 64 else b.cast(x, I64)
    for step in (half, sub(b, count, half)):
        factor = b.cast(b.lower("Pow", 2, step), shifted.dtype)
        shifted = mul(b, shifted, factor) if direction == "LEFT" else _floored(b, shifted, factor)
    if direction == "LEFT" and bits < 64:  # a Cast is not documented to drop the high bits
        lowest = int(np.iinfo(x.dtype).min)
        shifted = b.lower("Add", b.lower("BitwiseAnd", b.lower("Sub", shifted, lowest), 2**bits - 1), lowest)
    return b.cast(shifted, x.dtype)
