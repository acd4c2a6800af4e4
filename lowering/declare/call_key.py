"""Names a distinct call, so that what a board says of it can be found again in a later compilation."""

import hashlib

import numpy as np

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import at_bounds
from onnx2cann.lowering.ir.dtypes import short_name
from onnx2cann.lowering.ir.tensor import Tensor


def call_key(op: Op) -> str:
    """Returns a text that two calls share if, at their bounds, they differ only in buffers and offsets.

    It reads "WORK-FORM". WORK stands for the operator, its tensors' types, shapes and formats, and its other
    arguments. FORM stands for what the optimiser may change later: the strides, and the use of the in-place twin.
    """
    largest = at_bounds(op)
    strides = [None if x.is_contiguous else x.strides for x in (*largest.inputs, *largest.outputs)]
    arguments = [_plain(getattr(largest, field)) for field in op.parameters]
    return f"{_digest([op.plain_api.name, arguments], 12)}-{_digest([op.api.name, strides], 8)}"


def _plain(argument: object) -> object:
    if isinstance(argument, Tensor):
        return [str(argument.type), argument.format]
    if isinstance(argument, tuple):
        return [_plain(item) for item in argument]
    if isinstance(argument, np.dtype):
        return short_name(argument)
    return argument


def _digest(content: object, digits: int) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:digits]
