"""What ONNX operators make of small integer tensors whose elements are sizes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add, mul, neg, sub
from typing import Any

import numpy as np
import onnx

from onnx2cann.lowering.ir.dtypes import BOOL, I32, I64, DType
from onnx2cann.lowering.ir.sizes import are_static, at_most, equal, high, if_positive, less, low, maximum, minimum
from onnx2cann.lowering.ir.tensor import Array

MAX_SIZES = 32  # elements; a larger tensor is data


def _truncated(a: int, b: int) -> int:
    quotient = abs(a) // abs(b) if b != 0 else 0
    return if_positive(-a * b, -quotient, quotient)


def _clip(x: int, lowest: int | None = None, highest: int | None = None) -> int:
    x = x if lowest is None else maximum(x, lowest)
    return x if highest is None else minimum(x, highest)


_ARITHMETIC: dict[str, Callable[..., int]] = {
    "Abs": abs,
    "Add": add,
    "Clip": _clip,
    "Div": _truncated,
    "Max": lambda *sizes: reduce(maximum, sizes),
    "Min": lambda *sizes: reduce(minimum, sizes),
    "Mul": mul,
    "Neg": neg,
    "Sub": sub,
    "Where": if_positive,
}
_LOGIC: dict[str, Callable[..., int]] = {
    "And": minimum,
    "Equal": equal,
    "Greater": lambda a, b: less(b, a),
    "GreaterOrEqual": lambda a, b: at_most(b, a),
    "Less": less,
    "LessOrEqual": at_most,
    "Not": lambda a: 1 - a,
    "Or": maximum,
}
_REDUCTIONS = {"ReduceMax": maximum, "ReduceMin": minimum, "ReduceProd": mul, "ReduceSum": add}
_CASTS = {onnx.TensorProto.BOOL: BOOL, onnx.TensorProto.INT32: I32, onnx.TensorProto.INT64: I64}

OPERATORS = {*_ARITHMETIC, *_LOGIC, *_REDUCTIONS, "Cast", "Concat", "Gather", "Mod"}


def compute(op: str, arrays: Sequence[Any], attributes: Mapping[str, Any], dtype: DType) -> tuple[Array, DType] | None:
    """The result as an array of objects, and its type; or None. `dtype` is that of the operator's data."""
    x, *rest = arrays
    result: Any
    if op in _ARITHMETIC or op in _LOGIC:
        result, dtype = _each((_ARITHMETIC | _LOGIC)[op], *arrays), BOOL if op in _LOGIC else dtype
    elif op == "Mod":
        result = _each(lambda a, b: a - b * (_truncated(a, b) if attributes.get("fmod") else a // b), *arrays)
    elif op == "Cast" and attributes["to"] in _CASTS:
        dtype = _CASTS[attributes["to"]]
        result = _each(partial(_cast, dtype), x)
    elif op == "Concat" and any(piece.size for piece in arrays):
        result = np.concatenate([piece for piece in arrays if piece.size], attributes["axis"])
    elif op == "Gather" and are_static(rest[0].flat):
        result = x.take(rest[0].astype(I64), attributes.get("axis", 0))
    elif op in _REDUCTIONS and x.ndim == 1 and x.size and not attributes.get("noop_with_empty_axes"):
        result = np.full((1,) * attributes.get("keepdims", 1), reduce(_REDUCTIONS[op], x), object)
    else:
        return None
    return np.asarray(result, object), dtype


def may_overflow(sizes: Array, dtype: DType) -> bool:
    limit = 2 ** (8 * dtype.itemsize - 1)
    return any(low(size) < -limit or high(size) >= limit for size in sizes.flat)


def _each(function: Callable[..., int], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _cast(dtype: DType, size: int) -> int:
    return 1 - equal(size, 0) if dtype == BOOL else size
