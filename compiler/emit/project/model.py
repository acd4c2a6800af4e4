"""Runs the compiled model from Python, with only NumPy. Written by onnx2cann. Build the project first.

with Model() as model:
    outputs = model.run({"images": frame})
"""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ALREADY_INITIALISED = 100002  # by the application, or for another model


class Tensor(NamedTuple):
    """An input or an output. Lengths that depend on the data are at their bounds. bfloat16 is two untyped bytes."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int


class Frame(ctypes.Structure):
    """A coordinate x of the model is (x - offset_x) / scale_x in the frame, and likewise y."""

    _fields_ = (
        ("pixels", c_char_p),
        *((name, c_int32) for name in ("width", "height", "stored_width", "stored_height")),
        *((name, c_double) for name in ("scale_x", "scale_y", "offset_x", "offset_y")),
    )


class _CTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("descr", c_char_p),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    )


class Model:
    """`inputs` and `outputs` hold a list of tensors for each set of shapes."""

    def __init__(self, folder: str | Path | None = None, device: int = 0) -> None:
        """`folder` holds libmodel.so and weights.bin. By default it is this file's folder, or build/ in that."""
        here = Path(__file__).parent
        if folder is None:
            folder = here if (here / "libmodel.so").exists() else here / "build"
        self._library = library = _load(Path(folder).absolute() / "libmodel.so")
        variants = range(library.o2c_variant_count())
        self.inputs = [_tensors(library.o2c_input, variant, library.o2c_input_count()) for variant in variants]
        self.outputs = [_tensors(library.o2c_output, variant, library.o2c_output_count()) for variant in variants]
        status = library.o2c_init()
        if status != _ALREADY_INITIALISED:
            self._check(status)
            weakref.finalize(Model, library.o2c_finalize)  # at exit, after the models, which come later
        self._handle = c_void_p()
        self._check(library.o2c_create(os.fsencode(Path(folder, "weights.bin")), device, ctypes.byref(self._handle)))
        self._destroy = weakref.finalize(self, library.o2c_destroy, self._handle)
        self._lock = threading.Lock()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes an array for each input, of the model's own type, and returns the outputs by name."""
        variant = self._variant_for({name: np.asarray(array) for name, array in inputs.items()})
        arrays = [np.ascontiguousarray(inputs[x.name]) for x in self.inputs[variant]]
        results = [np.empty(y.nbytes // y.dtype.itemsize, y.dtype) for y in self.outputs[variant]]
        outputs = {}
        with self._lock:
            if not self._destroy.alive:
                raise RuntimeError("the model is closed")
            self._check(self._library.o2c_run(self._handle, variant, _addresses(arrays), _addresses(results)))
            for index, (y, result) in enumerate(zip(self.outputs[variant], results)):
                shape = (c_int64 * len(y.shape))()
                self._check(self._library.o2c_output_shape(self._handle, index, shape))
                outputs[y.name] = result[: int(np.prod(list(shape)))].reshape(list(shape))
        return outputs

    def frame(self, variant: int = 0, input: int = 0) -> Frame | None:
        """Returns the frames that an input takes, if the model was compiled with --pixels or --aipp."""
        pointer = self._library.o2c_frame(variant, input)
        return Frame.from_buffer_copy(pointer.contents) if pointer else None

    def close(self) -> None:
        with self._lock:
            self._check(self._destroy() or 0)

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _variant_for(self, arrays: Mapping[str, Any]) -> int:
        given = {name: (array.dtype, array.shape) for name, array in arrays.items()}
        offered = [{x.name: (x.dtype, x.shape) for x in inputs} for inputs in self.inputs]
        if given not in offered:
            raise ValueError(f"the inputs are {given}, and the model takes {' or '.join(map(str, offered))}")
        return offered.index(given)

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._library.o2c_last_error().decode(errors="replace"))


def _load(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as problem:
        raise OSError(f"{problem}; build the project with CMake, and source the toolkit's set_env.sh") from None
    for count in (library.o2c_variant_count, library.o2c_input_count, library.o2c_output_count):
        count.restype = c_size_t
    for describe, result in ((library.o2c_input, _CTensor), (library.o2c_output, _CTensor), (library.o2c_frame, Frame)):
        describe.argtypes, describe.restype = [c_size_t, c_size_t], POINTER(result)
    library.o2c_last_error.restype = c_char_p
    library.o2c_create.argtypes = [c_char_p, c_int32, c_void_p]
    library.o2c_run.argtypes = [c_void_p, c_size_t, c_void_p, c_void_p]
    library.o2c_output_shape.argtypes = [c_void_p, c_size_t, c_void_p]
    library.o2c_destroy.argtypes = [c_void_p]
    return library


def _tensors(describe: Any, variant: int, count: int) -> list[Tensor]:
    described = [describe(variant, index).contents for index in range(count)]
    return [Tensor(x.name.decode(), np.dtype(x.descr.decode()), tuple(x.shape[: x.rank]), x.bytes) for x in described]


def _addresses(arrays: Sequence[Any]) -> Any:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
