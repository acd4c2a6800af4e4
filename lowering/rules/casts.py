"""Cast and CastLike, and the widening that other rules ask for."""

import numpy as np
import onnx

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import negated
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.shape_arithmetic import SizeTensor, map_sizes
from onnx2cann.lowering.declare.ai_core import casts_on_ai_core
from onnx2cann.lowering.ir.dtypes import BOOL, F32, F64, HALVES, I8, I32, I64, SHORT_NAMES, DType, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import equal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.rules.value_ranges import value_range
from onnx2cann.passes.traits import Traits

_SIZE_TYPES: dict[int, DType] = {onnx.TensorProto.BOOL: BOOL, onnx.TensorProto.INT32: I32, onnx.TensorProto.INT64: I64}

# `saturate` and `round_mode` concern only 8-bit floats, which are refused.


def _cast_sizes(x: SizeTensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> SizeTensor | None:
    if to not in _SIZE_TYPES:
        return None
    if to == onnx.TensorProto.BOOL:
        return x.with_elements(map_sizes(lambda size: negated(equal(size, 0)), x), BOOL)
    return x.with_elements(x.elements, _SIZE_TYPES[to])


@lowers("Cast", traits=Traits(converts_type=True), on_sizes=_cast_sizes)
def cast(b: Builder, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(to))
    if dtype not in SHORT_NAMES:
        raise Decline(f"the type {short_name(dtype)} is not supported")
    return cast_on_ai_core(b, x, dtype)


def cast_on_ai_core(b: Builder, x: Tensor, dtype: DType) -> Tensor:
    """Returns `x` in this type, by way of int32 if that spares the AI CPU."""
    if _is_quicker_through_int32(b, x, dtype):
        return b.first(lambda: b.cast(b.cast(x, I32), dtype), lambda: b.cast(x, dtype))
    return b.cast(x, dtype)


def _is_quicker_through_int32(b: Builder, x: Tensor, dtype: DType) -> bool:
    """Whether two casts on the AI core give exactly what one would on the AI CPU."""
    if x.is_constant or not b.options.checked or casts_on_ai_core(b.chip, x.dtype, dtype):
        return False
    if not (casts_on_ai_core(b.chip, x.dtype, I32) and casts_on_ai_core(b.chip, I32, dtype)):
        return False
    # From int32 to int8 the vendor vouches only for small values.
    return dtype not in (x.dtype, I8) and value_range(b, x).fits(I32)


@lowers("CastLike", traits=Traits(converts_type=True))
def cast_like(b: Builder, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return b.cast(x, like.dtype)


def without_halves(b: Builder, x: Tensor) -> Tensor:
    """Returns half precision as float32, so that a result of several calls is rounded once. Other types stay."""
    return b.cast(x, F32) if x.dtype in HALVES else x


def in_full_precision(b: Builder, x: Tensor) -> Tensor:
    """Returns `x` in a float type fit for squares and long sums, for a result that takes several calls."""
    return b.cast(x, F32 if x.dtype in (F32, *HALVES) else F64)
