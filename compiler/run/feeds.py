"""Checks the arrays that a run is given against the program's inputs."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from onnx2cann.compiler.limits import require_memory
from onnx2cann.compiler.module import InputTypes, Module, Variant
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.ir.dtypes import BF16, FLOATS, DType
from onnx2cann.lowering.ir.tensor import Array, Shape


def match_feeds(module: Module, inputs: Mapping[str, npt.ArrayLike]) -> tuple[Variant, dict[str, Array]]:
    """Returns the variant that the inputs' shapes select, and the inputs in the model's types."""
    index, feeds = fit_feeds(module.input_types, inputs)
    require_memory(module.variants[index])
    return module.variants[index], feeds


def fit_feeds(input_types: InputTypes, inputs: Mapping[str, npt.ArrayLike]) -> tuple[int, dict[str, Array]]:
    """Returns which set of shapes the inputs have, and the inputs in the model's types."""
    wanted = input_types[0]
    if not isinstance(inputs, Mapping):
        raise Error("the inputs must be given by name", f"pass a dictionary with the keys {list(wanted)}")
    for name in inputs:
        if name not in wanted:
            raise Error(f"the model has no input '{name}'", did_you_mean(name, wanted))
    for name, type in wanted.items():
        if name not in inputs:
            raise Error(f"the input '{name}' is missing", f"give it as {type}")
    feeds = {name: converted(name, inputs[name], type.dtype) for name, type in wanted.items()}
    given = {name: array.shape for name, array in feeds.items()}
    offered = [{name: type.static_shape for name, type in types.items()} for types in input_types]
    if given not in offered:
        raise Error(
            f"the inputs have the shapes {shapes_text(given)}",
            "give inputs of such a shape, or compile for theirs with --input-shape",
            [f"the program takes {shapes_text(shapes)}" for shapes in offered],
        )
    return offered.index(given), feeds


def shapes_text(shapes: Mapping[str, Shape]) -> str:
    return ";".join(f"{name}:{','.join(map(str, shape))}" for name, shape in shapes.items())


def converted(name: str, data: npt.ArrayLike, dtype: DType, place: str = "") -> Array:
    """Returns an input as `dtype`. Numbers may be rounded to a float type, but never changed to fit an integer one."""
    try:
        array = np.asarray(data)
    except ValueError as problem:
        raise Error(f"the input '{name}' is not an array ({problem})", f"give an array of {dtype}") from None
    if array.dtype == dtype:
        return array
    is_numeric = array.dtype.kind in "biuf" or array.dtype == BF16
    if is_numeric:
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
        if dtype in FLOATS or np.array_equal(result, array):
            return result
    cause = f"the input '{name}'{place} holds {array.dtype} values that do not fit {dtype}"
    raise Error(cause, f"convert it to {dtype}")
