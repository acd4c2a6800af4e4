"""Reads .npy, .npz and raw .bin files. Nothing here unpickles."""

import os
import zipfile
import zlib
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import BF16, DType
from onnx2cann.lowering.ir.sizes import StaticShape, always_equal
from onnx2cann.lowering.ir.tensor import Array, TensorType


def read_numpy(path: Path) -> dict[str, Array]:
    """Returns the arrays of a .npz file by name, or that of a .npy file under the empty name."""
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"": content}
        with content:
            return {name: np.asarray(content[name]) for name in content.files}
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror or problem}", "check the path") from None
    except (ValueError, EOFError, SyntaxError, MemoryError, zipfile.BadZipFile, zlib.error) as problem:
        cause = "it is not a NumPy file of plain numbers" if "pickle" in str(problem) else problem
        raise Error(f"cannot read {path}: {cause}", "save a numeric array with numpy.save") from None


def read_raw(path: Path, types: list[TensorType]) -> Array:
    """Reads a .bin file as the first of `types` that has its size."""
    try:
        size = path.stat().st_size
        for type in types:
            if always_equal(size, type.nbytes):
                return np.fromfile(path, np.uint8).view(type.dtype).reshape(type.static_shape)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path") from None
    needs = " or ".join(f"{type.nbytes} for {type}" for type in types)
    raise Error(f"{path} holds {size} bytes, but must hold {needs}", "write it with that type and shape")


class SlabWriter:
    """Writes a .npy file in slabs that follow each other along one axis, so that it need never be in memory."""

    def __init__(self, file: BinaryIO, shape: StaticShape, dtype: DType, axis: int) -> None:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file, self._shape, self._axis = file, shape, axis
        self._next = file.tell()  # where the first row of the next slab goes

    def write(self, slab: Array) -> None:
        if slab.shape == self._shape:
            self._file.write(slab.tobytes())
            return
        rows = slab.reshape(prod(slab.shape[: self._axis]), -1)
        stride = prod(self._shape[self._axis :]) * slab.itemsize
        for index, row in enumerate(rows):
            os.pwrite(self._file.fileno(), row.tobytes(), self._next + index * stride)
        self._next += rows[0].nbytes


def fitted(path: Path, array: Array, types: list[TensorType]) -> Array:
    """Returns the array in the shape of one of `types`, adding a batch axis of 1 if it lacks only that."""
    if array.dtype.kind == "V" and array.itemsize == 2 and types[0].dtype == BF16:  # .npy has no name for it
        array = array.view(BF16)
    accepted = [type.static_shape for type in types]
    candidates = (array.shape, (1, *array.shape))
    for shape in candidates:
        if shape in accepted:
            return array.reshape(shape)
    if any(len(shape) > 2 and _channels_first(shape) in accepted for shape in candidates):
        next_step = "it has its channels last: move that axis ahead of the height, as numpy.moveaxis does"
    else:
        next_step = "save it in that shape, or compile for its shape with --input-shape"
    wanted = " or ".join(str(list(shape)) for shape in accepted)
    raise Error(f"{path} has the shape {list(array.shape)}, not {wanted}", next_step)


def _channels_first(shape: StaticShape) -> StaticShape:
    batch, *spatial, channels = shape
    return (batch, channels, *spatial)
