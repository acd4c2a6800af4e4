"""Reads one dump file of a .om: the header's length, a DumpData message, and then the raw tensors."""

import os
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, DType
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.messages import Field, message_class

MAX_HEADER_BYTES = 2**20
MAX_RANK = 16
_LENGTH_BYTES = 8

# These are not aclDataType's numbers. 11 is bool, which may hold any byte.
_DTYPES = {1: F32, 2: F16, 3: I8, 4: U8, 5: I16, 6: U16, 7: I32, 8: I64, 9: U32, 10: U64, 11: U8, 12: F64, 27: BF16}

# The fields that we read. Protobuf skips the others.
_MESSAGES = {
    "Shape": [Field(1, "lengths", "uint64", repeats=True)],
    "Origin": [Field(1, "node", "string"), Field(2, "index", "uint32"), Field(4, "layout", "int32")],
    "Input": [Field(5, "size", "uint64")],
    "Output": [
        Field(1, "dtype", "int32"),
        Field(2, "layout", "int32"),
        Field(3, "shape", "Shape"),
        Field(4, "origin", "Origin"),
        Field(6, "size", "uint64"),
        Field(7, "original_shape", "Shape"),
    ],
    "Header": [Field(3, "outputs", "Output", repeats=True), Field(4, "inputs", "Input", repeats=True)],
}


@dataclass(frozen=True)
class DumpedTensor:
    """One output of a node of the .om. Its values stay in the file until they are read."""

    path: Path
    offset: int
    index: int  # among the node's outputs
    dtype: DType
    layout: int
    shape: tuple[int, ...]  # on the device
    original_shape: tuple[int, ...]  # empty if the header gives none
    original_node: str  # likewise
    original_index: int
    original_layout: int

    def read(self) -> Array:
        try:
            content = np.fromfile(self.path, np.uint8, prod(self.shape) * self.dtype.itemsize, offset=self.offset)
            return content.view(self.dtype).reshape(self.shape)
        except (OSError, ValueError) as problem:
            raise _unreadable(self.path, str(problem)) from None


def read_outputs(path: Path) -> list[DumpedTensor]:
    """Returns the outputs that a file describes, but for empty ones and those whose type NumPy lacks."""
    header, offset, file_size = _read_header(path)
    offset += sum(x.size for x in header.inputs)
    if (end := offset + sum(y.size for y in header.outputs)) > file_size:
        raise _unreadable(path, f"it is cut short at {file_size} of {end} bytes")
    tensors = []
    for index, y in enumerate(header.outputs):
        shape, original_shape = tuple(y.shape.lengths), tuple(y.original_shape.lengths)
        if max(len(shape), len(original_shape)) > MAX_RANK:
            raise _unreadable(path, f"its output {index} has over {MAX_RANK} axes")
        if y.dtype in _DTYPES and y.size and prod(shape):
            dtype, origin = _DTYPES[y.dtype], y.origin
            if prod(shape) * dtype.itemsize > y.size:  # more is alignment
                raise _unreadable(path, f"its output {index} has {y.size} bytes, too few for {dtype}{list(shape)}")
            original = (original_shape, origin.node, origin.index, origin.layout)
            tensors.append(DumpedTensor(path, offset, index, dtype, y.layout, shape, *original))
        offset += y.size
    return tensors


def _read_header(path: Path) -> tuple[Any, int, int]:
    """Returns the header, where it ends, and the size of the file."""
    try:
        with path.open("rb") as file:
            file_size = os.fstat(file.fileno()).st_size
            length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            if length > MAX_HEADER_BYTES:
                raise _unreadable(path, f"its header claims {length} bytes, over the limit of {MAX_HEADER_BYTES}")
            if not length or _LENGTH_BYTES + length > file_size:
                raise _unreadable(path, "its header is missing or cut short")
            return _header_class().FromString(file.read(length)), _LENGTH_BYTES + length, file_size
    except OSError as problem:
        raise _unreadable(path, str(problem.strerror)) from None
    except (DecodeError, UnicodeDecodeError):
        raise _unreadable(path, "its header is not a DumpData message") from None


def _unreadable(path: Path, reason: str) -> Error:
    return Error(f"cannot read the dump file {path}: {reason}", "copy it from the board again, or remove it")


@cache
def _header_class() -> Any:
    return message_class("Header", _MESSAGES, {}, "proto3")
