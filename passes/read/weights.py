"""Turns ONNX tensors into arrays. Large external weights are mapped, not copied."""

import errno
import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from onnx2cann.errors import Error
from onnx2cann.passes.graph import Array

_MAP_FROM_BYTES = 2**27
_MOST_SPARSE_ELEMENTS = 2**28


def file_bytes(path: Path, *, may_map: bool = False) -> Array:
    """Returns a file's content. One that is mapped must not be rewritten meanwhile."""
    if not path.is_file() and path.exists():  # a device or a pipe may never end
        raise OSError(errno.EINVAL, "it is not a regular file")
    if may_map and path.stat().st_size >= _MAP_FROM_BYTES:
        return np.asarray(np.memmap(path, np.uint8, "r"))
    return np.frombuffer(path.read_bytes(), np.uint8)


class MappedFiles:
    """Notices when a large file of weights is rewritten in place, which would change a program or crash it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        states = {path.absolute(): _state(path) for path in paths}
        self._states = {path: state for path, state in states.items() if state and state.st_size >= _MAP_FROM_BYTES}

    def require_unchanged(self) -> None:
        for path, then in self._states.items():
            now = _state(path)
            if (
                now
                and os.path.samestat(now, then)
                and (now.st_mtime_ns, now.st_size) != (then.st_mtime_ns, then.st_size)
            ):
                raise Error(f"{path} was rewritten after the program mapped its weights", "compile the model again")


def _state(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


class WeightReader:
    def __init__(self, label: str, folder: Path | None) -> None:
        self._label, self._folder = label, folder
        self._files: dict[str, Array] = {}

    def read(self, tensor: onnx.TensorProto) -> Array:
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._external(tensor)
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError, OverflowError) as problem:
            cause = f"{self._label}: tensor '{tensor.name}' is damaged ({problem})"
            raise Error(cause, "export the model again") from None

    def read_sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        try:
            if math.prod(tensor.dims) > _MOST_SPARSE_ELEMENTS:
                raise ValueError(f"its {list(tensor.dims)} elements are over the limit of {_MOST_SPARSE_ELEMENTS}")
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = values
        except (ValueError, IndexError, TypeError, MemoryError) as problem:
            cause = f"{self._label}: sparse tensor '{tensor.values.name}' is damaged ({problem})"
            raise Error(cause, "export the model again") from None
        return dense

    def _external(self, tensor: onnx.TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, start = entries.get("location", ""), int(entries.get("offset", 0))
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
        end = start + math.prod(tensor.dims) * dtype.itemsize
        if location not in self._files:
            self._files[location] = self._read_file(location)
        content = self._files[location]
        if not 0 <= start <= end <= content.size:
            raise Error(
                f"{self._label}: weights file '{location}' holds {content.size} bytes, "
                f"but tensor '{tensor.name}' ends at byte {end}",
                "copy the weights file again; it was cut short or belongs to another model",
            )
        array = content[start:end].view(dtype).reshape(tuple(tensor.dims))
        return array if array.flags.aligned else array.copy()

    def _read_file(self, location: str) -> Array:
        if self._folder is None:
            raise Error(
                f"{self._label} keeps its weights in '{location}', which a ModelProto cannot locate",
                "pass the model's path instead",
            )
        path = self._folder / location
        # A symlink may lead anywhere, as it does in download caches; the model's own text may not.
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise Error(
                f"{self._label}: weights file '{location}' lies outside the model's folder",
                "save the model again with its weights beside it",
            )
        try:
            return file_bytes(path, may_map=True)
        except OSError as problem:
            raise Error(
                f"{self._label}: cannot read weights file '{location}' ({problem.strerror})",
                f"put it in {self._folder}, beside the model",
            ) from None
