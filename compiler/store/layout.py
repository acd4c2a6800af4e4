"""What the writer and the reader of a .cann file agree on."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onnx2cann.compiler.optimise.memory_plan import ALIGNMENT
from onnx2cann.compiler.store.sizes import SizeReader
from onnx2cann.lowering.ir.dtypes import SHORT_NAMES
from onnx2cann.lowering.ir.sizes import Dim
from onnx2cann.lowering.ir.tensor import Buffer, Tensor

MAGIC = b"\x89CANN\r\n\x1a"
VERSION = 1
PREAMBLE = struct.Struct("<8sIQ")  # magic, version, bytes of JSON
DIGEST_BYTES = 32
DTYPES = {dtype.name: dtype for dtype in SHORT_NAMES}

_SPARE_BYTES = 32  # after each weight; enough for any chip's kernels, so that the block can be uploaded as it is
_ELEMENT_TYPES = {"aclTensorList*": "aclTensor*", "aclIntArray*": "int64_t", "aclFloatArray*": "float"}
_JSON_TYPES: dict[str, Any] = {"char*": str, "aclScalar*": int | float, "float": int | float, "double": int | float}


def padding(size: int) -> int:
    return -size % ALIGNMENT


def _weight_padding(buffer: Buffer) -> int:
    return _SPARE_BYTES + padding(buffer.nbytes + _SPARE_BYTES)


def weight_offsets(weights: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Returns where each weight starts in the block that holds them all, and that block's size."""
    offsets, end = {}, 0
    for buffer in weights:
        offsets[buffer] = end
        end += buffer.nbytes + _weight_padding(buffer)
    return offsets, end


def weight_chunks(weights: Sequence[Buffer]) -> Iterator[bytes | memoryview]:
    for buffer in weights:
        assert buffer.data is not None
        yield buffer.data.view(np.uint8).data
        yield bytes(_weight_padding(buffer))


def argument_to_json(argument: Any, tensor_to_json: Callable[[Tensor], Any], dim_to_json: Callable[[Dim], Any]) -> Any:
    if isinstance(argument, Tensor):
        return tensor_to_json(argument)
    if isinstance(argument, Dim):
        return dim_to_json(argument)
    if isinstance(argument, tuple):
        return [argument_to_json(item, tensor_to_json, dim_to_json) for item in argument]
    if isinstance(argument, np.dtype):
        return argument.name
    if isinstance(argument, float) and not math.isfinite(argument):
        return str(argument)  # JSON has no infinities
    return argument


def argument_from_json(c_type: str, item: Any, tensor_from_json: Callable[[Any], Tensor], sizes: SizeReader) -> Any:
    """Reads an argument of a C type. Raises ValueError, TypeError or KeyError if `item` is not of that type."""
    if item is None and c_type.endswith("*"):
        return None
    if c_type in _ELEMENT_TYPES:
        return tuple(argument_from_json(_ELEMENT_TYPES[c_type], element, tensor_from_json, sizes) for element in item)
    if c_type == "aclTensor*":
        return tensor_from_json(item)
    if c_type == "int64_t" and isinstance(item, dict):
        return sizes.size(item)
    if c_type == "aclDataType":
        return DTYPES[item]
    if c_type != "char*" and item in ("inf", "-inf", "nan"):
        item = float(item)
    has_the_type = isinstance(item, _JSON_TYPES.get(c_type, int))
    exceeds_64_bits = isinstance(item, int) and not -(2**63) <= item < 2**64
    if not has_the_type or exceeds_64_bits:
        raise TypeError(f"{item!r} is not a {c_type}")
    return item
