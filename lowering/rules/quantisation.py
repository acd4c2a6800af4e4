"""Quantising, and products of integers. No aclnn 2D INT8 convolution exists before the 950, so all is in floats."""

import math
from typing import Any

import numpy as np
import onnx

from onnx2cann.lowering.build.attributes import checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F16, F16_MAX, F32, FLOATS, I8, I16, I32, U8, U16, DType, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_equal, static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.activations import Clamp
from onnx2cann.lowering.ops.arithmetic import Adds
from onnx2cann.lowering.ops.copies import Cast
from onnx2cann.lowering.ops.maths import Round
from onnx2cann.lowering.rules.casts import cast_on_ai_core
from onnx2cann.passes.traits import Traits

_CODE_TYPES = (I8, U8, I16, U16)
_LARGEST_CODE = 255  # of a byte, less its zero point
_LEAST_NORMAL_F16 = 2**-14
# A scale must not be narrowed with the data, which is what holds for coordinates too.
_WITH_A_SCALE = Traits(coordinate_inputs=(1,))


@lowers("QuantizeLinear", traits=_WITH_A_SCALE)
def quantize_linear(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns only 8-bit floats
) -> Tensor:
    dtype = zero.dtype if zero else _named_type(output_dtype) or U8
    if dtype not in _CODE_TYPES:
        raise Decline(f"it gives {short_name(dtype)}, where only 8-bit and 16-bit integers are supported")
    limits, offset, step = np.iinfo(dtype), zero.as_scalar() if zero else 0, scale.as_scalar()
    is_narrowed = (x.dtype, scale.dtype, dtype.itemsize, precision) == (F16, F32, 1, 0)
    if is_narrowed and offset is not None and step and _LEAST_NORMAL_F16 <= 1 / step <= F16_MAX:
        return b.cast(_as_ascend_quant(b, x, step, offset, limits), dtype)

    dividing = _named_type(precision) or (scale.dtype if scale.dtype in FLOATS else F32)
    steps = b.lower("Div", b.cast(x, dividing), b.cast(_spread(b, scale, x, axis, block_size), dividing))
    steps = b.lower("Round", b.cast(steps, F32))
    if zero is not None and offset is None:
        steps, offset = b.lower("Add", steps, b.cast(_spread(b, zero, x, axis, block_size), F32)), 0
    assert offset is not None
    steps = b.lower("Clip", steps, float(limits.min - offset), float(limits.max - offset))
    return cast_on_ai_core(b, b.lower("Add", steps, float(offset)) if offset else steps, dtype)


def _as_ascend_quant(b: Builder, x: Tensor, step: float, offset: float, limits: "np.iinfo[Any]") -> Tensor:
    """Rounds as the vendor's kernel does: to float16 after each step, and with int8's offset."""
    shift = limits.min + 128
    steps = b.lower("Add", b.lower("Mul", x, float(np.float16(1 / step))), float(offset - shift))
    steps = b.lower("Clip", b.lower("Round", steps), -128.0, 127.0)
    return b.lower("Add", steps, float(shift)) if shift else steps


@lowers("DequantizeLinear", traits=_WITH_A_SCALE)
def dequantize_linear(
    b: Builder,
    codes: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if codes.dtype not in (*_CODE_TYPES, I32):
        raise Decline(f"it takes {short_name(codes.dtype)}, where only integers of 8 to 32 bits are supported")
    steps = _centred(b, codes, zero and _spread(b, zero, codes, axis, block_size))
    y = b.lower("Mul", steps, b.cast(_spread(b, scale, codes, axis, block_size), F32))
    return b.cast(y, _named_type(output_dtype) or scale.dtype)


@lowers("ConvInteger", traits=Traits(multiplies_matrices=True))
def conv_integer(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    **window: Any,
) -> Tensor:
    depth = math.prod(weight.static_shape[1:])
    factors = _centred(b, x, x_zero), _centred(b, weight, weight_zero and _spread(b, weight_zero, weight, 0, 0))
    return _product_in_floats(b, "Conv", *factors, depth, window)


@lowers("MatMulInteger", traits=Traits(multiplies_matrices=True))
def matmul_integer(
    b: Builder, x: Tensor, y: Tensor, x_zero: Tensor | None = None, y_zero: Tensor | None = None
) -> Tensor:
    if x_zero and x_zero.rank == 1 and x.rank > 1:
        x_zero = _spread(b, x_zero, x, -2, 0)
    return _product_in_floats(b, "MatMul", _centred(b, x, x_zero), _centred(b, y, y_zero), static(x.shape[-1]), {})


def _product_in_floats(b: Builder, op: str, x: Tensor, y: Tensor, depth: int, attributes: dict[str, Any]) -> Tensor:
    """Scales the factors by powers of two, so that no sum can overflow a float16 cube. Large sums are rounded."""
    shift = max(math.ceil(math.log2(_LARGEST_CODE**2 * max(depth, 1) / F16_MAX)), 0)
    x, y = b.lower("Mul", x, 2.0 ** -(shift // 2)), b.lower("Mul", y, 2.0 ** -(shift - shift // 2))
    sums = b.lower("Mul", b.lower(op, x, y, **attributes), 2.0**shift)
    return b.cast(b.lower("Round", sums), I32)


def _named_type(number: int) -> DType | None:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number)) if number else None


def _spread(b: Builder, parameter: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """Returns a scale or a zero point in a shape that broadcasts to that of `x`."""
    if always_equal(parameter.size, 1):
        return b.reshape(parameter, ())
    axis = checked_axis(axis, x.rank)
    if block_size > 0:
        parameter = b.lower("Gather", parameter, np.arange(static(x.shape[axis])) // block_size, axis=axis)
    elif parameter.rank == 1:
        parameter = b.reshape(parameter, (parameter.size, *[1] * (x.rank - axis - 1)))
    parameter.broadcast_to(x.shape)  # raises if it does not fit
    return parameter


def _centred(b: Builder, codes: Tensor, zero: Tensor | None) -> Tensor:
    """Returns the codes less their zero point, in float32."""
    steps, offset = _before_the_cast(b, codes)
    steps = b.cast(steps, F32)
    if zero is not None and (value := zero.as_scalar()) is not None:
        offset, zero = offset - value, None
    if offset:
        steps = b.lower("Add", steps, float(offset))
    return steps if zero is None else b.lower("Sub", steps, b.cast(zero, F32))


def _before_the_cast(b: Builder, codes: Tensor) -> tuple[Tensor, float]:
    """Returns a tensor and a number whose sum is the codes. After a quantiser, that saves two casts."""
    cast = _sole_producer(b, codes)
    if not isinstance(cast, Cast):
        return codes, 0
    if cast.x.dtype == I32 and isinstance(to_int32 := _sole_producer(b, cast.x), Cast):  # see cast_on_ai_core
        cast = to_int32
    steps, offset = cast.x, 0.0
    if isinstance(add := _sole_producer(b, steps), Adds) and add.alpha == 1:
        steps, offset = add.x, add.other
    clamp, limits = _sole_producer(b, steps), np.iinfo(codes.dtype)
    if not isinstance(clamp, Clamp) or not isinstance(_sole_producer(b, clamp.x), Round):
        return codes, 0
    is_in_range = offset % 1 == 0 and (clamp.low, clamp.high) == (limits.min - offset, limits.max - offset)
    return (steps, offset) if is_in_range else (codes, 0)


def _sole_producer(b: Builder, x: Tensor) -> object:
    """Returns the call whose result is exactly `x`, and no other view of its buffer."""
    op = b.producer(x)
    return op if op and op.outputs[0].with_format("ND") == x.with_format("ND") else None
