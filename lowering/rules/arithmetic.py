"""Arithmetic. A float constant of one element travels as a scalar; integers are computed exactly."""

import math
import operator
from functools import reduce

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.shape_arithmetic import SizeTensor, for_each_size, map_sizes
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, HALVES, I64, SIGNED, U64, UNSIGNED
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal, high, if_positive
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import arithmetic as ops
from onnx2cann.lowering.ops.elementwise import common_shape
from onnx2cann.lowering.ops.logic import NeTensor
from onnx2cann.lowering.rules.elementwise import broadcast_call, float_scalar, unexpanded
from onnx2cann.passes.traits import Traits


def _larger_first(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Orders the operands of a commutative operator: the in-place twin can overwrite only the first."""
    x_is_weight, y_is_weight = x.buffer.data is not None, y.buffer.data is not None
    if x_is_weight != y_is_weight:  # a weight is never overwritten
        return (y, x) if x_is_weight else (x, y)
    return (y, x) if _distinct_elements(y) > _distinct_elements(x) else (x, y)


def _distinct_elements(x: Tensor) -> int:
    return math.prod(high(length) for length in unexpanded(x).shape)


@lowers("Add", on_sizes=for_each_size(operator.add))
def add(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    shape = common_shape((x, y))
    x, y = _larger_first(x, y)
    if y.as_scalar() == 0:
        return x.broadcast_to(shape)
    if (value := float_scalar(y)) is not None:
        return broadcast_call(b, ops.Adds, x, other=value, alpha=1).broadcast_to(shape)
    return broadcast_call(b, ops.Add, x, y, alpha=1)


@lowers("Sub", on_sizes=for_each_size(operator.sub))
def sub(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    shape = common_shape((x, y))
    if y.as_scalar() == 0:
        return x.broadcast_to(shape)
    if (value := float_scalar(y)) is not None:
        return broadcast_call(b, ops.Adds, x, other=-value, alpha=1).broadcast_to(shape)
    if (value := float_scalar(x)) is not None:
        return broadcast_call(b, ops.Rsubs, y, other=value, alpha=1).broadcast_to(shape)
    return broadcast_call(b, ops.Sub, x, y, alpha=1)


@lowers("Mul", on_sizes=for_each_size(operator.mul))
def mul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    shape = common_shape((x, y))
    x, y = _larger_first(x, y)
    if y.as_scalar() == 1:
        return x.broadcast_to(shape)
    if (value := float_scalar(y)) is not None:
        return broadcast_call(b, ops.Muls, x, other=value).broadcast_to(shape)
    return broadcast_call(b, ops.Mul, x, y)


def _truncated_quotient(x: Size, y: Size) -> Size:
    """Returns the quotient of two sizes, rounded towards zero."""
    magnitude = 0 if always_equal(y, 0) else abs(x) // abs(y)
    return if_positive(-x * y, -magnitude, magnitude)


@lowers("Div", traits=Traits(ascend_types=("RealDiv",)), on_sizes=for_each_size(_truncated_quotient))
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
    value = float_scalar(y)
    if value is not None and _has_exact_reciprocal(value):
        return broadcast_call(b, ops.Muls, x, other=1 / value).broadcast_to(common_shape((x, y)))
    return broadcast_call(b, ops.Div, x, y)


def _has_exact_reciprocal(value: float) -> bool:
    """Returns whether the value is a power of two whose reciprocal is a normal number even in float16."""
    mantissa, _exponent = math.frexp(value)
    return abs(mantissa) == 0.5 and 2**-14 <= abs(value) <= 2**14


def _floored(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Returns the quotient of integers, rounded down."""
    if x.dtype != U64:
        return broadcast_call(b, ops.FloorDivide, x, y)
    # Half of x fits int64, and twice the quotient of that half is the answer or one less. A divisor that does not
    # fit int64 gives 0 here, which is also the answer or one less.
    half = b.lower("BitwiseAnd", _floored(b, b.cast(x, I64), b.constant(2, I64)), 2**63 - 1)
    divisor = b.cast(y, I64)
    quotient = b.lower("Max", _floored(b, half, divisor), 0)
    doubled = b.cast(add(b, quotient, quotient), U64)
    is_short = b.lower("GreaterOrEqual", sub(b, x, mul(b, doubled, y)), y)
    return add(b, doubled, b.cast(is_short, U64))


def _truncated_from_floored(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Returns the quotient rounded towards zero. That is one more than a negative, inexact quotient rounded down."""
    floored = _floored(b, x, y)
    inexact = broadcast_call(b, NeTensor, mul(b, floored, y), x)
    too_low = b.lower("And", inexact, b.lower("Less", floored, 0))
    return add(b, floored, b.cast(too_low, x.dtype))


def _mod_sizes(x: SizeTensor, y: SizeTensor, *, fmod: int = 0) -> SizeTensor:
    def remainder(dividend: Size, divisor: Size) -> Size:
        quotient = _truncated_quotient(dividend, divisor) if fmod else dividend // divisor
        return dividend - divisor * quotient

    return x.with_elements(map_sizes(remainder, x, y))


@lowers("Mod", on_sizes=_mod_sizes)
def mod(b: Builder, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    if x.dtype not in FLOATS:  # the vendor vouches for int32 remainders only up to 2^24
        quotient = div(b, x, y) if fmod else _floored(b, x, y)
        return sub(b, x, mul(b, quotient, y))
    if fmod:
        return b.call(ops.FmodTensor(x.broadcast_to(common_shape((x, y))), unexpanded(y)))

    def from_truncated() -> Tensor:
        rest = mod(b, x, y, fmod=1)
        signs_differ = b.lower("Where", b.lower("Less", y, 0), b.lower("Greater", rest, 0), b.lower("Less", rest, 0))
        return b.lower("Where", signs_differ, add(b, rest, y), rest)

    return b.first(lambda: broadcast_call(b, ops.RemainderTensorTensor, x, y), from_truncated)


@lowers("Pow", traits=Traits(needs_float32=True))
def power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The exponent may have another type than the base, whose type the result has."""
    value = y.as_scalar()
    if value is not None and float_scalar(b.cast(y, x.dtype)) == value:
        return broadcast_call(b, ops.PowTensorScalar, x, exponent=float(value)).broadcast_to(common_shape((x, y)))
    if x.dtype == y.dtype:
        return broadcast_call(b, ops.PowTensorTensor, x, y)
    base_dtype = F32 if x.dtype in HALVES else x.dtype
    exponent_dtype = F32 if y.dtype in HALVES else y.dtype
    common = np.promote_types(base_dtype, exponent_dtype)
    return b.cast(broadcast_call(b, ops.PowTensorTensor, b.cast(x, common), b.cast(y, common)), x.dtype)


@lowers("Sum")
def total(b: Builder, *inputs: Tensor) -> Tensor:
    return reduce(lambda x, y: add(b, x, y), inputs)


@lowers("Mean")
def mean(b: Builder, *inputs: Tensor) -> Tensor:
    return b.lower("Div", total(b, *inputs), len(inputs))


@lowers("BitShift")
def bit_shift(b: Builder, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    """Multiplies or divides by a power of two in 64 bits, since toolkit 8.1 has no shift operator."""
    if direction not in ("LEFT", "RIGHT"):
        raise Decline(f"the direction '{direction}' is neither LEFT nor RIGHT")
    bits = 8 * x.dtype.itemsize
    count = b.cast(y, I64)
    count = b.lower("Where", b.lower("Less", count, 0), bits, b.lower("Min", count, bits))
    half = _floored(b, count, b.constant(2, I64))  # it shifts twice, because 2^63 does not fit
    shifted = x if bits == 64 else b.cast(x, I64)
    for part in (half, sub(b, count, half)):
        factor = b.cast(b.lower("Pow", 2, part), shifted.dtype)
        shifted = mul(b, shifted, factor) if direction == "LEFT" else _floored(b, shifted, factor)
    if direction == "LEFT" and bits < 64:  # a Cast is not documented to drop the high bits
        lowest = int(np.iinfo(x.dtype).min)
        low_bits = b.lower("BitwiseAnd", b.lower("Sub", shifted, lowest), 2**bits - 1)
        shifted = b.lower("Add", low_bits, lowest)
    return b.cast(shifted, x.dtype)
