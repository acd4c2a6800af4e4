"""Which kernels serve the L0 functions that many calls share, and which of them fall back to the AI CPU."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, DType
from onnx2cann.lowering.ir.sizes import static_sizes
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import F310P, F950, SINCE_A2, Chip, Family

_NARROW = (I8, U8, I16, U16, U32)
# The results that the AI core gives from each type (ops-math/math/cast, cast.cpp). The rows of a chip add up.
_CASTS: Mapping[Family, Mapping[DType, Sequence[DType]]] = {
    ~Family(0): {
        BOOL: (F16, F32, I8, U8, I32, I64),
        I8: (BOOL, F16, F32, I32),
        U8: (F16, F32, I32, I64),
        I32: (BOOL, F16, F32, I8, U8, I64),
        I64: (BOOL, F16, U8, I32),
        F16: (BOOL, F32, I8, U8, I32),
        F32: (BOOL, F16, I32),
    },
    F310P: {F32: (I8, I16), I16: (F32,)},
    SINCE_A2: {
        BOOL: (BF16,),
        I8: (BF16, I64, *_NARROW),
        U8: (BF16, *_NARROW),
        I16: (F16, F32, I32, I64, *_NARROW),
        U16: (I32, I64, *_NARROW),
        I32: (BF16, *_NARROW),
        U32: (I32, I64, *_NARROW),
        I64: (BF16, F32, *_NARROW),
        F16: (BF16, I16, I64),
        BF16: (BOOL, F16, F32, I8, U8, I32, I64),
        F32: (BF16, I8, U8, I16, I64),
    },
    F950: {
        BOOL: (I16,),
        U8: (BOOL,),
        I16: (BOOL, BF16),
        U16: (BOOL, F16, BF16, F32),
        U32: (BOOL, F16, BF16, F32),
        I64: (F64,),
        BF16: (I16,),
        F64: (BF16, F32, I32, I64),
    },
}


def casts_on_ai_core(chip: Chip, source: DType, target: DType) -> bool:
    return any(chip.family in families and target in casts.get(source, ()) for families, casts in _CASTS.items())


class _Axis(NamedTuple):
    stride: int
    length: int


def packing_kernels(x: Tensor) -> list[str]:
    """Names the kernels that make a strided view contiguous (ops-math/conversion/contiguous).

    The vendor also turns to AsStrided for some shapes at which that is faster.
    """
    axes = [axis for axis in map(_Axis, static_sizes(x.strides), x.static_shape) if axis.length > 1]
    stored = [axis for axis in axes if axis.stride]
    inside_out = sorted(stored)
    kernels = []
    dense_stride, has_gaps = 1, False
    for stride, length in inside_out:
        has_gaps |= stride != dense_stride
        dense_stride *= length
    if has_gaps:
        pairs = list(pairwise(inside_out))
        if any(outer.stride <= inner.stride * (inner.length - 1) for inner, outer in pairs):  # the rows overlap
            return ["AsStrided"]
        has_whole_rows = not pairs or inside_out[0].stride == 1
        nests = all(outer.stride % inner.stride == 0 for inner, outer in pairs)
        kernels.append("Slice" if has_whole_rows and nests else "StridedSlice")
    if stored != inside_out[::-1]:
        kernels.append("Transpose")
    if stored != axes:
        kernels.append("BroadcastTo")
    return kernels
