"""The element types that aclnn and this compiler share, and how results are rounded to them."""

from typing import Any

import ml_dtypes
import numpy as np

from onnx2cann.passes.graph import Array

DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
BF16: DType = np.dtype(ml_dtypes.bfloat16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)

HALVES = (F16, BF16)
FLOATS = (*HALVES, F32, F64)
SIGNED = (I8, I16, I32, I64)
UNSIGNED = (U8, U16, U32, U64)
INTEGERS = (*SIGNED, *UNSIGNED)

SHORT_NAMES = {BOOL: "bool", BF16: "bf16"} | {t: f"{t.kind}{8 * t.itemsize}" for t in (*INTEGERS, F16, F32, F64)}
# The name and the value of each type in the enum aclDataType.
ACL_TYPES = {
    F32: ("ACL_FLOAT", 0),
    F16: ("ACL_FLOAT16", 1),
    I8: ("ACL_INT8", 2),
    I32: ("ACL_INT32", 3),
    U8: ("ACL_UINT8", 4),
    I16: ("ACL_INT16", 6),
    U16: ("ACL_UINT16", 7),
    U32: ("ACL_UINT32", 8),
    I64: ("ACL_INT64", 9),
    U64: ("ACL_UINT64", 10),
    F64: ("ACL_DOUBLE", 11),
    BOOL: ("ACL_BOOL", 12),
    BF16: ("ACL_BF16", 27),
}
F16_MAX = 65504.0


def short_name(dtype: DType) -> str:
    if dtype in SHORT_NAMES:
        return SHORT_NAMES[dtype]
    holds_text = dtype.kind in "OUS"
    return "string" if holds_text else dtype.name


def widened(array: Array) -> Array:
    """Returns half-precision data as float32, in which the chip computes, and anything else as it is."""
    return array.astype(F32) if array.dtype in HALVES else array


def saturated(array: Array) -> Array:
    """Returns what a chip without IEEE infinities keeps of values bound for float16."""
    return np.clip(np.where(np.isnan(array), 0, array), -F16_MAX, F16_MAX)
